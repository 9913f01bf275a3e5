//! Tests an image classifier by searching for small changes to images that make it fail.
//!
//! ```
//! use cagfuzz::{Campaign, EvolutionSearch, Gate, MarginGuide, Transforms};
//! use cagfuzz::{FeatureExtractor, Fingerprint, ImageBatch, ImageShape, Matrix, MemoryDataset, Model, Result};
//!
//! /// Calls an image "bright" (class 1) if its mean is above one half.
//! struct Brightness(ImageShape);
//!
//! impl Model for Brightness {
//!     fn input_shape(&self) -> ImageShape { self.0 }
//!     fn classes(&self) -> usize { 2 }
//!     fn fingerprint(&self) -> Fingerprint { Fingerprint::of("brightness") }
//!     fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
//!         let logits = |pixels: &[f32]| [0.5, pixels.iter().sum::<f32>() / pixels.len() as f32];
//!         Matrix::new(2, images.to_pixels().iter().flat_map(logits).collect())
//!     }
//! }
//!
//! struct RawPixels;
//!
//! impl FeatureExtractor for RawPixels {
//!     fn extract(&self, images: &ImageBatch) -> Result<Matrix> { Ok(images.to_pixels()) }
//! }
//!
//! let model = Brightness(ImageShape::new(1, 8, 8)?);
//! let data = MemoryDataset::new(ImageBatch::new(model.0, vec![140; 64])?, vec![1])?;
//! let results = Campaign::new(&model, &data, Gate::new(RawPixels, 0.9)?)
//!     .generator(EvolutionSearch::new(Transforms::standard()))
//!     .guide(MarginGuide::default())
//!     .queries(100)
//!     .run(&mut |_| {})?;
//! assert_eq!(results.summary().broken_seeds, 1);
//! println!("{}", results.findings()[0].recipe);
//! # Ok::<(), cagfuzz::Error>(())
//! ```
//!
//! - A **seed** is a labelled image that the model gets right.
//! - A **mutant** is an 8-bit image that a [`Generator`] made from a seed, by a [`Recipe`].
//! - The [`Gate`] passes a mutant whose deep features still match its seed's.
//! - A **finding** is a mutant that passes the gate and that the [`Oracle`] calls a failure.
//! - A [`Witness`] is asked afterwards whether each finding still shows its label.
//!
//! `Sweep` measures accuracy under each [`Condition`], such as fog, at each severity.
//!
//! A [`Campaign`] knows its parts only by their traits, so any of them can be your own. The default
//! `torch` feature adds real networks (module `torch`), the CycleGAN generator (`aeg`) and
//! `DeepFeatures`; `store` adds `RunFolder`, for checkpoints and the report; the two together add `Spec`, which
//! runs any built-in job from a TOML file; `demo` adds a bundled sample.

mod accuracy;
mod calibration;
mod campaign;
mod check;
mod clock;
mod comparison;
mod criteria;
#[cfg(feature = "demo")]
pub mod demo;
pub mod detection;
#[cfg(all(feature = "store", feature = "runtime"))]
mod device;
mod engine;
mod event;
mod finding_metrics;
mod guides;
pub mod harden;
mod junit;
#[cfg(feature = "runtime")]
mod model_config;
mod oracles;
#[cfg(feature = "store")]
mod page;
pub mod passes;
mod preprocessing;
mod results;
mod retest;
#[cfg(feature = "store")]
mod run;
mod sample_table;
mod sampling;
mod search;
mod shard;
mod sheet;
#[cfg(all(feature = "store", feature = "runtime"))]
pub mod spec;
mod statistics;
#[cfg(feature = "store")]
mod stored_path;
mod survey;
#[cfg(feature = "store")]
pub mod sweep;
mod witness;

pub use accuracy::{Accuracy, accuracy};
#[cfg(feature = "runtime")]
pub use cagfuzz_aeg as aeg;
pub use cagfuzz_core::*;
pub use cagfuzz_corpus::{Ancestor, LeastVisited, LowMargin, Recency, Seed, Uniform};
pub use cagfuzz_coverage as coverage;
pub use cagfuzz_data as data;
#[cfg(feature = "torch")]
pub use cagfuzz_features::DeepFeatures;
pub use cagfuzz_features::Gate;
pub use cagfuzz_robustness as robustness;
#[cfg(feature = "torch")]
pub use cagfuzz_torch as torch;
pub use cagfuzz_transforms::{Condition, Conditions, DeepHunter, Transform, Transforms};
pub use calibration::calibrate_gate;
pub use campaign::Campaign;
pub use check::{Check, ClassCheck, Remedy, Wrong, check};
pub use clock::TimeSpent;
pub use comparison::Comparison;
pub use criteria::{Criteria, profile};
pub use event::{Event, OnEvent, Progress};
pub use finding_metrics::finding_metrics;
pub use guides::MarginGuide;
#[cfg(feature = "runtime")]
pub use model_config::{HubModel, ModelConfig};
pub use oracles::{DisagreementOracle, LabelOracle, PredictionOracle};
#[cfg(feature = "store")]
pub use page::page;
pub use preprocessing::Preprocessing;
pub use results::{
    Cause, Confusion, Everyday, Failures, Finding, GeneratorSummary, GuideSummary, Results,
    Summary, Survival, Tested, Unshrunk,
};
pub use retest::{Replay, Retested, Transfer, replay, replay_with, transfer};
#[cfg(feature = "store")]
pub use run::{RunFolder, Setup, Terms};
pub use sampling::{Pick, Subset, sample_images};
pub use search::{ConditionSearch, EvolutionSearch, GradientSearch, RandomSearch, SurrogateSearch};
pub use shard::Shard;
pub use sheet::ContactSheet;
#[cfg(all(feature = "store", feature = "runtime"))]
pub use spec::Spec;
pub use statistics::{Estimate, Share};
pub use survey::Survey;
#[cfg(feature = "store")]
pub use sweep::Sweep;
pub use witness::{Testimony, Witness};

#[cfg(all(doctest, feature = "demo"))]
#[doc = include_str!("../../../docs/extending.md")]
struct ExtendingPage;
