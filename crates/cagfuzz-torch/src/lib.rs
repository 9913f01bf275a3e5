//! Image classifiers on libtorch, with their layers tapped and their pixel gradients in reach.
//!
//! ```
//! use cagfuzz_core::{ImageBatch, ImageShape, MemoryDataset, Model, predicted_class};
//! use cagfuzz_torch::{Architecture, Loader, Trainer};
//!
//! // A dark image of class 0 and a light one of class 1.
//! let pixels = [[20; 28 * 28], [230; 28 * 28]].concat();
//! let images = ImageBatch::new(ImageShape::new(1, 28, 28)?, pixels)?;
//! let data = MemoryDataset::new(images.clone(), vec![0, 1])?;
//! let trained = Trainer::new(Architecture::LeNet5).epochs(40).train(&data, &mut |_| {})?;
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("lenet5.safetensors");
//! trained.save(&path)?;
//!
//! let network = Loader::new().open(&path)?;
//! let outputs = network.tapped(&images)?;
//! assert_eq!(outputs.logits().iter().map(predicted_class).collect::<Vec<_>>(), [0, 1]);
//! assert_eq!(outputs.activations()?.layout().layers()[0].name(), "conv1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Loader`] also reads `torch.export` archives, ONNX and TorchScript. Whatever its source, the
//! result is a [`Network`], which is a [`cagfuzz_core::Model`].

#[doc(hidden)]
pub mod backend;
mod device;
mod export;
mod formats;
mod graph;
mod import;
mod loader;
mod loading;
mod network;
mod normalization;
mod ops;
mod saving;
mod scores;
mod training;

pub use cagfuzz_core::Normalization;
use cagfuzz_graph::limits;
pub use cagfuzz_graph::{Architecture, Transformer};
pub use cagfuzz_runtime::Runtime;
pub use device::Device;
pub use loader::Loader;
pub use network::Network;
pub use scores::Scores;
pub use training::{Trainer, TrainingStep, Tuner};
