//! A bundled sample to try things on: Fashion-MNIST images, and a LeNet-5 trained on that set.
//!
//! The images are from Zalando Research, under the MIT licence; `assets/README.md` has the notice.

use cagfuzz_aeg::Aeg;
use cagfuzz_core::{ImageBatch, ImageShape, MemoryDataset, Result};
use cagfuzz_torch::{Device, Loader, Network};

const CLASSES: [&str; 10] = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
];
// Both files are IDX, whose header is a magic number and the length of each dimension.
const IMAGES: &[u8] = include_bytes!("../assets/sample-images-idx3-ubyte").split_at(16).1;
const LABELS: &[u8] = include_bytes!("../assets/sample-labels-idx1-ubyte").split_at(8).1;

/// The first 1,000 test images, which the model was not trained on.
pub fn data() -> Result<MemoryDataset> {
    let images = ImageBatch::new(ImageShape::new(1, 28, 28)?, IMAGES.to_vec())?;
    Ok(MemoryDataset::new(images, LABELS.iter().map(|&label| label.into()).collect())?
        .with_class_names(CLASSES))
}

/// The classifier under test.
pub fn model(device: Device) -> Result<Network> {
    Loader::new()
        .device(device)
        .parse("the demo's model", include_bytes!("../assets/lenet5.safetensors"))
}

/// The generator, which is [the general one](Aeg::general).
pub fn aeg(device: Device) -> Result<Aeg> {
    Aeg::general(device)
}
