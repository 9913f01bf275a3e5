//! Changes to an image. A [`Condition`] is one named change at a severity, such as fog. [`Transforms`]
//! are several mild ones at once, for a search to set.
//!
//! ```
//! use cagfuzz_core::{ImageBatch, ImageShape, RngKey};
//! use cagfuzz_transforms::Conditions;
//!
//! let image = ImageBatch::new(ImageShape::new(1, 1, 2)?, vec![50, 150])?;
//! let contrast = "contrast".parse::<Conditions>()?;
//! assert_eq!(contrast.render(&image, &[1.0], RngKey::new(0))?.bytes(), [80, 120]);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```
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
mod conditions;
mod deephunter;
mod jpeg;
mod transform;
mod transforms;

pub use conditions::{Condition, Conditions, MAX_SEVERITY, alexnet_error};
pub use deephunter::DeepHunter;
pub use transform::Transform;
pub use transforms::Transforms;
