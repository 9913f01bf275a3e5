//! Coverage criteria for neural networks, computed from any framework's activations.
//!
//! ```
//! use cagfuzz_coverage::{Activations, Layout, NeuronCoverage, Scale, Tracker};
//!
//! let layout = Layout::new([("hidden", 3), ("logits", 2)])?;
//! let mut tracker = Tracker::new(NeuronCoverage::new(&layout, 0.5, Scale::Raw)?);
//! // Two inputs, each with its five neurons end to end.
//! let values = [0.9, 0.0, 0.2, 1.5, -1.0, /**/ 0.0, 0.7, 0.1, 2.0, -0.3];
//! tracker.add(&Activations::new(&layout, &values[..])?)?;
//! assert_eq!(tracker.coverage().to_string(), "3 of 5");
//! # Ok::<(), cagfuzz_coverage::Error>(())
//! ```
//!
//! A [`Criterion`] says which cells activations hit, and a [`Tracker`] remembers them.
//! [`MultisectionCoverage`] and [`BoundaryCoverage`] also need a [`Profile`] of the training data.
//! Kernels use the widest SIMD that the processor has, and large batches use rayon's threads.
//!
//! Coverage says how much of a network a test set exercises. It says little about robustness.

mod boundary;
mod kernels;
mod multisection;
mod neuron;
mod profile;
mod spec;
mod tracker;

pub use boundary::BoundaryCoverage;
pub use cagfuzz_core::{Activations, CellSet, Coverage, Criterion, Error, Layer, Layout, Result};
pub use multisection::MultisectionCoverage;
pub use neuron::{NeuronCoverage, Scale};
pub use profile::Profile;
pub use spec::CriterionSpec;
pub use tracker::Tracker;
