use std::f64::consts::PI;
use std::path::PathBuf;

use cagfuzz_core::{Dataset, Error, Fingerprint, ImageBatch, Result, RngKey, Skipped};
use cagfuzz_torch::Device;
use cagfuzz_torch::backend::raw_device;

use crate::cycle::CycleGan;
use crate::published::{CHECKPOINTS, pair_classes};
use crate::{Aeg, PairedAeg, crops, networks, unet};

const MAX_STEPS: usize = 1_000_000_000;
const PUBLISHED_RATE: f64 = 2e-4;
const PEAK_RATE: f64 = 2e-3;
const WARM_UP_STEPS: f64 = 50.0;

/// Trains an [`Aeg`] or a [`PairedAeg`]. The result depends on the data and the seed, not on the number of threads.
#[derive(Debug, Clone)]
pub struct AegTrainer {
    steps: Option<usize>,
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
        Self { steps: None, seed: 0, device: Device::CPU, cache: None }
    }
}

impl AegTrainer {
    /// The steps taken unless [`steps`](Self::steps) says otherwise.
    pub const DEFAULT_STEPS: usize = 1500;
    /// The same for each pair of classes in [`train_paired`](Self::train_paired).
    pub const DEFAULT_PAIRED_STEPS: usize = 400;

    /// The default settings: seed 0, on the processor.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many steps to take.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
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
        let steps = self.steps_or(Self::DEFAULT_STEPS)?;
        let key = RngKey::new(self.seed).purpose("aeg");
        let (crops, mut skipped) =
            crops::sample(data, &Vec::from_iter(0..data.len()), &mut key.purpose("crops").rng())?;
        let cached = self.cache_path(format!("halves {steps}"), [&crops]);
        if let Some(path) = cached.as_ref().filter(|path| path.exists()) {
            return Aeg::open(path, self.device);
        }

        let size = crops.len() / 2;
        let halves = [0, size].map(|start| crops.slice(start..start + size));
        let mut gan = CycleGan::new(networks::DESIGN, halves, raw_device(self.device), key)?;
        for step in 0..steps {
            let cycle_error = gan.step(rate(step, steps))?;
            on_step(&AegStep {
                step: step + 1,
                steps,
                cycle_error,
                skipped: &std::mem::take(&mut skipped),
            });
        }
        let aeg = Aeg::new(crops.shape().channels(), gan.generators()?, self.device);
        cached.map_or(Ok(()), |path| aeg.save(path))?;
        Ok(aeg)
    }

    /// Trains the published generator, a CycleGAN for each pair of classes, on crops of labelled `data`.
    pub fn train_paired(
        &self,
        data: &dyn Dataset,
        on_step: &mut dyn FnMut(&AegStep<'_>),
    ) -> Result<PairedAeg> {
        let steps = self.steps_or(Self::DEFAULT_PAIRED_STEPS)?;
        let key = RngKey::new(self.seed).purpose("paired aeg");
        let pairs = pair_classes(data)?;
        let (mut pools, mut skipped) = (Vec::new(), Vec::new());
        for pair in &pairs {
            let [a, b] = pair.map(|class| {
                let members: Vec<_> =
                    (0..data.len()).filter(|&index| data.label(index) == Some(class)).collect();
                let (crops, damaged) =
                    crops::sample(data, &members, &mut key.purpose("crops").index(class).rng())?;
                skipped.extend(damaged);
                Ok::<_, Error>(crops)
            });
            pools.push([a?, b?]);
        }
        let cached = self.cache_path(format!("pairs {pairs:?} {steps}"), pools.iter().flatten());
        if let Some(path) = cached.as_ref().filter(|path| path.exists()) {
            return PairedAeg::open(path, self.device);
        }

        let mut weights = Vec::new();
        for (pair, sides) in pools.into_iter().enumerate() {
            let mut gan =
                CycleGan::new(unet::DESIGN, sides, raw_device(self.device), key.index(pair))?;
            for step in 1..=steps {
                let cycle_error = gan.step(PUBLISHED_RATE)?;
                // Checkpoints fall evenly over the second half of training, the last at its end.
                let due = |nth: &usize| {
                    (steps * (CHECKPOINTS + nth + 1)).div_ceil(2 * CHECKPOINTS) == step
                };
                for _ in (0..CHECKPOINTS).filter(due) {
                    weights.extend(gan.generators()?);
                }
                on_step(&AegStep {
                    step: pair * steps + step,
                    steps: pairs.len() * steps,
                    cycle_error,
                    skipped: &std::mem::take(&mut skipped),
                });
            }
        }
        let aeg = PairedAeg::new(data.shape().channels(), pairs, weights, self.device);
        cached.map_or(Ok(()), |path| aeg.save(path))?;
        Ok(aeg)
    }

    fn steps_or(&self, default: usize) -> Result<usize> {
        let steps =
            Some(self.steps.unwrap_or(default)).filter(|steps| (1..=MAX_STEPS).contains(steps));
        steps.ok_or_else(|| {
            Error::invalid(format!(
                "the AEG needs at least one training step, and takes {MAX_STEPS} at most"
            ))
        })
    }

    fn cache_path<'c>(
        &self,
        design: String,
        crops: impl IntoIterator<Item = &'c ImageBatch>,
    ) -> Option<PathBuf> {
        let folder = self.cache.as_ref()?;
        let settings = Fingerprint::of(format!(
            "{} {design} {} {:?}",
            env!("CARGO_PKG_VERSION"),
            self.seed,
            self.device
        ));
        let all = crops
            .into_iter()
            .fold(settings, |all, crops| all.and(crops.shape().to_string()).and(crops.bytes()));
        Some(folder.join(format!("{all:.32}.safetensors")))
    }
}

/// A short warm-up, then half a cosine down to 0.
fn rate(step: usize, steps: usize) -> f64 {
    let warmth = ((step + 1) as f64 / WARM_UP_STEPS).min(1.0);
    PEAK_RATE * warmth * (1.0 + (PI * step as f64 / steps as f64).cos()) / 2.0
}
