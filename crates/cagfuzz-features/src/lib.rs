//! The gate: a mutant counts only if its deep features still match those of its seed.
//!
//! ```
//! use cagfuzz_core::{FeatureExtractor, ImageBatch, ImageShape, Matrix, Result};
//! use cagfuzz_features::Gate;
//!
//! struct RawPixels;
//!
//! impl FeatureExtractor for RawPixels {
//!     fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
//!         Ok(images.to_pixels())
//!     }
//! }
//!
//! let shape = ImageShape::new(1, 1, 2)?;
//! let seeds = ImageBatch::new(shape, vec![200, 0, 200, 0])?;
//! let mutants = ImageBatch::new(shape, vec![190, 10, 10, 190])?;
//! let mut gate = Gate::new(RawPixels, 0.9)?;
//! let similarities = gate.similarities(&seeds, &mutants)?;
//! assert!(gate.passes(similarities[0]) && !gate.passes(similarities[1]));
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```
//!
//! No fixed threshold carries over from one data set or extractor to another, so prefer
//! [`Gate::calibrated`]. Passing the gate does not prove that a mutant keeps its label.
//! The `torch` feature adds `DeepFeatures`, an extractor on ImageNet ResNet-18 or any other network.
//! The `runtime` feature adds `resnet18` and `Backbone`, which need no libtorch.

#[cfg(feature = "torch")]
mod deep;
mod gate;
#[cfg(feature = "runtime")]
mod resnet;

#[cfg(feature = "torch")]
pub use deep::DeepFeatures;
pub use gate::Gate;
#[cfg(feature = "runtime")]
pub use {
    cagfuzz_runtime::{Architecture, Backbone, Runtime},
    resnet::{input_for as resnet18_input, resnet18, weights as resnet18_weights},
};
