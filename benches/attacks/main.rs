//! FGSM and PGD beside foolbox's, on those of the first 500 Fashion-MNIST test images that LeNet-5 gets right.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER CAGFUZZ_PEERS=PYTHON cargo bench --bench attacks`, where the folder holds
//! `fashion-mnist/` and `models/`, and that Python has foolbox and PyTorch.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::env::var_os;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use cagfuzz::data::Reader;
use cagfuzz::robustness::{Attack, AttackOutcome, Method, Norm};
use cagfuzz::torch::{Device, Loader};
use cagfuzz::{ImageBatch, Model, RngKey, predicted_class};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const STEPS: usize = 40;
/// The two sides take turns, and each one's fastest round counts.
const ROUNDS: usize = 4;
const CASES: [(Method, Norm, f32); 3] = [
    (Method::Fgsm, Norm::Linf, 8.0 / 255.0),
    (Method::Pgd, Norm::Linf, 8.0 / 255.0),
    (Method::Pgd, Norm::L2, 0.5),
];

fn main() -> Result<()> {
    let (Some(folder), Some(python)) =
        (var_os("CAGFUZZ_TEST_DATA").map(PathBuf::from), var_os("CAGFUZZ_PEERS"))
    else {
        println!("Not run: the attacks benchmark needs CAGFUZZ_TEST_DATA and CAGFUZZ_PEERS.");
        return Ok(());
    };
    let model_file = folder.join("models/fashion-lenet5.pt2");
    let model = Loader::new().device(Device::CPU).open(&model_file)?;
    let (images, labels) = right_answers(&model, &folder)?;
    let mut shared = tempfile::NamedTempFile::new()?;
    for (image, &label) in images.iter().zip(&labels) {
        shared.write_all(&[&[u8::try_from(label)?], image].concat())?;
    }

    let threads = rayon::current_num_threads();
    let mut peer = Command::new(python);
    peer.args(["-c", include_str!("peer.py")])
        .args([&model_file, shared.path()])
        .arg(threads.to_string());
    let mut peer = peer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut requests = peer.stdin.take().ok_or("foolbox has no input")?;
    let mut answers = BufReader::new(peer.stdout.take().ok_or("foolbox has no output")?).lines();

    println!("{} images, {STEPS} steps, {threads} thread(s)", images.len());
    println!(
        "| attack | left | left by foolbox | times as fast | the same, taking every step | foolbox's seconds |"
    );
    for (method, norm, eps) in CASES {
        let (mut seconds, mut left) = ([f64::MAX; 3], [0; 3]);
        for _ in 0..ROUNDS {
            writeln!(requests, "{method} {norm} {eps} {STEPS}")?;
            let answer = answers.next().ok_or("foolbox has stopped")??;
            let (time, robust) = answer.split_once(' ').ok_or("foolbox's answer is malformed")?;
            (seconds[0], left[0]) = (seconds[0].min(time.parse()?), robust.parse()?);
            for (side, stop_early) in [(1, true), (2, false)] {
                let attack = Attack::new(method, norm, eps)?.steps(STEPS).stop_early(stop_early);
                let started = Instant::now();
                let attacked = attack.run(&model, &images, &labels, RngKey::new(0))?;
                seconds[side] = seconds[side].min(started.elapsed().as_secs_f64());
                left[side] =
                    attacked.outcomes().iter().filter(|&&is| is == AttackOutcome::Robust).count();
            }
        }
        let [foolbox, early, full] = seconds;
        let ratios = format!("{:.2} | {:.2}", foolbox / early, foolbox / full);
        println!(
            "| {method} {norm} {eps:.4} | {} | {} | {ratios} | {foolbox:.2} |",
            left[1], left[0]
        );
    }
    drop(requests);
    peer.wait()?;
    Ok(())
}

fn right_answers(model: &dyn Model, folder: &Path) -> Result<(ImageBatch, Vec<usize>)> {
    let data = Reader::new().open(folder.join("fashion-mnist/t10k-images-idx3-ubyte.gz"))?;
    let loaded = data.load(&Vec::from_iter(0..500))?;
    let answers = model.logits(loaded.images())?;
    let answers = answers.iter().map(predicted_class).enumerate();
    let (rows, labels): (Vec<_>, _) =
        answers.filter(|&(row, answer)| data.label(row) == Some(answer)).unzip();
    Ok((loaded.images().select(&rows), labels))
}
