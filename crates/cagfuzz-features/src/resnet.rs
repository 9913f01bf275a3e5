//! The default gate's network.

use std::path::PathBuf;

use cagfuzz_core::{Error, ImageShape, Normalization, Result, advice};
use cagfuzz_hub::{GATE_WEIGHTS, Hub};
use cagfuzz_runtime::{Architecture, Backbone, Runtime};

/// The default gate's features with no libtorch: the 512 pooled ones of ImageNet ResNet-18, for images of `shape`.
///
/// The weights are downloaded once. `on_progress` is as for [`Hub::fetch`].
pub fn resnet18(
    shape: ImageShape,
    runtime: Runtime,
    on_progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<Backbone> {
    Backbone::open_on(
        runtime,
        weights(on_progress)?,
        Architecture::ResNet18,
        input_for(shape),
        Normalization::imagenet(),
    )
}

/// The file of its weights, which is downloaded once.
pub fn weights(on_progress: &mut dyn FnMut(u64, Option<u64>)) -> Result<PathBuf> {
    let (repository, file) = GATE_WEIGHTS;
    Hub::from_env()?.fetch(repository, file, on_progress).map_err(|error| match error {
        Error::Download(_) => Error::context("the gate needs ResNet-18's weights", error)
            .advise(advice!("fetch that file elsewhere and give {}", features = "FILE")),
        other => other,
    })
}

/// Its input for images of `shape`: RGB at their own size, within 64 to 224 a side.
pub fn input_for(shape: ImageShape) -> ImageShape {
    let [height, width] = [shape.height(), shape.width()].map(|side| side.clamp(64, 224));
    ImageShape::new(3, height, width).expect("sides are within bounds")
}
