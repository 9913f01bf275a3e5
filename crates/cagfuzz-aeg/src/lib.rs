//! The adversarial example generator (AEG): a CycleGAN that turns a seed into many mutants.
//!
//! ```
//! use cagfuzz_aeg::AegTrainer;
//! use cagfuzz_core::{ImageBatch, ImageShape, Matrix, MemoryDataset, Parametric, RngKey};
//!
//! let shape = ImageShape::new(1, 8, 8)?;
//! let images = ImageBatch::new(shape, (0..=255).collect())?;
//! let data = MemoryDataset::unlabelled(images.clone());
//! let aeg = AegTrainer::new().steps(5).train(&data, &mut |_| {})?;
//!
//! let seed = images.select(&[2]);
//! let genome = aeg.sample(shape, &mut RngKey::new(0).rng());
//! let mutant = aeg.render(&seed, &Matrix::new(genome.len(), genome)?)?;
//! assert_ne!(mutant, seed);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```
//!
//! Two generators learn to carry images between two random halves of the data and back, against
//! two discriminators. They never see labels or the model under test.
//!
//! The plain round trip shows only reconstruction error, so a worse network would "find" more.
//! A mutant is therefore `x + decode(z + d) - decode(z)`: `z` is the bottleneck of the return
//! generator, and the genome sets the bounded offset `d`.
//!
//! [`PairedAeg`] is the generator as it was published, kept as a baseline.

mod aeg;
mod crops;
mod cycle;
mod design;
mod layers;
mod losses;
mod networks;
mod published;
mod trainer;
mod unet;

pub use aeg::Aeg;
pub use published::PairedAeg;
pub use trainer::{AegStep, AegTrainer};
