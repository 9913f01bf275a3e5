//! Tables of ratios: to peers on the same arrays, between thread counts, and between sizes.
#![allow(clippy::print_stdout, reason = "the tables are the result")]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cagfuzz_coverage::SurpriseKind;
use serde::Deserialize;
use serde_json::json;

use crate::workload::{NC_RAW, ROWS, Workload, networks, on_threads};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Run = cagfuzz_core::Result<(Duration, f64)>;

const KERNELS: [&str; 8] = [
    NC_RAW,
    "nc:threshold=0.7,scale=layer",
    "nc:threshold=0.9,scale=pooled",
    "nbc",
    "snac",
    "kmnc:k=100",
    "kmnc:k=1000",
    "tknc:k=3",
];
const SURPRISE_ROWS: usize = 500;

/// What `peers.py` measured for one criterion, in seconds a batch.
#[derive(Deserialize)]
struct Peers {
    tuned: f64,
    dnn_tip: Option<f64>,
    result: f64,
}

/// The shortest time of `run`, as `peers.py` takes it, and its result. Noise only ever adds time.
fn fastest(threads: usize, run: impl Fn() -> Run + Sync) -> Result<(f64, f64)> {
    let timed = on_threads(threads, || -> cagfuzz_core::Result<_> {
        let ((mut shortest, result), start, mut runs) = (run()?, Instant::now(), 1);
        while runs < 3 || start.elapsed() < Duration::from_millis(500) {
            shortest = shortest.min(run()?.0);
            runs += 1;
        }
        Ok((shortest.as_secs_f64(), result))
    });
    Ok(timed?)
}

fn read_pass(threads: usize, workload: &Workload) -> Result<f64> {
    Ok(fastest(threads, || Ok((workload.read_pass(), 0.0)))?.0)
}

fn run_peers(
    python: &OsStr,
    workload: &Workload,
    specs: &[&str],
) -> Result<BTreeMap<String, Peers>> {
    let folder = tempfile::tempdir()?;
    for (name, batch) in [("train", &workload.train), ("test", &workload.test)] {
        let bytes: Vec<_> = batch.values().iter().flat_map(|value| value.to_ne_bytes()).collect();
        fs::write(folder.path().join(name), bytes)?;
    }
    let layers = workload.test.layout().layers();
    let task = json!({
        "widths": Vec::from_iter(layers.iter().map(|layer| layer.neurons().len())),
        "specs": specs,
        "extremes": workload.test.extremes(),
        "train_classes": workload.train.predicted(),
        "test_classes": workload.test.predicted(),
    });
    fs::write(folder.path().join("task.json"), task.to_string())?;
    let mut command = Command::new(python);
    command.args(["-c", include_str!("peers.py")]).arg(folder.path()).stderr(Stdio::inherit());
    for variable in ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TQDM_DISABLE"] {
        command.env(variable, "1");
    }
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("peers.py failed ({})", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The speed-ups over the tuned peer and over dnn-tip, if the tuned peer's result agrees.
fn speed_ups(name: &str, (seconds, result): (f64, f64), peers: &Peers) -> Result<String> {
    // The peers round a few values into the next section.
    if (result - peers.result).abs() > 1e-4 * result {
        return Err(format!("{name} gives {result} here, and {} in Python", peers.result).into());
    }
    let dnn_tip = peers.dnn_tip.map_or(String::new(), |theirs| format!("{:.0}x", theirs / seconds));
    Ok(format!("{:.1}x | {dnn_tip}", peers.tuned / seconds))
}

fn against_peers(python: &OsStr) -> Result<()> {
    println!(
        "| size | criterion | G values/s | time in read passes | speed over tuned | over dnn-tip |"
    );
    println!("|---|---|---|---|---|---|");
    for (network, widths) in networks() {
        let workload = Workload::new(&widths, ROWS)?;
        let peers = run_peers(python, &workload, &KERNELS)?;
        for spec in KERNELS {
            let (read, ours) = (read_pass(1, &workload)?, fastest(1, || workload.add(spec))?);
            let rate = workload.test.values().len() as f64 / ours.0 / 1e9;
            let speed_ups = speed_ups(spec, ours, &peers[spec])?;
            println!("| {network} | `{spec}` | {rate:.1} | {:.2} | {speed_ups} |", ours.0 / read);
        }
    }
    let workload = Workload::for_surprise(SURPRISE_ROWS)?;
    let peers = run_peers(python, &workload, &["dsa"])?;
    let ours = fastest(1, || workload.surprise(SurpriseKind::Distance))?;
    let (rate, speed_ups) = (SURPRISE_ROWS as f64 / ours.0, speed_ups("DSA", ours, &peers["dsa"])?);
    println!("| 10,000 x 128 | DSA | {rate:.0} inputs/s | | {speed_ups} |");
    Ok(())
}

fn two_threads() -> Result<()> {
    println!("\n| 4,096 rows of ResNet-18 | speed on two threads over one |\n|---|---|");
    let workload = Workload::new(&networks()[1].1, 4096)?;
    let row = |name: &str, run: &(dyn Fn() -> Run + Sync)| -> Result<()> {
        println!("| {name} | {:.2}x |", fastest(1, run)?.0 / fastest(2, run)?.0);
        Ok(())
    };
    row("read pass", &|| Ok((workload.read_pass(), 0.0)))?;
    for spec in KERNELS {
        row(&format!("`{spec}`"), &|| workload.add(spec))?;
    }
    let workload = Workload::for_surprise(4096)?;
    row("DSA, 10,000 x 128", &|| workload.surprise(SurpriseKind::Distance))
}

fn growth() -> Result<()> {
    println!(
        "\n| ns a value, 64 rows of 10 layers | 10,000 neurons | 100,000 | 1,000,000 |\n|---|---|---|---|"
    );
    let workloads = [1000, 10_000, 100_000].map(|width| Workload::new(&[width; 10], 64));
    let workloads = workloads.into_iter().collect::<cagfuzz_core::Result<Vec<_>>>()?;
    let row = |name: &str, run: &(dyn Fn(&Workload) -> Run + Sync)| -> Result<()> {
        print!("| {name} |");
        for workload in &workloads {
            let seconds = fastest(1, || run(workload))?.0;
            print!(" {:.3} |", seconds * 1e9 / workload.test.values().len() as f64);
        }
        println!();
        Ok(())
    };
    row("read pass", &|workload| Ok((workload.read_pass(), 0.0)))?;
    KERNELS.iter().try_for_each(|spec| row(&format!("`{spec}`"), &|workload| workload.add(spec)))
}

pub(crate) fn print(python: &OsStr) -> Result<()> {
    against_peers(python)?;
    two_threads()?;
    growth()
}
