//! A tapped forward pass beside eager PyTorch's untapped one, on the same number of images and threads.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use cagfuzz::Model;

use crate::subjects::Subject;
use crate::{Result, on_threads};

/// The two sides take turns, and each one's fastest round counts.
const ROUNDS: usize = 5;

pub(crate) fn beside_pytorch(subjects: &[Subject], python: &OsStr) -> Result<()> {
    println!(
        "| model | threads | images | PyTorch's milliseconds | times as fast, tapped | untapped |"
    );
    for (subject, count) in subjects.iter().zip([2048, 256, 16]) {
        let (model, loaded) = (&subject.model, subject.data.load(&Vec::from_iter(0..count))?);
        let mut peer = Command::new(python);
        peer.args(["-c", include_str!("eager.py")]).arg(&subject.file);
        peer.arg(format!("{count}x{}", model.input_shape()));
        let mut peer = peer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut requests = peer.stdin.take().ok_or("PyTorch has no input")?;
        let mut answers =
            BufReader::new(peer.stdout.take().ok_or("PyTorch has no output")?).lines();
        for threads in [1, 2] {
            let [theirs, tapped, plain] = on_threads(threads, || {
                let mut best = [f64::MAX; 3];
                for _ in 0..ROUNDS {
                    writeln!(requests, "{threads}")?;
                    let theirs = answers.next().ok_or("PyTorch has stopped")??.parse()?;
                    // A pass to warm up, as PyTorch has in the first of its two.
                    model.logits(loaded.images())?;
                    let tapped = seconds(|| model.tapped(loaded.images()))?;
                    let round = [theirs, tapped, seconds(|| model.logits(loaded.images()))?];
                    best = [0, 1, 2].map(|side| best[side].min(round[side]));
                }
                Ok(best)
            })?;
            let ratios = format!("{:.2} | {:.2}", theirs / tapped, theirs / plain);
            println!(
                "| {} | {threads} | {count} | {:.0} | {ratios} |",
                subject.name,
                1000.0 * theirs
            );
        }
        drop(requests);
        peer.wait()?;
    }
    Ok(())
}

fn seconds<T>(pass: impl FnOnce() -> cagfuzz::Result<T>) -> Result<f64> {
    let started = Instant::now();
    pass()?;
    Ok(started.elapsed().as_secs_f64())
}
