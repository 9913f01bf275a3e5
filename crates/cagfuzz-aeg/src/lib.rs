//! The adversarial example generator (AEG): a CycleGAN that turns a seed into many mutants.
//!
//! ```
//! use cagfuzz_aeg::Aeg;
//! use cagfuzz_core::{ImageBatch, ImageShape, Matrix, Parametric, RngKey};
//!
//! let (aeg, shape) = (Aeg::general(cagfuzz_torch::Device::CPU)?, ImageShape::new(1, 8, 8)?);
//! let seed = ImageBatch::new(shape, (64..128).collect())?;
//! let genome = aeg.sample(shape, &mut RngKey::new(0).rng());
//! let mutant = aeg.render(&seed, &Matrix::new(genome.len(), genome)?)?;
//! assert_ne!(mutant, seed);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```
//!
//! Two generators learn to carry images between two sets and back, against
//! two discriminators. They never see labels or the model under test.
//!
//! The plain round trip shows only reconstruction error, so a worse network would "find" more.
//! A mutant is therefore `x + decode(z + d) - decode(z)`: `z` is the bottleneck of the return
//! generator, and the genome sets the bounded offset `d`.
//!
//! [`AegTrainer`] trains one on your own data, or learns the change between two sets of images as a [`LearnedChange`].
//! [`PairedAeg`] is the generator as it was published, kept as a baseline.

#[cfg(feature = "torch")]
mod aeg;
#[cfg(feature = "torch")]
mod crops;
#[cfg(feature = "torch")]
mod cycle;
#[cfg(feature = "torch")]
mod design;
mod genome;
#[cfg(feature = "torch")]
mod layers;
#[cfg(feature = "torch")]
mod learned;
mod lent;
#[cfg(feature = "torch")]
mod losses;
#[cfg(feature = "torch")]
mod networks;
#[cfg(feature = "torch")]
mod products;
#[cfg(feature = "torch")]
mod published;
#[cfg(feature = "torch")]
mod trainer;
#[cfg(feature = "torch")]
mod unet;
#[cfg(feature = "torch")]
mod whitening;

#[cfg(feature = "torch")]
pub use aeg::Aeg;
#[cfg(feature = "torch")]
pub use learned::LearnedChange;
#[cfg(feature = "torch")]
pub use published::PairedAeg;
#[cfg(feature = "torch")]
pub use trainer::{AegStep, AegTrainer};

pub use genome::{DEFAULT_LIMIT, SURROGATE_LIMIT};
pub use lent::{LentAeg, Networks, Offsets};

/// The general AEG's safetensors file.
pub static GENERAL: &[u8] = include_bytes!("../assets/general.safetensors");
