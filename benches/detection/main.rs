//! Scoring 5,000 images beside pycocotools, both on one thread.
//!
//! `CAGFUZZ_PEERS=PYTHON cargo bench --bench detection`, where that Python has pycocotools.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::process::Command;
use std::time::Instant;

use cagfuzz::detection::{Evaluation, Matches};
use cagfuzz::{Detection, Object, Rect, Rng, RngKey, Truth};
use serde_json::json;

const IMAGES: usize = 5000;
const CLASSES: usize = 80;

/// About as many objects as COCO has, and 100 detections, of which two lie near each object.
fn image(rng: &mut Rng) -> (Truth, Vec<Detection>) {
    let anywhere = |rng: &mut Rng| {
        Rect::around(
            [(); 2].map(|()| rng.uniform(0.0, 600.0)),
            [(); 2].map(|()| rng.uniform(1.5, 5.5).exp()),
        )
    };
    let objects = Vec::from_iter((0..rng.below(15)).map(|_| {
        let rect = anywhere(rng);
        Object {
            class: rng.below(CLASSES),
            rect,
            area: rect.area() as f32,
            crowd: rng.below(100) == 0,
            visible: 1.0,
        }
    }));
    let detections = (0..100).map(|at| match objects.get(at / 2) {
        Some(own) => {
            let rect = Rect::around(
                own.rect.centre(),
                own.rect.size().map(|side| side * rng.uniform(0.7, 1.4)),
            );
            Detection { rect, score: rng.uniform(0.2, 1.0), class: own.class }
        }
        None => Detection {
            rect: anywhere(rng),
            score: rng.uniform(0.01, 0.5),
            class: rng.below(CLASSES),
        },
    });
    let detections = detections.collect();
    (Truth { objects, pixel_area: 1.0, ..Truth::default() }, detections)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(python) = std::env::var_os("CAGFUZZ_PEERS") else {
        println!("Not run: the detection benchmark needs CAGFUZZ_PEERS.");
        return Ok(());
    };
    let mut rng = RngKey::new(0).rng();
    let images = Vec::from_iter((0..IMAGES).map(|_| image(&mut rng)));
    let started = Instant::now();
    let ours = Evaluation::new(&Vec::from_iter(
        images.iter().map(|(truth, found)| Matches::new(truth, found)),
    ));
    let seconds = started.elapsed().as_secs_f64();

    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, json!(images).to_string())?;
    let peer = Command::new(python)
        .args(["-c", include_str!("coco_peer.py")])
        .arg(file.path())
        .output()?;
    let [their_seconds, theirs @ ..]: [f64; 6] = serde_json::from_slice(&peer.stdout)
        .map_err(|_| String::from_utf8_lossy(&peer.stderr).into_owned())?;
    let ours =
        [ours.whole().map, ours.whole().map50].into_iter().chain(ours.sizes().map(|own| own.map));
    let gap = ours.zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()).fold(0.0, f64::max);
    println!(
        "{seconds:.2} s, and pycocotools {their_seconds:.1} s: {:.0} times as fast.",
        their_seconds / seconds
    );
    println!(
        "Its mAP is {:.4}. Over mAP, mAP50 and the three sizes, ours differs by at most {gap:.1e}.",
        theirs[0]
    );
    Ok(())
}
