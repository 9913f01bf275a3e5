use std::path::PathBuf;

use cagfuzz_core::{Error, Fingerprint, ImageBatch, Matrix, Model, Result, RngKey};

use super::learner::{Learner, Targets};
use super::{check_rate, one_cycle};
use crate::Network;
use crate::backend::Checkpoints;
use crate::ops::Op;

/// With more weights than this, a model is taken to be a large pretrained one, which a high rate would wreck.
const SMALL_MODEL: usize = 1_000_000;

/// Trains a copy of a network further, a batch at a time, with a one-cycle learning rate: with Muon, or if it is large with Adam.
///
/// BatchNorm and dropout run as in training. The result can be [saved](Network::save) in the format that it came in.
#[doc(hidden)]
pub struct Tuner {
    original: Network,
    learner: Learner,
    checkpoints: Checkpoints,
    learning_rate: f64,
    steps: usize,
    done: usize,
}

impl Tuner {
    /// A training of `steps` steps. The learning rate peaks at 0.005, or at 0.0001 with over a million weights.
    pub fn new(network: &Network, steps: usize) -> Result<Self> {
        let learner = Learner::continuing(network)?;
        let (learning_rate, learner) = if learner.parameters() > SMALL_MODEL {
            (1e-4, learner)
        } else {
            (5e-3, learner.with_muon())
        };
        let checkpoints = Checkpoints::new(None, network.fingerprint());
        Ok(Self { original: network.clone(), learner, checkpoints, learning_rate, steps, done: 0 })
    }

    /// Sets the peak of the learning rate.
    pub fn with_learning_rate(self, learning_rate: f64) -> Result<Self> {
        check_rate(learning_rate).map(|()| Self { learning_rate, ..self })
    }

    /// Keeps [checkpoints](Self::checkpoint) at `path`, and goes on from the one that is there.
    ///
    /// `batches` and the data's `images` identify all that decides what it is taught. A checkpoint of another training is refused.
    pub fn resuming(
        self,
        path: impl Into<PathBuf>,
        batches: Fingerprint,
        images: Fingerprint,
    ) -> Result<Self> {
        let settings = format!(
            "{} {} {}{}",
            self.original.fingerprint(),
            self.steps,
            self.learning_rate,
            self.original.frozen.join(",")
        );
        let checkpoints =
            Checkpoints::new(Some(path.into()), batches.and(settings)).of_images(images);
        Ok(Self { done: checkpoints.resume(&self.learner.state())?, checkpoints, ..self })
    }

    /// The steps taken so far.
    pub fn steps_done(&self) -> usize {
        self.done
    }

    /// What its user should know about how this model will train, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let is_folded = self.original.is_onnx()
            && self.original.layered().is_ok_and(|model| {
                let count = |wanted: fn(&Op) -> bool| {
                    model.graph.nodes().iter().filter(|node| wanted(&node.op)).count()
                };
                count(|op| matches!(op, Op::Conv(_))) > 0
                    && count(|op| matches!(op, Op::Norm(_))) == 0
            });
        let folded = "This file has no BatchNorm layers. If the model had any, the ONNX export has folded them into its convolutions, \
                      which then train without them; a .pt2 export keeps them.";
        Vec::from_iter(is_folded.then(|| folded.into()))
    }

    /// Learns from one batch, and returns its mean cross-entropy. `key` decides dropout.
    pub fn step(&mut self, images: &ImageBatch, labels: &[usize], key: RngKey) -> Result<f32> {
        let fits = images.len() == labels.len()
            && labels.iter().all(|&label| label < self.original.classes());
        self.learn(images, Targets::Labels(labels), fits, key)
    }

    /// As [`step`](Self::step), towards a row of `probabilities` for each image.
    pub fn step_towards(
        &mut self,
        images: &ImageBatch,
        probabilities: &Matrix,
        key: RngKey,
    ) -> Result<f32> {
        let fits = (probabilities.rows(), probabilities.columns())
            == (images.len(), self.original.classes());
        self.learn(images, Targets::Probabilities(probabilities), fits, key)
    }

    fn learn(
        &mut self,
        images: &ImageBatch,
        targets: Targets<'_>,
        fits: bool,
        key: RngKey,
    ) -> Result<f32> {
        let (least, classes) = (self.learner.least_batch(), self.original.classes());
        if images.shape() != self.original.input_shape() || !fits {
            return Err(Error::invalid(format!(
                "{images:?} and their labels do not fit a model of {} images and {classes} classes",
                self.original.input_shape()
            )));
        }
        if images.len() < least || self.done == self.steps {
            return Err(Error::invalid(format!(
                "this training takes {} batches of at least {least} image(s)",
                self.steps
            )));
        }
        let rate = self.learning_rate * one_cycle(self.done, self.steps);
        self.done += 1;
        self.learner.step(images, targets, rate, key, self.done)
    }

    /// Saves where it stands, if it is [resuming](Self::resuming) and some seconds have passed or it has ended.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.checkpoints.is_due() || self.done == self.steps {
            self.learner.check_finite(self.done)?;
            self.checkpoints.save(self.done, self.learner.state())?;
        }
        Ok(())
    }

    /// The network as it stands.
    pub fn network(&self) -> Result<Network> {
        Ok(self.original.with_layers(self.learner.layers(self.original.architecture(), self.done)?))
    }
}
