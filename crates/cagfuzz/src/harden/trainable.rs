//! What hardening needs of a model, whatever runs it.

use std::path::Path;

use cagfuzz_core::{Fingerprint, ImageBatch, Matrix, Model, Result, RngKey};

/// A model that can be trained further. A clone shares its weights.
pub trait Trainable: Model + Clone {
    /// Its weights while they change.
    type Training: Training<Model = Self>;

    /// Starts a training of `steps` from its weights, which stay as they are.
    fn training(&self, steps: usize, learning_rate: Option<f64>) -> Result<Self::Training>;
}

/// A training under way.
pub trait Training: Sized {
    /// What it makes.
    type Model;

    /// Keeps a checkpoint at `path`, and goes on from one there that has the same `settings` and `images`.
    fn resuming(self, path: &Path, settings: Fingerprint, images: Fingerprint) -> Result<Self>;

    /// The steps taken so far.
    fn steps_done(&self) -> usize;

    /// Takes one step, and returns its loss. `key` is its only source of randomness.
    fn step(&mut self, images: &ImageBatch, labels: &[usize], key: RngKey) -> Result<f32>;

    /// As [`step`](Self::step), towards a row of `probabilities` for each image. One that takes only `labels` gains less from hardening.
    fn step_towards(
        &mut self,
        images: &ImageBatch,
        labels: &[usize],
        _probabilities: &Matrix,
        key: RngKey,
    ) -> Result<f32> {
        self.step(images, labels, key)
    }

    /// Writes a checkpoint, if one is kept and is due.
    fn checkpoint(&mut self) -> Result<()>;

    /// The model with its weights as they stand.
    fn model(&self) -> Result<Self::Model>;

    /// What its user should know about how it trains, a sentence each.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

#[cfg(feature = "torch")]
mod torch {
    use cagfuzz_torch::{Network, Tuner};

    use super::*;

    impl Trainable for Network {
        type Training = Tuner;

        fn training(&self, steps: usize, learning_rate: Option<f64>) -> Result<Tuner> {
            learning_rate.into_iter().try_fold(Tuner::new(self, steps)?, Tuner::with_learning_rate)
        }
    }

    impl Training for Tuner {
        type Model = Network;

        fn resuming(self, path: &Path, settings: Fingerprint, images: Fingerprint) -> Result<Self> {
            self.resuming(path, settings, images)
        }

        fn steps_done(&self) -> usize {
            self.steps_done()
        }

        fn step(&mut self, images: &ImageBatch, labels: &[usize], key: RngKey) -> Result<f32> {
            self.step(images, labels, key)
        }

        fn step_towards(
            &mut self,
            images: &ImageBatch,
            _: &[usize],
            probabilities: &Matrix,
            key: RngKey,
        ) -> Result<f32> {
            self.step_towards(images, probabilities, key)
        }

        fn checkpoint(&mut self) -> Result<()> {
            self.checkpoint()
        }

        fn model(&self) -> Result<Network> {
            self.network()
        }

        fn warnings(&self) -> Vec<String> {
            self.warnings()
        }
    }
}
