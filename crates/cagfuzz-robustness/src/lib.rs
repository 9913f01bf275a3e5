//! Measures how robust a classifier is. It needs only a [`Model`](cagfuzz_core::Model), not libtorch.
//!
//! ```
//! use cagfuzz_core::{Cotangent, Fingerprint, ImageBatch, ImageShape, Matrix, Model, Result, RngKey};
//! use cagfuzz_robustness::{Attack, Method, Norm, AttackOutcome};
//!
//! /// Calls a one-pixel image "bright" (class 1) if it is above one half.
//! struct Brightness(ImageShape);
//!
//! fn logits(pixels: &Matrix) -> Result<Matrix> {
//!     Matrix::new(2, pixels.values().iter().flat_map(|&pixel| [0.5, pixel]).collect())
//! }
//!
//! impl Model for Brightness {
//!     fn input_shape(&self) -> ImageShape { self.0 }
//!     fn classes(&self) -> usize { 2 }
//!     fn fingerprint(&self) -> Fingerprint { Fingerprint::of("brightness") }
//!     fn logits(&self, images: &ImageBatch) -> Result<Matrix> { logits(&images.to_pixels()) }
//!     fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
//!         Matrix::new(1, cotangent(&logits(pixels)?)?.iter().map(|row| row[1]).collect())
//!     }
//! }
//!
//! let model = Brightness(ImageShape::new(1, 1, 1)?);
//! let images = ImageBatch::new(model.0, vec![130, 200, 20])?;
//! let attack = Attack::new(Method::Pgd, Norm::Linf, 8.0 / 255.0)?;
//! let attacked = attack.run(&model, &images, &[1, 1, 1], RngKey::new(0))?;
//! assert_eq!(attacked.outcomes(), [AttackOutcome::Broken, AttackOutcome::Robust, AttackOutcome::AlreadyWrong]);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```
//!
//! [`Attack::evaluate`] takes a whole data set and adds the [`AttackMetrics`]. [`Clever`] estimates
//! the distance to a mistake with no attack, [`DefenceMetrics`] compares a model before and after
//! a defence, and a [`Correlator`] relates such figures over many models.

mod attack;
mod clever;
mod correlation;
mod logits;
mod metrics;
mod norm;

pub use attack::{Attack, AttackOutcome, Attacked, Evaluation, Method};
pub use clever::{Clever, CleverScore};
pub use correlation::{Coefficient, Correlation, Correlator, holm};
pub use metrics::{AttackMetrics, DefenceMetrics, Mean};
pub use norm::{Norm, parse_fraction};
