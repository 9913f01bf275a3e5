use std::ops::Range;

use cagfuzz_core::{Error, ImageBatch, Matrix, Result, RngKey};
use tch::{Reduction, TchError, Tensor};

use super::diverged;
use super::roles::Roles;
use crate::backend::{
    Adam, OrBackend, SharedTensors, all_finite, images_to_tensor, map_chunks, use_threads,
};
use crate::graph::{Graph, Run};
use crate::network::Layered;
use crate::network::warning::HOW_TO_EXPORT;
use crate::normalization::normalized;
use crate::ops::Mode;
use crate::{Architecture, Device, Network, Normalization};
use cagfuzz_graph::{Blueprint, Slot, Start};

/// The images that one thread takes of a batch, where no BatchNorm needs to see all of it.
const CHUNK: usize = 32;
const BETA1: f64 = 0.9;

/// What a batch is taught.
#[derive(Clone, Copy)]
pub(super) enum Targets<'a> {
    Labels(&'a [usize]),
    /// A row for each image.
    Probabilities(&'a Matrix),
}

impl Targets<'_> {
    fn of(self, rows: Range<usize>) -> Result<Tensor, TchError> {
        match self {
            Self::Labels(labels) => Tensor::f_from_slice(&Vec::from_iter(
                labels[rows].iter().map(|&label| label as i64),
            )),
            Self::Probabilities(all) => {
                let values = &all.values()[rows.start * all.columns()..rows.end * all.columns()];
                Tensor::f_from_slice(values)?.f_view([rows.len() as i64, -1])
            }
        }
    }
}

/// A graph with weights that are being moved.
pub(super) struct Learner {
    graph: Graph,
    weights: SharedTensors,
    roles: Roles,
    adam: Adam,
    normalization: Normalization,
    device: Device,
}

impl Learner {
    /// From random weights.
    pub(super) fn starting(
        blueprint: Blueprint,
        key: RngKey,
        normalization: Normalization,
        device: Device,
    ) -> Result<Self> {
        let weights = blueprint
            .slots
            .iter()
            .map(|slot| initial(slot, key))
            .collect::<Result<Vec<_>, _>>()
            .or_backend()?;
        let roles = Roles::of(&blueprint.graph, None, |_| true)?;
        Self::new(blueprint.graph, &weights, roles, normalization, device).or_backend()
    }

    pub(super) fn continuing(network: &Network) -> Result<Self> {
        let hidden = |_| {
            Error::Unsupported(format!(
                "this model does not show its layers, so it cannot be trained. {HOW_TO_EXPORT}"
            ))
        };
        let model = network.layered().map_err(hidden)?;
        let roles =
            Roles::of(&model.graph, network.parameter_names(), |name| network.stores(name))?
                .freezing(&model.graph, &network.frozen)?;
        Self::new(
            model.graph.clone(),
            &model.weights.handles(),
            roles,
            network.normalization().clone(),
            network.device(),
        )
        .or_backend()
    }

    fn new(
        graph: Graph,
        weights: &[Tensor],
        roles: Roles,
        normalization: Normalization,
        device: Device,
    ) -> Result<Self, TchError> {
        let own = |(index, weight): (usize, &Tensor)| {
            copy(weight)?.f_to_device(device.0)?.f_set_requires_grad(roles.learned.contains(&index))
        };
        let weights =
            SharedTensors::new(weights.iter().enumerate().map(own).collect::<Result<_, _>>()?);
        Ok(Self {
            adam: Adam::new(&learned(weights.handles()), BETA1)?,
            graph,
            weights,
            roles,
            normalization,
            device,
        })
    }

    /// Takes [Muon's steps](Adam::with_muon) from here on.
    pub(super) fn with_muon(self) -> Self {
        Self { adam: self.adam.with_muon(), ..self }
    }

    /// The number of values in its weights, frozen ones included.
    pub(super) fn parameters(&self) -> usize {
        self.weights.handles().iter().map(Tensor::numel).sum()
    }

    /// One image has no spread for BatchNorm to measure.
    pub(super) fn least_batch(&self) -> usize {
        if self.roles.statistics.is_empty() { 1 } else { 2 }
    }

    /// Every tensor that a step changes.
    pub(super) fn state(&self) -> Vec<Tensor> {
        let weights = self.weights.handles();
        let moving = self.roles.learned.iter().chain(&self.roles.statistics);
        moving.map(|&index| weights[index].shallow_clone()).chain(self.adam.state()).collect()
    }

    /// Learns from one batch, and returns its loss. `number` names the step in an error.
    pub(super) fn step(
        &mut self,
        images: &ImageBatch,
        targets: Targets<'_>,
        rate: f64,
        key: RngKey,
        number: usize,
    ) -> Result<f32> {
        let Self { graph, weights, roles, normalization, device, .. } = &*self;
        let share = |rows: Range<usize>| -> Result<(f64, Vec<Tensor>), TchError> {
            let weights = weights.handles();
            let x = normalized(
                normalization,
                &images_to_tensor(&images.slice(rows.clone()), device.0)?,
            )?;
            let mut rng = key.index(rows.start).rng();
            let logits = graph.logits(
                &weights,
                &x,
                Mode::Training(&mut rng, &roles.frozen),
                &mut |_, _| Ok(()),
            )?;
            let targets = targets.of(rows)?.f_to_device(device.0)?;
            let sum =
                logits.f_cross_entropy_loss::<Tensor>(&targets, None, Reduction::Sum, -1, 0.0)?;
            let loss = sum.f_div_scalar(images.len() as f64)?;
            let gradients = Tensor::f_run_backward(&[&loss], &learned(weights), false, false)?;
            Ok((loss.f_double_value(&[])?, gradients))
        };
        let share = |rows| tch::with_grad(|| share(rows)).or_backend();
        let mut shares = if self.least_batch() > 1 || *device != Device::CPU {
            use_threads(rayon::current_num_threads());
            vec![share(0..images.len())?]
        } else {
            use_threads(1);
            map_chunks(*device, images.len(), CHUNK, share)?
        };
        let (mut loss, mut gradients) = shares.remove(0);
        for (more_loss, more) in shares {
            loss += more_loss;
            for (gradient, more) in gradients.iter_mut().zip(more) {
                *gradient = gradient.f_add(&more).or_backend()?;
            }
        }
        if !(loss as f32).is_finite() {
            return Err(diverged(number));
        }
        self.adam.step(&learned(self.weights.handles()), &gradients, rate).or_backend()?;
        Ok(loss as f32)
    }

    /// No loss has been taken since the last step moved the weights.
    pub(super) fn check_finite(&self, steps: usize) -> Result<()> {
        self.state().iter().try_for_each(|tensor| {
            if all_finite(tensor).or_backend()? { Ok(()) } else { Err(diverged(steps)) }
        })
    }

    /// A copy of the model as it stands after `steps`.
    pub(super) fn layers(
        &self,
        architecture: Option<Architecture>,
        steps: usize,
    ) -> Result<Layered> {
        self.check_finite(steps)?;
        let weights =
            self.weights.handles().iter().map(copy).collect::<Result<_, _>>().or_backend()?;
        Layered::new(self.graph.clone(), weights, architecture, self.device)
    }
}

fn copy(weight: &Tensor) -> Result<Tensor, TchError> {
    weight.f_detach()?.f_mul_scalar(1.0)
}

fn learned(weights: Vec<Tensor>) -> Vec<Tensor> {
    weights.into_iter().filter(Tensor::requires_grad).collect()
}

/// A weight before training.
fn initial(slot: &Slot, key: RngKey) -> Result<Tensor, TchError> {
    match slot.start {
        Start::Random(bound) => {
            crate::backend::uniform(&slot.shape, bound, &mut key.purpose(&slot.name).rng())
        }
        Start::Constant(value) => {
            Tensor::f_full(&slot.shape, value, (tch::Kind::Float, tch::Device::Cpu))
        }
    }
}
