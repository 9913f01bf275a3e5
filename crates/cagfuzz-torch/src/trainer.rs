use std::collections::BTreeSet;
use std::f64::consts::PI;
use std::ops::Range;

use cagfuzz_core::{Dataset, Error, ImageBatch, Result, RngKey, Skipped};
use tch::{Reduction, TchError, Tensor};

use crate::architecture::Blueprint;
use crate::backend::{
    Adam, OrBackend, SharedTensors, all_finite, images_to_tensor, map_chunks, use_threads,
};
use crate::graph::Graph;
use crate::network::Layered;
use crate::ops::Mode;
use crate::{Architecture, Device, Network, Normalization};

/// The images that one thread takes of a batch, where no BatchNorm needs to see all of it.
const CHUNK: usize = 32;
/// The share of steps over which the learning rate rises.
const WARM_UP: f64 = 0.25;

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
    pub fn seed(self, seed: u64) -> Self {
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
        let mut learner = Learner::new(self, blueprint, key.purpose("weights")).or_backend()?;

        let mut progress = TrainingStep { step: 0, steps, loss: 0.0, skipped: Vec::new() };
        let (mut damaged, mut learned) = (BTreeSet::new(), false);
        for epoch in 0..self.epochs {
            let order = key.purpose("order").index(epoch).rng().permutation(data.len());
            for indices in order.chunks(self.batch) {
                let loaded = data.load(indices)?;
                if loaded.images().len() >= learner.least_batch() {
                    let targets: Vec<i64> = loaded.indices().iter().map(|&i| labels[i]).collect();
                    let rate = self.learning_rate * one_cycle(progress.step, steps);
                    let key = key.purpose("dropout").index(progress.step);
                    progress.loss = learner.step(loaded.images(), &targets, rate, key)?;
                    learned = true;
                }
                progress.step += 1;
                if !progress.loss.is_finite() {
                    return Err(diverged(progress.step));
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
        learner.finish(steps)?.with_class_names(names.collect::<Option<_>>().unwrap_or_default())
    }

    /// Checks the settings, and counts the steps that they come to.
    fn steps(&self, data: &dyn Dataset) -> Result<usize> {
        self.normalization.check(data.shape())?;
        if self.epochs == 0 || self.batch == 0 {
            return Err(Error::invalid("training needs at least 1 epoch and 1 image a batch"));
        }
        if !(self.learning_rate.is_finite() && self.learning_rate > 0.0) {
            let rate = self.learning_rate;
            return Err(Error::invalid(format!("the learning rate must be above 0, not {rate}")));
        }
        Ok(self.epochs.saturating_mul(data.len().div_ceil(self.batch)))
    }
}

/// Every image's label, and the number of classes.
fn labels(data: &dyn Dataset) -> Result<(Vec<i64>, usize)> {
    let label = |index| {
        data.label(index).ok_or_else(|| {
            Error::invalid(format!("training needs labels, and image {index} has none"))
        })
    };
    let labels = (0..data.len()).map(label).collect::<Result<Vec<_>>>()?;
    match labels.iter().max() {
        None => Err(Error::invalid("there are no images to train on")),
        Some(0) => Err(Error::invalid("training needs two classes, and every label is 0")),
        Some(largest) => {
            Ok((labels.iter().map(|&label| label as i64).collect(), largest.saturating_add(1)))
        }
    }
}

fn diverged(step: usize) -> Error {
    Error::invalid(format!(
        "the loss is not finite at step {step}; lower the learning rate or check the normalisation"
    ))
}

/// The share of the peak learning rate at `step`: a straight rise, then half a cosine down.
fn one_cycle(step: usize, steps: usize) -> f64 {
    let done = (step as f64 + 0.5) / steps as f64;
    if done < WARM_UP {
        return done / WARM_UP;
    }
    0.5 + 0.5 * (PI * (done - WARM_UP) / (1.0 - WARM_UP)).cos()
}

/// A graph with weights that are being moved.
struct Learner<'a> {
    settings: &'a Trainer,
    graph: Graph,
    weights: SharedTensors,
    parameters: Vec<Tensor>,
    batch_norm: bool,
    adam: Adam,
}

impl<'a> Learner<'a> {
    fn new(settings: &'a Trainer, blueprint: Blueprint, key: RngKey) -> Result<Self, TchError> {
        let Blueprint { graph, slots, .. } = blueprint;
        let mut weights = Vec::new();
        for slot in &slots {
            let weight = slot.initial(key)?.f_to_device(settings.device.0)?;
            weights.push(weight.f_set_requires_grad(slot.is_learned())?);
        }
        let weights = SharedTensors::new(weights);
        let parameters = learned(weights.handles());
        let (batch_norm, adam) = (parameters.len() < slots.len(), Adam::new(&parameters, 0.9)?);
        Ok(Self { settings, graph, weights, parameters, batch_norm, adam })
    }

    /// One image has no spread for BatchNorm to measure.
    fn least_batch(&self) -> usize {
        if self.batch_norm { 2 } else { 1 }
    }

    /// Learns from one batch, and returns its loss.
    fn step(&mut self, images: &ImageBatch, labels: &[i64], rate: f64, key: RngKey) -> Result<f32> {
        let Self { settings, graph, weights, .. } = &*self;
        let share = |rows: Range<usize>| -> Result<(f64, Vec<Tensor>), TchError> {
            let (weights, device) = (weights.handles(), settings.device.0);
            let pixels = images_to_tensor(&images.slice(rows.clone()), device)?;
            let x = settings.normalization.apply(&pixels)?;
            let mut rng = key.index(rows.start).rng();
            let logits =
                graph.logits(&weights, &x, Mode::Training(&mut rng), &mut |_, _| Ok(()))?;
            let targets = Tensor::f_from_slice(&labels[rows])?.f_to_device(device)?;
            let sum =
                logits.f_cross_entropy_loss::<Tensor>(&targets, None, Reduction::Sum, -1, 0.0)?;
            let loss = sum.f_div_scalar(labels.len() as f64)?;
            let gradients = Tensor::f_run_backward(&[&loss], &learned(weights), false, false)?;
            Ok((loss.f_double_value(&[])?, gradients))
        };
        let share = |rows| tch::with_grad(|| share(rows)).or_backend();
        let mut shares = if self.batch_norm || settings.device != Device::CPU {
            use_threads(rayon::current_num_threads());
            vec![share(0..images.len())?]
        } else {
            use_threads(1);
            map_chunks(images.len(), CHUNK, share)?
        };
        let (mut loss, mut gradients) = shares.remove(0);
        for (more_loss, more) in shares {
            loss += more_loss;
            for (gradient, more) in gradients.iter_mut().zip(more) {
                *gradient = gradient.f_add(&more).or_backend()?;
            }
        }
        self.adam.step(&self.parameters, &gradients, rate).or_backend()?;
        Ok(loss as f32)
    }

    fn finish(self, steps: usize) -> Result<Network> {
        let Trainer { architecture, normalization, device, .. } = self.settings.clone();
        let mut weights = Vec::new();
        for weight in self.weights.handles() {
            // No loss has been taken since the last step moved them.
            if !all_finite(&weight).or_backend()? {
                return Err(diverged(steps));
            }
            weights.push(weight.f_detach().or_backend()?);
        }
        let body = Layered::new(self.graph, weights, Some(architecture), device)?;
        Network::new(body, normalization, device, Vec::new())
    }
}

fn learned(weights: Vec<Tensor>) -> Vec<Tensor> {
    weights.into_iter().filter(Tensor::requires_grad).collect()
}
