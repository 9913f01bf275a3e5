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

mod aeg;
mod crops;
mod cycle;
mod design;
mod layers;
mod learned;
mod losses;
mod networks;
mod published;
mod trainer;
mod unet;
mod whitening;

pub use aeg::Aeg;
pub use learned::LearnedChange;
pub use published::PairedAeg;
pub use trainer::{AegStep, AegTrainer};
