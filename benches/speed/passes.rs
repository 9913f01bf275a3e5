//! Forward passes beside ONNX Runtime's on the same export, with the same number of images and threads.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use cagfuzz::torch::Loader;
use cagfuzz::{ImageBatch, ImageShape, Model, RngKey};

use crate::{Result, on_threads};

/// The sides take turns, and each one's fastest round counts.
const ROUNDS: usize = 4;
/// timm's name, the side of the input, and how many images. The last is the gate on small images.
const MODELS: [(&str, usize, usize); 7] = [
    ("resnet18", 224, 8),
    ("resnet50", 224, 4),
    ("mobilenetv3_large_100", 224, 24),
    ("efficientnet_b0", 224, 16),
    ("convnext_tiny", 224, 4),
    ("vit_small_patch16_224", 224, 4),
    ("resnet18", 64, 64),
];

pub(crate) fn beside_onnx_runtime(python: &OsStr) -> Result<()> {
    println!(
        "| model | threads | its ms an image | our speed over its, from ONNX | from .pt2 | tapped time over untapped | our gain from threads | its gain |"
    );
    for (name, side, count) in MODELS {
        let (shape, mut rng) = (ImageShape::new(3, side, side)?, RngKey::new(0).rng());
        let images = ImageBatch::new(
            shape,
            (0..count * shape.values()).map(|_| rng.below(256) as u8).collect(),
        )?;
        let path = format!("{}/{name}-{side}", env!("CARGO_TARGET_TMPDIR"));
        let mut peer = Command::new(python);
        peer.args(["-c", include_str!("onnx_peer.py"), name, &format!("{count}x{shape}"), &path]);
        let mut peer = peer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut requests = peer.stdin.take().ok_or("the peer has no input")?;
        let mut answers =
            BufReader::new(peer.stdout.take().ok_or("the peer has no output")?).lines();
        answers.next().ok_or("the peer cannot export its model")??;
        let [onnx, pt2] =
            ["onnx", "pt2"].map(|format| Loader::new().open(format!("{path}.{format}")));
        let (onnx, pt2, mut alone) = (onnx?, pt2?, None);
        for threads in [1, 2] {
            let [theirs, from_onnx, from_pt2, tapped] = on_threads(threads, || {
                let mut best = [f64::MAX; 4];
                for _ in 0..ROUNDS {
                    writeln!(requests, "{threads}")?;
                    let round = [
                        answers.next().ok_or("the peer has stopped")??.parse()?,
                        seconds(|| onnx.logits(&images))?,
                        seconds(|| pt2.logits(&images))?,
                        seconds(|| pt2.tapped(&images))?,
                    ];
                    best = [0, 1, 2, 3].map(|side| best[side].min(round[side]));
                }
                Ok(best)
            })?;
            let [ours_alone, theirs_alone] = *alone.get_or_insert([from_pt2, theirs]);
            let ratios = [
                theirs / from_onnx,
                theirs / from_pt2,
                tapped / from_pt2,
                ours_alone / from_pt2,
                theirs_alone / theirs,
            ];
            let ratios = ratios.map(|ratio| format!("{ratio:.2}")).join(" | ");
            println!(
                "| {name}, {side} px | {threads} | {:.1} | {ratios} |",
                1000.0 * theirs / count as f64
            );
        }
        drop(requests);
        peer.wait()?;
    }
    Ok(())
}

/// The quicker of two passes, as the peer has at least two.
fn seconds<T>(pass: impl Fn() -> cagfuzz::Result<T>) -> Result<f64> {
    let once = || {
        let started = Instant::now();
        pass().map(|_| started.elapsed().as_secs_f64())
    };
    Ok(once()?.min(once()?))
}
