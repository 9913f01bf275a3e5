//! ImageNet-C's conditions and a whole sweep, beside `imagecorruptions-imaug` and PyTorch, and memory at ten times the images.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER CAGFUZZ_PEERS=PYTHON cargo bench --bench conditions`, where the folder holds
//! `imagenet/`, and that Python has imagecorruptions-imaug, PyTorch and timm.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::env::var_os;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use cagfuzz::data::Reader;
use cagfuzz::sweep::SweepFolder;
use cagfuzz::torch::{Architecture, Network, Trainer};
use cagfuzz::{
    Conditions, Dataset, HubModel, ImageBatch, Inputs, MemoryDataset, Model, RngKey, Setup, Sweep,
    accuracy,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Sends the peer a request, and gives the seconds that it took.
type Ask<'a> = dyn FnMut(String) -> Result<f64> + 'a;

/// The photographs of the whole sweep, which takes the peer some seconds each.
const SWEPT: usize = 16;

fn main() -> Result<()> {
    let (Some(folder), Some(python)) =
        (var_os("CAGFUZZ_TEST_DATA").map(PathBuf::from), var_os("CAGFUZZ_PEERS"))
    else {
        println!("Not run: the conditions benchmark needs CAGFUZZ_TEST_DATA and CAGFUZZ_PEERS.");
        return Ok(());
    };
    let hub = HubModel::fetch("timm/resnet18.a1_in1k", &mut |_, _| {})?;
    let (model, work) = (hub.loader.open(&hub.weights)?, tempfile::tempdir()?);
    let reader = Reader::new()
        .shape(model.input_shape())
        .resize(hub.config.and_then(|config| config.resize).unwrap_or_default());
    // First, while the process has not yet grown for anything else.
    tenfold(&reader, &folder.join("imagenet"), work.path())?;

    let data = reader.open(folder.join("imagenet/labels.csv"))?;
    let photos = data.load(&Vec::from_iter(0..data.len()))?.images().clone();
    let labels = Vec::from_iter((0..data.len()).filter_map(|index| data.label(index)));
    fs::write(work.path().join("photos"), photos.bytes())?;
    let mut peer = Command::new(python);
    peer.args(["-c", include_str!("corruptions_peer.py")]).current_dir(work.path());
    let mut peer = peer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut requests = peer.stdin.take().ok_or("the peer has no input")?;
    let mut answers = BufReader::new(peer.stdout.take().ok_or("the peer has no output")?).lines();
    let mut ask = move |request: String| {
        writeln!(requests, "{request}")?;
        Ok(answers.next().ok_or("the peer has stopped")??.parse()?)
    };
    each_condition(&model, &photos, &labels, &work.path().join("changed"), &mut ask)?;

    let few = MemoryDataset::new(photos.slice(0..SWEPT), labels[..SWEPT].into())?;
    let (started, out) = (Instant::now(), work.path().join("sweep"));
    let in_model = written(Sweep::new(&model, &few, "imagenet-c".parse()?), &out)?;
    let (ours, theirs) = (started.elapsed().as_secs_f64(), ask(format!("sweep {SWEPT}"))?);
    println!(
        "A sweep of {SWEPT} photographs: {ours:.1} s, {:.1}% of it outside the network, and {:.2} times as fast as the peer.",
        100.0 - 100.0 * in_model / ours,
        theirs / ours
    );
    drop(ask);
    Ok(peer.wait().map(drop)?)
}

/// Runs it as the command does, and gives its seconds in the model.
fn written(sweep: Sweep<'_>, out: &Path) -> Result<f64> {
    let folder = SweepFolder::open(out, &mut Inputs::default())?;
    let swept = sweep.run_in(&folder, Setup::new(), &mut |_| {})?;
    folder.write_report(&swept, &swept.summary())?;
    Ok(swept.seconds.ok_or("nothing was run")?[1])
}

/// Each side has one thread. Both sides' images go through our ResNet-18.
fn each_condition(
    model: &Network,
    photos: &ImageBatch,
    labels: &[usize],
    changed: &Path,
    ask: &mut Ask<'_>,
) -> Result<()> {
    let (all, alone) = (
        "imagenet-c,imagenet-c-extra".parse::<Conditions>()?,
        rayon::ThreadPoolBuilder::new().num_threads(1).build()?,
    );
    println!(
        "| condition | our ms | times as fast | RMS over the peer's, at 1, 3 and 5 | accuracy | under the peer's |"
    );
    let mut totals = [[0.0; 2]; 2];
    for (at, name) in all.names().enumerate() {
        let (mut sums, mut ratios) = ([[0.0; 2]; 2], Vec::new());
        for severity in [1.0, 3.0, 5.0] {
            let started = Instant::now();
            let ours = (
                alone.install(|| all.only(at).render(photos, &[severity], RngKey::new(0)))?,
                started.elapsed().as_secs_f64(),
            );
            let seconds = ask(format!("{name} {severity}"))?;
            let mut squares = Vec::new();
            for ((images, seconds), sums) in
                [ours, (ImageBatch::new(photos.shape(), fs::read(changed)?)?, seconds)]
                    .into_iter()
                    .zip(&mut sums)
            {
                squares.push(
                    images
                        .bytes()
                        .iter()
                        .zip(photos.bytes())
                        .map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2))
                        .sum::<f64>(),
                );
                let right =
                    accuracy(model, &MemoryDataset::new(images, labels.into())?, &mut |_| {})?
                        .correct;
                *sums = [sums[0] + 1e3 * seconds, sums[1] + 100.0 * right as f64];
            }
            ratios.push(format!("{:.2}", (squares[0] / squares[1]).sqrt()));
        }
        let means = sums.map(|side| side.map(|sum| sum / (3 * labels.len()) as f64));
        totals
            .as_flattened_mut()
            .iter_mut()
            .zip(means.as_flattened())
            .for_each(|(total, own)| *total += own / all.all().len() as f64);
        row(name, means, &ratios.join(", "));
    }
    row("the mean", totals, "");
    Ok(())
}

fn row(name: &str, [[our_time, ours], [their_time, theirs]]: [[f64; 2]; 2], ratios: &str) {
    println!(
        "| {name} | {our_time:.2} | {:.1} | {ratios} | {ours:.1}% | {theirs:.1}% |",
        their_time / our_time
    );
}

/// The photographs are listed over and over, and the model is tiny, so that this is quick.
fn tenfold(reader: &Reader, photos: &Path, work: &Path) -> Result<()> {
    let listed = fs::read_to_string(photos.join("labels.csv"))?;
    let open = |images: usize| -> Result<Box<dyn Dataset>> {
        let files =
            listed.lines().skip(1).filter_map(|line| line.split(',').next()).enumerate().cycle();
        let rows = String::from_iter(
            files.take(images).map(|(at, file)| format!("{file},{},{}\n", at % 2, at % 7)),
        );
        fs::write(work.join("list.csv"), format!("path,label,camera\n{rows}"))?;
        Ok(reader.clone().image_folder(photos).open(work.join("list.csv"))?)
    };
    let model =
        Trainer::new(Architecture::LeNet1).epochs(1).train(open(2)?.as_ref(), &mut |_| {})?;
    println!("| images | peak memory | report |");
    for images in [1000, 10_000] {
        let out = work.join(images.to_string());
        written(
            Sweep::new(&model, open(images)?.as_ref(), "pixelate".parse()?).severities(&[3.0]),
            &out,
        )?;
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
        println!(
            "| {images} | {} | {} kB |",
            peak.trim(),
            out.join("report.html").metadata()?.len() / 1000
        );
    }
    Ok(())
}
