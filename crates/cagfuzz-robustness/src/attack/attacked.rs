use cagfuzz_core::{ImageBatch, Matrix};
use serde::Serialize;

use super::Method;

/// What became of one image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AttackOutcome {
    /// The model got it wrong untouched, so it was not attacked.
    AlreadyWrong,
    /// The model still gets it right.
    Robust,
    /// A change within the budget makes the model get it wrong, or give a NaN or infinity.
    Broken,
}

/// The result of [`Attack::run`](crate::Attack::run), with one row for every image given.
#[derive(Debug, Clone)]
pub struct Attacked {
    pub(super) pixels: Matrix,
    pub(super) logits: Matrix,
    pub(super) outcomes: Vec<AttackOutcome>,
    pub(super) images: ImageBatch,
    pub(super) rounded_outcomes: Vec<AttackOutcome>,
    pub(super) stages: Vec<(Method, usize)>,
    pub(super) queries: usize,
    pub(super) lost_gradients: usize,
}

impl Attacked {
    /// The most harmful point found within the budget, broken or not, in floats.
    /// An image that was already wrong is unchanged.
    pub fn pixels(&self) -> &Matrix {
        &self.pixels
    }

    /// The model's logits for [`pixels`](Self::pixels). Those of a wrong answer may hold a NaN.
    pub fn logits(&self) -> &Matrix {
        &self.logits
    }

    /// What the model makes of [`pixels`](Self::pixels).
    pub fn outcomes(&self) -> &[AttackOutcome] {
        &self.outcomes
    }

    /// [`pixels`](Self::pixels) rounded to 8 bits, still within the budget.
    pub fn images(&self) -> &ImageBatch {
        &self.images
    }

    /// What the model makes of [`images`](Self::images).
    pub fn rounded_outcomes(&self) -> &[AttackOutcome] {
        &self.rounded_outcomes
    }

    /// Images sent through the model, checks included; a backward pass is one more.
    pub fn queries(&self) -> usize {
        self.queries
    }
}
