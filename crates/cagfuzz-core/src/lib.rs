//! The values that the CAGFuzz crates pass to each other, and the traits that they meet at.
//!
//! Depend on this crate to plug your own [`Model`], [`Dataset`], [`Generator`],
//! [`FeatureExtractor`], [`Criterion`], [`Feedback`], [`Oracle`] or [`Scheduler`] into a campaign.
//! Every trait takes whole batches and can be boxed.
//!
//! ```
//! use cagfuzz_core::{FeatureExtractor, ImageBatch, ImageShape, Matrix, Result};
//!
//! /// Uses an image's own pixels as its features.
//! struct RawPixels;
//!
//! impl FeatureExtractor for RawPixels {
//!     fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
//!         Ok(images.to_pixels())
//!     }
//! }
//!
//! let images = ImageBatch::new(ImageShape::new(1, 1, 2)?, vec![0, 255, 255, 0])?;
//! assert_eq!(RawPixels.extract(&images)?.rows(), 2);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod activations;
mod advice;
mod boxes;
mod cells;
mod coverage;
mod dataset;
mod error;
mod feedback;
mod files;
mod fingerprint;
mod generator;
mod identity;
mod images;
mod matrix;
mod model;
mod normalization;
mod oracle;
mod parametric;
mod rng;
mod scheduler;
mod scores;
mod state;
mod trials;

pub use activations::{Activations, Layer, Layout};
pub use advice::{Advice, Setting, Wording, as_keys};
pub use boxes::{Detection, Motion, NOTHING, Object, Rect, Sight, Truth, Window};
pub use cells::{CellSet, Criterion, OnCells};
pub use coverage::Coverage;
pub use dataset::{Dataset, Loaded, MemoryDataset, Sample, Skipped};
pub use error::{Error, Result, Source};
pub use feedback::Feedback;
pub use files::{
    Claim, Inputs, Lock, claim_folder, entries, is_partial, is_standard_output, link_or_copy,
    remove_file, write_atomically, write_bytes, write_unsynced,
};
pub use fingerprint::Fingerprint;
pub use generator::{Fate, Generator, Mutants, Parents, Recipe, Visit};
pub use identity::data_fingerprint;
pub use images::{ImageBatch, ImageShape};
pub use matrix::Matrix;
pub use model::{
    Cotangent, FeatureExtractor, Model, NO_ANSWER, Outputs, answer, confidence, margin,
    predicted_class,
};
pub use normalization::Normalization;
pub use oracle::{Aim, Oracle, Reading};
pub use parametric::{Parameters, Parametric, Part};
pub use rng::{Rng, RngKey};
pub use scheduler::{Candidate, Outcome, Scheduler};
pub use scores::Scores;
pub use state::State;
pub use trials::{Judgement, Trial, Trials};
