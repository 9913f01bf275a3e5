//! Forward passes with no libtorch: on ONNX Runtime, or on our own kernels where those are quicker.
//!
//! ```no_run
//! use cagfuzz_core::{FeatureExtractor, ImageBatch, ImageShape, Normalization};
//! use cagfuzz_runtime::{Architecture, Backbone};
//!
//! let input = ImageShape::new(3, 64, 64)?;
//! let resnet = Backbone::open("model.safetensors", Architecture::ResNet18, input, Normalization::imagenet())?;
//! let grey = ImageBatch::new(ImageShape::new(1, 28, 28)?, vec![128; 28 * 28])?;
//! assert_eq!(resnet.extract(&grey)?.columns(), 512);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod backbone;
#[doc(hidden)]
pub mod onnx;
mod passes;
mod pixels;
mod program;
mod request;

pub use backbone::Backbone;
pub use cagfuzz_graph::Architecture;
pub use passes::Runtime;
#[doc(hidden)]
pub use passes::{Pass, Passes};
#[doc(hidden)]
pub use pixels::prepared;
#[doc(hidden)]
pub use request::Results;
