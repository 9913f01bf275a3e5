//! What several test modules need.

use std::path::{Path, PathBuf};

use cagfuzz_core::{ImageBatch, ImageShape, MemoryDataset, Result, RngKey};
use cagfuzz_torch::{Architecture, Network, Trainer};

pub(crate) fn shape(channels: usize, height: usize, width: usize) -> ImageShape {
    ImageShape::new(channels, height, width).unwrap()
}

pub(crate) fn noise(shape: ImageShape, count: usize) -> ImageBatch {
    let mut rng = RngKey::new(1).rng();
    let bytes = (0..count * shape.values()).map(|_| rng.below(256) as u8).collect();
    ImageBatch::new(shape, bytes).unwrap()
}

/// Noise of three brightnesses, which are its classes.
pub(crate) fn brightness_task(shape: ImageShape, count: usize) -> MemoryDataset {
    let mut images = ImageBatch::empty(shape);
    for (index, image) in noise(shape, count).iter().enumerate() {
        let lit: Vec<u8> = image.iter().map(|byte| byte / 8 + 100 * (index % 3) as u8).collect();
        images.push(&lit).unwrap();
    }
    MemoryDataset::new(images, (0..count).map(|index| index % 3).collect()).unwrap()
}

/// A network of ten classes after one step of training.
pub(crate) fn barely_trained(architecture: Architecture, shape: ImageShape) -> Network {
    let data = MemoryDataset::new(noise(shape, 4), vec![0, 3, 6, 9]).unwrap();
    Trainer::new(architecture).epochs(1).train(&data, &mut |_| {}).unwrap()
}

pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("accepted, where {words:?} was expected") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not in: {message}");
}

/// A file that `tests/peer/export.py` has made.
pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[track_caller]
pub(crate) fn assert_warned(network: &Network, words: &str) {
    let warnings = network.warnings();
    assert!(
        warnings.iter().any(|warning| warning.contains(words)),
        "{words:?} not in {warnings:?}"
    );
}
