use std::f64::consts::PI;
use std::path::PathBuf;

use cagfuzz_core::{Dataset, Error, Fingerprint, ImageBatch, Result, Rng, RngKey, Skipped};
use cagfuzz_torch::Device;
use cagfuzz_torch::backend::{
    Adam, OrBackend, SharedTensors, images_to_tensor, map_chunks, raw_device, use_threads,
};
use tch::{TchError, Tensor};

use crate::losses::Losses;
use crate::networks::{
    Convolution, Discriminator, Translator, discriminator_layers, generator_layers, half,
};
use crate::{Aeg, crops};

/// Crops from each half of the data in one step.
const BATCH: usize = 8;
const PEAK_RATE: f64 = 2e-3;
const WARM_UP_STEPS: f64 = 50.0;
const BETA1: f64 = 0.5;

/// Trains an [`Aeg`]. The result depends on the data and the seed, not on the number of threads.
#[derive(Debug, Clone)]
pub struct AegTrainer {
    steps: usize,
    seed: u64,
    device: Device,
    cache: Option<PathBuf>,
}

/// How training is going.
#[derive(Debug)]
#[non_exhaustive]
pub struct AegStep<'a> {
    /// Steps done.
    pub step: usize,
    /// Steps in all.
    pub steps: usize,
    /// This step's mean absolute error after a round trip, on pixels in `[0, 1]`.
    pub cycle_error: f64,
    /// Damaged images met since the last step.
    pub skipped: &'a [Skipped],
}

impl Default for AegTrainer {
    fn default() -> Self {
        Self { steps: Self::DEFAULT_STEPS, seed: 0, device: Device::CPU, cache: None }
    }
}

impl AegTrainer {
    /// The steps taken unless [`steps`](Self::steps) says otherwise.
    pub const DEFAULT_STEPS: usize = 1500;

    /// The default settings: seed 0, on the processor.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many steps to take.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Sets the seed of the initial weights, the halves and the crops.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets where to train, and where the result runs.
    #[must_use]
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Keeps the result in `folder`, and reuses one made there from the same data and settings.
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Trains on crops of `data`, whose labels are not used, and reports each step.
    pub fn train(&self, data: &dyn Dataset, on_step: &mut dyn FnMut(&AegStep<'_>)) -> Result<Aeg> {
        if self.steps == 0 {
            return Err(Error::invalid("the AEG needs at least one training step"));
        }
        let key = RngKey::new(self.seed).purpose("aeg");
        let (crops, skipped) = crops::sample(data, &mut key.purpose("crops").rng())?;
        let cached = self.cache_path(&crops);
        if let Some(path) = cached.as_ref().filter(|path| path.exists()) {
            return Aeg::open(path, self.device);
        }

        use_threads(1);
        let channels = crops.shape().channels();
        let device = raw_device(self.device);
        let mut rng = key.purpose("weights").rng();
        let mut generators =
            Pair::new(&generator_layers(channels as i64), device, &mut rng).or_backend()?;
        let mut judges =
            Pair::new(&discriminator_layers(channels as i64), device, &mut rng).or_backend()?;
        for step in 0..self.steps {
            let batches = draw_from_halves(&crops, &mut key.purpose("batch").index(step).rng());
            let passes = map_chunks(2, 1, |direction| {
                Pass::new(direction.start, &generators.weights, &judges.weights, &batches, device)
                    .or_backend()
            })?;
            if passes.iter().any(|pass| !pass.total.is_finite()) {
                return Err(Error::Backend(format!(
                    "the AEG's loss stopped being finite at step {}; try another seed",
                    step + 1
                )));
            }
            let cycle_error = (passes[0].cycle + passes[1].cycle) / 2.0;
            update(&mut generators, &mut judges, passes, self.rate(step)).or_backend()?;
            let skipped = if step == 0 { &skipped[..] } else { &[] };
            on_step(&AegStep { step: step + 1, steps: self.steps, cycle_error, skipped });
        }

        let weights = generators.weights.handles().iter().map(Tensor::detach).collect();
        let aeg = Aeg::new(channels, weights, self.device);
        if let Some(path) = cached {
            aeg.save(path)?;
        }
        Ok(aeg)
    }

    /// A short warm-up, then half a cosine down to 0.
    fn rate(&self, step: usize) -> f64 {
        let warmth = ((step + 1) as f64 / WARM_UP_STEPS).min(1.0);
        PEAK_RATE * warmth * (1.0 + (PI * step as f64 / self.steps as f64).cos()) / 2.0
    }

    fn cache_path(&self, crops: &ImageBatch) -> Option<PathBuf> {
        let folder = self.cache.as_ref()?;
        let Self { steps, seed, device, .. } = self;
        let settings =
            format!("{} {steps} {seed} {device:?} {}", env!("CARGO_PKG_VERSION"), crops.shape());
        Some(
            folder
                .join(format!("{:.32}.safetensors", Fingerprint::of(settings).and(crops.bytes()))),
        )
    }
}

/// A batch from the first half of the crops (A), and one from the second (B).
fn draw_from_halves(crops: &ImageBatch, rng: &mut Rng) -> [ImageBatch; 2] {
    let size = crops.len() / 2;
    [0, size].map(|start| crops.select(&[(); BATCH].map(|()| start + rng.below(size))))
}

/// Two networks of one kind, one for each direction, and their optimiser.
struct Pair {
    weights: SharedTensors,
    adam: Adam,
}

impl Pair {
    fn new(layers: &[Convolution], device: tch::Device, rng: &mut Rng) -> Result<Self, TchError> {
        let mut weights = Vec::new();
        for layer in layers.iter().chain(layers) {
            for tensor in layer.initial(rng)? {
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
        direction: usize,
        generators: &SharedTensors,
        judges: &SharedTensors,
        batches: &[ImageBatch; 2],
        device: tch::Device,
    ) -> Result<Self, TchError> {
        let (generators, judges) = (generators.handles(), judges.handles());
        let ways = [direction, 1 - direction];
        let judge = half(&judges, direction);
        let [home, abroad] = ways.map(|side| images_to_tensor(&batches[side], device));
        let translators = ways.map(|way| Translator(half(&generators, way)));
        let losses = Losses::new(translators, Discriminator(judge), &home?, &abroad?)?;
        let objective = losses.generators()?;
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
