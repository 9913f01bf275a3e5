//! Everyday changes to an image, applied all at once and within stated limits.
//!
//! ```
//! use cagfuzz_core::{ImageBatch, ImageShape, Matrix, Parametric};
//! use cagfuzz_transforms::Transforms;
//!
//! let shape = ImageShape::new(1, 1, 2)?;
//! let transforms: Transforms = "brightness=0.2".parse()?;
//! let seed = ImageBatch::new(shape, vec![0, 100])?;
//! let mutant = transforms.render(&seed, &Matrix::new(1, vec![1.0])?)?;
//! assert_eq!(mutant.bytes(), [51, 151]);
//! assert_eq!(transforms.describe(shape, &[1.0]), "brightness +0.200");
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod bilinear;
mod change;
mod deephunter;
mod jpeg;
mod transform;
mod transforms;

pub use deephunter::DeepHunter;
pub use transform::Transform;
pub use transforms::Transforms;
