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

use crate::workload::{KERNELS, ROWS, Workload, networks, on_threads};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Run = cagfuzz_core::Result<(Duration, f64)>;

const SURPRISE_ROWS: usize = 500;
const ROUNDS: usize = 12;
const TURN: Duration = Duration::from_millis(50);

/// What `peers.py` measured for one criterion, in seconds a batch.
#[derive(Deserialize)]
struct Peers {
    tuned: f64,
    dnn_tip: Option<f64>,
    result: f64,
}

/// The shortest time in seconds, and the result, of each case from 0 to `cases`.
///
/// Cases take turns, as in `peers.py`, so that a slow spell of the machine does not fall on one alone.
fn fastest(
    cases: usize,
    threads: impl Fn(usize) -> usize,
    run: impl Fn(usize) -> Run + Sync,
) -> Result<Vec<(f64, f64)>> {
    let mut best = vec![(f64::INFINITY, 0.0); cases];
    for case in (0..cases).cycle().take(ROUNDS * cases) {
        let best = &mut best[case];
        on_threads(threads(case), || -> cagfuzz_core::Result<()> {
            let start = Instant::now();
            while start.elapsed() < TURN {
                let (time, result) = run(case)?;
                *best = (best.0.min(time.as_secs_f64()), result);
            }
            Ok(())
        })?;
    }
    Ok(best)
}

/// One of `KERNELS`, or after those the read pass.
fn kernel(workload: &Workload, index: usize) -> Run {
    KERNELS.get(index).map_or_else(|| Ok((workload.read_pass(), 0.0)), |spec| workload.add(spec))
}

fn name_of(index: usize) -> String {
    KERNELS.get(index).map_or("read pass".into(), |spec| format!("`{spec}`"))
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
        let times = fastest(KERNELS.len() + 1, |_| 1, |index| kernel(&workload, index))?;
        let read = times[KERNELS.len()].0;
        for (spec, ours) in KERNELS.into_iter().zip(times) {
            let rate = workload.test.values().len() as f64 / ours.0 / 1e9;
            let speed_ups = speed_ups(spec, ours, &peers[spec])?;
            println!("| {network} | `{spec}` | {rate:.1} | {:.2} | {speed_ups} |", ours.0 / read);
        }
    }
    let workload = Workload::for_surprise(SURPRISE_ROWS)?;
    let peers = run_peers(python, &workload, &["dsa"])?;
    let ours = fastest(1, |_| 1, |_| workload.surprise(SurpriseKind::Distance))?[0];
    let (rate, speed_ups) = (SURPRISE_ROWS as f64 / ours.0, speed_ups("DSA", ours, &peers["dsa"])?);
    println!("| 10,000 x 128 | DSA | {rate:.0} inputs/s | | {speed_ups} |");
    Ok(())
}

fn two_threads() -> Result<()> {
    println!("\n| 4,096 rows of ResNet-18 | speed on two threads over one |\n|---|---|");
    let (workload, surprise) =
        (Workload::new(&networks()[1].1, 4096)?, Workload::for_surprise(4096)?);
    let threads = |case: usize| 1 + case % 2;
    let times = fastest(2 * (KERNELS.len() + 1), threads, |case| kernel(&workload, case / 2))?;
    for (index, pair) in times.chunks(2).enumerate() {
        println!("| {} | {:.2}x |", name_of(index), pair[0].0 / pair[1].0);
    }
    let pair = fastest(2, threads, |_| surprise.surprise(SurpriseKind::Distance))?;
    println!("| DSA, 10,000 x 128 | {:.2}x |", pair[0].0 / pair[1].0);
    Ok(())
}

fn growth() -> Result<()> {
    println!("\n| ns a value, 64 rows of 10 layers | 10,000 neurons | 100,000 | 1,000,000 |");
    println!("|---|---|---|---|");
    let sizes = [1000, 10_000, 100_000].map(|width| Workload::new(&[width; 10], 64));
    let sizes = sizes.into_iter().collect::<cagfuzz_core::Result<Vec<_>>>()?;
    let run = |case: usize| kernel(&sizes[case % sizes.len()], case / sizes.len());
    let times = fastest(sizes.len() * (KERNELS.len() + 1), |_| 1, run)?;
    for (index, times) in times.chunks(sizes.len()).enumerate() {
        print!("| {} |", name_of(index));
        for (workload, (seconds, _)) in sizes.iter().zip(times) {
            print!(" {:.2} |", seconds * 1e9 / workload.test.values().len() as f64);
        }
        println!();
    }
    Ok(())
}

pub(crate) fn print(python: &OsStr) -> Result<()> {
    against_peers(python)?;
    two_threads()?;
    growth()
}
