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
//! [`Activations`] borrow a slice or an ndarray view. A [`Tracker`] remembers what they cover, in all
//! and by layer. It can say what an input would add, merge with another, and be saved.
//!
//! | criterion | made by | needs a [`Profile`] of training data |
//! |---|---|---|
//! | NC | [`NeuronCoverage`] | no |
//! | KMNC | [`MultisectionCoverage`] | yes |
//! | NBC, SNAC | [`BoundaryCoverage`] | yes |
//! | TKNC | [`TopCoverage`] | no |
//! | LSC, DSC, MDSC | [`SurpriseCoverage`], from [`Surprise`] scores | yes |
//! | TKNP | [`Tracker::patterns`] | no |
//! | clusters | [`Tracker::clusters`] | no |
//! | NLC | [`Tracker::covariance`] | no |
//! | your own | [`Criterion`] | |
//!
//! A [`CriterionSpec`] makes any of them from text, and a [`Suite`] prioritises and minimises inputs.
//! Kernels use the widest SIMD that the processor has, and large batches use rayon's threads.
//!
//! Coverage says how much of a network a test set exercises. It says little about robustness.

mod checks;
mod criteria;
mod kernels;
mod parallel;
mod profile;
mod spec;
mod stored;
mod suite;
mod surprise;
mod tracker;

pub use cagfuzz_core::{
    Activations, CellSet, Coverage, Criterion, Error, Fingerprint, Layer, Layout, OnCells, Result,
};
pub use criteria::{BoundaryCoverage, MultisectionCoverage, NeuronCoverage, Scale, TopCoverage};
pub use profile::Profile;
pub use spec::CriterionSpec;
pub use suite::{Ranked, Suite};
pub use surprise::{Surprise, SurpriseCoverage, SurpriseKind};
pub use tracker::Tracker;
