use std::collections::BTreeSet;
use std::path::PathBuf;

use cagfuzz_core::{Dataset, Error, Result, RngKey, Skipped, data_fingerprint};

use super::learner::{Learner, Targets};
use super::{check_rate, one_cycle};
use crate::backend::Checkpoints;
use crate::{Architecture, Device, Network, Normalization};

/// Trains a built-in architecture from random weights, with Adam and a one-cycle learning rate.
///
/// The same seed gives the same weights: on any number of threads for an architecture without
/// BatchNorm, and on the same number for one with it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Trainer {
    architecture: Architecture,
    epochs: usize,
    batch: usize,
    learning_rate: f64,
    seed: u64,
    normalization: Normalization,
    device: Device,
    checkpoint: Option<PathBuf>,
}

/// How far training has come.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TrainingStep {
    /// The steps done, from 1.
    pub step: usize,
    /// The steps in all.
    pub steps: usize,
    /// The mean cross-entropy of the latest batch trained on.
    pub loss: f32,
    /// Damaged images first met in this step.
    pub skipped: Vec<Skipped>,
}

impl Trainer {
    /// 8 epochs in batches of 128 on the processor, with a learning rate that peaks at 0.004.
    pub fn new(architecture: Architecture) -> Self {
        Self {
            architecture,
            epochs: 8,
            batch: 128,
            learning_rate: 4e-3,
            seed: 0,
            normalization: Normalization::default(),
            device: Device::CPU,
            checkpoint: None,
        }
    }

    /// Sets the number of passes over the data.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the images in a step.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Sets the peak of the learning rate.
    pub fn learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate, ..self }
    }

    /// Sets the seed of the first weights, the order of images, and dropout.
    pub fn random_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the normalisation, which the network keeps.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// Sets where training, and then the network, runs.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Keeps a checkpoint in this file until training ends, and goes on from one that is there.
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(path.into()), ..self }
    }

    /// Trains on `data`, with a class for each number up to its largest label.
    ///
    /// The network keeps the names of the classes, if `data` has one for each.
    pub fn train(
        &self,
        data: &dyn Dataset,
        on_step: &mut dyn FnMut(&TrainingStep),
    ) -> Result<Network> {
        let steps = self.steps(data)?;
        let (labels, classes) = labels(data)?;
        let head = self.architecture.head(|_| false);
        let blueprint = self.architecture.blueprint(data.shape(), &head, classes)?;
        let key = RngKey::new(self.seed).purpose("train");
        let mut learner = Learner::starting(
            blueprint,
            key.purpose("weights"),
            self.normalization.clone(),
            self.device,
        )?;
        let Self { architecture, epochs, batch, learning_rate, seed, .. } = self;
        let settings = format!("{architecture} {epochs} {batch} {learning_rate} {seed}");
        let training = data_fingerprint(data)?.and(settings).and(self.normalization.to_bytes());
        let mut checkpoints = Checkpoints::new(self.checkpoint.clone(), training);
        if self.checkpoint.is_some() {
            checkpoints = checkpoints.of_images(data.contents()?);
        }
        let (done, per_epoch) = (checkpoints.resume(&learner.state())?, steps / self.epochs);

        let mut progress = TrainingStep { step: done, steps, loss: 0.0, skipped: Vec::new() };
        let (mut damaged, mut learned) = (BTreeSet::new(), done > 0);
        for epoch in done / per_epoch..self.epochs {
            let order = key.purpose("order").index(epoch).rng().permutation(data.len());
            for indices in order.chunks(self.batch).skip(progress.step % per_epoch) {
                let loaded = data.load(indices)?;
                if loaded.images().len() >= learner.least_batch() {
                    let targets: Vec<_> = loaded.indices().iter().map(|&i| labels[i]).collect();
                    let rate = self.learning_rate * one_cycle(progress.step, steps);
                    let key = key.purpose("dropout").index(progress.step);
                    progress.loss = learner.step(
                        loaded.images(),
                        Targets::Labels(&targets),
                        rate,
                        key,
                        progress.step + 1,
                    )?;
                    learned = true;
                }
                progress.step += 1;
                if learned && checkpoints.is_due() {
                    learner.check_finite(progress.step)?;
                    checkpoints.save(progress.step, learner.state())?;
                }
                let new = loaded.skipped().iter().filter(|image| damaged.insert(image.index));
                progress.skipped = new.cloned().collect();
                on_step(&progress);
            }
        }
        if !learned {
            return Err(Error::invalid(format!(
                "no batch held the {} readable image(s) that {} needs to learn from",
                learner.least_batch(),
                self.architecture
            )));
        }
        let names = (0..classes).map(|class| data.class_name(class).map(String::from));
        let layers = learner.layers(Some(self.architecture), steps)?;
        checkpoints.remove()?;
        Network::new(layers, self.normalization.clone(), self.device, Vec::new())?
            .with_class_names(names.collect::<Option<_>>().unwrap_or_default())
    }

    /// Checks the settings, and counts the steps that they come to.
    fn steps(&self, data: &dyn Dataset) -> Result<usize> {
        self.normalization.check(data.shape())?;
        if self.epochs == 0 || self.batch == 0 {
            return Err(Error::invalid("training needs at least 1 epoch and 1 image a batch"));
        }
        check_rate(self.learning_rate)?;
        Ok(self.epochs.saturating_mul(data.len().div_ceil(self.batch)))
    }
}

/// Every image's label, and the number of classes.
fn labels(data: &dyn Dataset) -> Result<(Vec<usize>, usize)> {
    let label = |index| {
        data.label(index).ok_or_else(|| {
            Error::invalid(format!("training needs labels, and image {index} has none"))
        })
    };
    let labels = (0..data.len()).map(label).collect::<Result<Vec<_>>>()?;
    match labels.iter().max() {
        None => Err(Error::invalid("there are no images to train on")),
        Some(0) => Err(Error::invalid("training needs two classes, and every label is 0")),
        Some(&largest) => Ok((labels, largest.saturating_add(1))),
    }
}
