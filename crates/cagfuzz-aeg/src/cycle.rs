//! Training one CycleGAN, of any design, between two pools of crops.

use cagfuzz_core::{Error, ImageBatch, Result, Rng, RngKey};
use cagfuzz_torch::Device;
use cagfuzz_torch::backend::{
    Adam, OrBackend, SharedTensors, images_to_tensor, map_chunks, raw_device, use_threads,
};
use tch::{TchError, Tensor};

use crate::design::Design;
use crate::layers::{Convolution, half};
use crate::losses::Losses;

/// Crops from each side in one step.
const BATCH: usize = 8;
const BETA1: f64 = 0.5;

/// A CycleGAN in training.
pub(crate) struct CycleGan {
    design: Design,
    sides: [ImageBatch; 2],
    generators: Pair,
    judges: Pair,
    device: Device,
    key: RngKey,
}

impl CycleGan {
    /// `sides` are A and B, each of at least one crop.
    pub(crate) fn new(
        design: Design,
        sides: [ImageBatch; 2],
        device: Device,
        key: RngKey,
    ) -> Result<Self> {
        use_threads(1);
        let (channels, mut rng) =
            (sides[0].shape().channels() as i64, key.purpose("weights").rng());
        let mut pair = |layers: Vec<Convolution>| {
            Pair::new(&layers, design, raw_device(device), &mut rng).or_backend()
        };
        let generators = pair((design.generator_layers)(channels))?;
        let judges = pair((design.discriminator_layers)(channels))?;
        Ok(Self { design, sides, generators, judges, device, key })
    }

    /// Takes the step that follows `done` others, and returns its mean absolute error after a round trip.
    pub(crate) fn step(&mut self, done: usize, rate: f64) -> Result<f64> {
        let (mut rng, noise) =
            (self.key.purpose("batch").index(done).rng(), self.key.purpose("noise").index(done));
        let batches = self
            .sides
            .each_ref()
            .map(|side| side.select(&[(); BATCH].map(|()| rng.below(side.len()))));
        let (design, device, weights) =
            (self.design, self.device, [&self.generators.weights, &self.judges.weights]);
        let passes = map_chunks(device, 2, 1, |direction| {
            Pass::new(design, direction.start, weights, &batches, noise, raw_device(device))
                .or_backend()
        })?;
        if passes.iter().any(|pass| !pass.total.is_finite()) {
            return Err(Error::Backend(format!(
                "the AEG's loss stopped being finite at step {}; try another seed",
                done + 1
            )));
        }
        let cycle_error = (passes[0].cycle + passes[1].cycle) / 2.0;
        update(&mut self.generators, &mut self.judges, passes, rate).or_backend()?;
        Ok(cycle_error)
    }

    /// Every tensor that a step changes.
    pub(crate) fn state(&self) -> Vec<Tensor> {
        [&self.generators, &self.judges]
            .into_iter()
            .flat_map(|pair| pair.weights.handles().into_iter().chain(pair.adam.state()))
            .collect()
    }

    /// A copy of both generators' weights as they stand.
    pub(crate) fn generators(&self) -> Result<Vec<Tensor>> {
        let copy = |weight: &Tensor| weight.f_detach()?.f_mul_scalar(1.0);
        self.generators.weights.handles().iter().map(copy).collect::<Result<_, _>>().or_backend()
    }
}

/// Two networks of one kind, one for each direction, and their optimiser.
struct Pair {
    weights: SharedTensors,
    adam: Adam,
}

impl Pair {
    fn new(
        layers: &[Convolution],
        Design { gain, lay_out, .. }: Design,
        device: tch::Device,
        rng: &mut Rng,
    ) -> Result<Self, TchError> {
        let mut weights = Vec::new();
        for layer in layers.iter().chain(layers) {
            let [kernel, bias] = layer.initial(gain(layer.0), rng)?;
            for tensor in [lay_out(&kernel)?, bias] {
                weights.push(tensor.f_to_device(device)?.f_set_requires_grad(true)?);
            }
        }
        Ok(Self { adam: Adam::new(&weights, BETA1)?, weights: SharedTensors::new(weights) })
    }

    fn step(&mut self, gradients: &[Tensor], rate: f64) -> Result<(), TchError> {
        self.adam.step(&self.weights.handles(), gradients, rate)
    }
}

/// One direction's losses and gradients. The directions are independent, so each gets a thread.
struct Pass {
    total: f64,
    cycle: f64,
    for_both_generators: Vec<Tensor>,
    for_its_judge: Vec<Tensor>,
}

impl Pass {
    fn new(
        design: Design,
        direction: usize,
        [generators, judges]: [&SharedTensors; 2],
        batches: &[ImageBatch; 2],
        key: RngKey,
        device: tch::Device,
    ) -> Result<Self, TchError> {
        let working = |weights: &[Tensor]| {
            let copy = |own: &Tensor| {
                own.f_detach()?.f_to_kind((design.precision)(device))?.f_set_requires_grad(true)
            };
            weights.iter().map(copy).collect::<Result<Vec<_>, _>>()
        };
        let (generators, judge) =
            (working(&generators.handles())?, &working(half(&judges.handles(), direction))?);
        let ways = [direction, 1 - direction];
        let [home, abroad] = ways.map(|side| images_to_tensor(&batches[side], device));
        let [there, back] = ways.map(|way| half(&generators, way));
        let losses =
            Losses::new(design, [there, back, judge], &home?, &abroad?, key.index(direction))?;
        let objective = &losses.generators;
        Ok(Self {
            total: objective.f_double_value(&[])? + losses.discriminator.f_double_value(&[])?,
            cycle: losses.cycle.f_double_value(&[])?,
            for_its_judge: Tensor::f_run_backward(&[&losses.discriminator], judge, true, false)?,
            for_both_generators: Tensor::f_run_backward(&[objective], &generators, false, false)?,
        })
    }
}

fn update(
    generators: &mut Pair,
    judges: &mut Pair,
    passes: Vec<Pass>,
    rate: f64,
) -> Result<(), TchError> {
    let both = passes[0].for_both_generators.iter().zip(&passes[1].for_both_generators);
    generators.step(&both.map(|(a, b)| a.f_add(b)).collect::<Result<Vec<_>, _>>()?, rate)?;
    judges.step(&passes.into_iter().flat_map(|pass| pass.for_its_judge).collect::<Vec<_>>(), rate)
}
