use std::f64::consts::PI;
use std::path::PathBuf;

use cagfuzz_core::{Dataset, Error, Fingerprint, ImageBatch, Result, RngKey, Skipped};
use cagfuzz_torch::Device;
use cagfuzz_torch::backend::{Checkpoints, OrBackend, images_to_tensor, raw_device};
use tch::Tensor;

use crate::cycle::CycleGan;
use crate::design::Design;
use crate::published::{CHECKPOINTS, pair_classes};
use crate::whitening::whitening;
use crate::{Aeg, LearnedChange, PairedAeg, crops, learned, networks, unet};

const MAX_STEPS: usize = 1_000_000_000;
const PUBLISHED_RATE: f64 = 2e-4;
const PEAK_RATE: f64 = 2e-3;
const WARM_UP_STEPS: f64 = 50.0;
/// The crops that whitening is measured on.
const PROBED: usize = 32;

/// Trains an [`Aeg`], a [`LearnedChange`] or a [`PairedAeg`]. The result depends on the data and the seed, not on the number of threads.
#[derive(Debug, Clone)]
pub struct AegTrainer {
    steps: Option<usize>,
    seed: u64,
    device: Device,
    cache: Option<PathBuf>,
    checkpoint: Option<PathBuf>,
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
        Self { steps: None, seed: 0, device: Device::CPU, cache: None, checkpoint: None }
    }
}

impl AegTrainer {
    /// The steps taken unless [`steps`](Self::steps) says otherwise.
    pub const DEFAULT_STEPS: usize = 1500;
    /// The same for each pair of classes in [`train_paired`](Self::train_paired).
    const DEFAULT_PAIRED_STEPS: usize = 400;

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
    pub fn random_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets where to train, and where the result runs.
    #[must_use]
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Keeps the result in `folder`, and reuses one made there from the same data and settings.
    /// Checkpoints go there too.
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Keeps a checkpoint in this file until training ends, and goes on from one that is there.
    #[must_use]
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(path.into()), ..self }
    }

    /// Trains on crops of `data`, whose labels are not used, and reports each step.
    pub fn train(&self, data: &dyn Dataset, on_step: &mut dyn FnMut(&AegStep<'_>)) -> Result<Aeg> {
        let (crops, skipped) = crops::sample(
            data,
            &Vec::from_iter(0..data.len()),
            &mut self.key().purpose("crops").rng(),
        )?;
        let (size, files) = (
            crops.len() / 2,
            self.files(format!("halves {}", self.steps_or(Self::DEFAULT_STEPS)?), [&crops]),
        );
        self.latent(
            [0, size].map(|start| crops.slice(start..start + size)),
            files,
            skipped,
            on_step,
        )
    }

    /// As [`train`](Self::train), with two data sets in place of the halves of one. Their images may differ in size.
    pub fn train_on_both(
        &self,
        sets: [&dyn Dataset; 2],
        on_step: &mut dyn FnMut(&AegStep<'_>),
    ) -> Result<Aeg> {
        let (sides, skipped) = self.sides(sets)?;
        let files = self.files(format!("both {}", self.steps_or(Self::DEFAULT_STEPS)?), &sides);
        self.latent(sides, files, skipped, on_step)
    }

    /// Learns the change that makes images of one set look like those of another. They need not be pairs, nor have labels.
    pub fn train_change(
        &self,
        from: &dyn Dataset,
        to: &dyn Dataset,
        on_step: &mut dyn FnMut(&AegStep<'_>),
    ) -> Result<LearnedChange> {
        let (sides, skipped) = self.sides([from, to])?;
        let (_, mut checkpoints) =
            self.files(format!("change {}", self.steps_or(Self::DEFAULT_STEPS)?), &sides);
        let generators =
            self.generators(learned::DESIGN, sides, &mut checkpoints, skipped, on_step)?;
        checkpoints.remove()?;
        LearnedChange::new(from.shape().channels(), &generators)
    }

    fn key(&self) -> RngKey {
        RngKey::new(self.seed).purpose("aeg")
    }

    fn sides(&self, sets: [&dyn Dataset; 2]) -> Result<([ImageBatch; 2], Vec<Skipped>)> {
        let [a, b] = sets.map(|data| data.shape());
        if a.channels() != b.channels() {
            return Err(Error::invalid(format!(
                "one set has {a} images and the other {b}; both must be grey, or both colour"
            )));
        }
        let [a, b] = [0, 1].map(|side| {
            crops::sample(
                sets[side],
                &Vec::from_iter(0..sets[side].len()),
                &mut self.key().purpose("crops").index(side).rng(),
            )
        });
        let (a, b) = (a?, b?);
        Ok(([a.0, b.0], [a.1, b.1].concat()))
    }

    fn latent(
        &self,
        sides: [ImageBatch; 2],
        (cached, mut checkpoints): (Option<PathBuf>, Checkpoints),
        skipped: Vec<Skipped>,
        on_step: &mut dyn FnMut(&AegStep<'_>),
    ) -> Result<Aeg> {
        if let Some(path) = cached.as_ref().filter(|path| path.exists()) {
            return Aeg::open(path, self.device);
        }
        let probed =
            sides[0].select(&Vec::from_iter((0..PROBED).map(|nth| nth * sides[0].len() / PROBED)));
        let generators =
            self.generators(networks::DESIGN, sides, &mut checkpoints, skipped, on_step)?;
        let whitening = images_to_tensor(&probed, raw_device(self.device))
            .and_then(|crops| whitening(&generators, &crops));
        let aeg = Aeg::new(
            probed.shape().channels(),
            generators,
            Some(whitening.or_backend()?),
            self.device,
        );
        cached.map_or(Ok(()), |path| aeg.save(path))?;
        checkpoints.remove()?;
        Ok(aeg)
    }

    fn generators(
        &self,
        design: Design,
        sides: [ImageBatch; 2],
        checkpoints: &mut Checkpoints,
        mut skipped: Vec<Skipped>,
        on_step: &mut dyn FnMut(&AegStep<'_>),
    ) -> Result<Vec<Tensor>> {
        let steps = self.steps_or(Self::DEFAULT_STEPS)?;
        let mut gan = CycleGan::new(design, sides, self.device, self.key())?;
        for step in checkpoints.resume(&gan.state())?..steps {
            let cycle_error = gan.step(step, rate(step, steps))?;
            if checkpoints.is_due() {
                checkpoints.save(step + 1, gan.state())?;
            }
            on_step(&AegStep {
                step: step + 1,
                steps,
                cycle_error,
                skipped: &std::mem::take(&mut skipped),
            });
        }
        gan.generators()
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
        let classes = String::from_iter(pairs.iter().map(|[a, b]| format!("{a}-{b} ")));
        let (cached, mut checkpoints) =
            self.files(format!("pairs {classes}{steps}"), pools.iter().flatten());
        if let Some(path) = cached.as_ref().filter(|path| path.exists()) {
            return PairedAeg::open(path, self.device);
        }

        // The published checkpoints fall evenly over the second half of a pair's training, the last at its end.
        let kept_after = |done: usize| {
            let falls_at = |nth: usize| {
                nth / CHECKPOINTS * steps
                    + (steps * (CHECKPOINTS + nth % CHECKPOINTS + 1)).div_ceil(2 * CHECKPOINTS)
            };
            (0..pairs.len() * CHECKPOINTS).filter(|&nth| falls_at(nth) <= done).count()
        };
        let (done, mut saved) =
            checkpoints.last()?.map_or((0, None), |(done, saved)| (done, Some(saved)));
        let mut kept: Vec<Vec<Tensor>> = Vec::new();
        for (pair, sides) in pools.into_iter().enumerate().skip(done.saturating_sub(1) / steps) {
            let mut gan = CycleGan::new(unet::DESIGN, sides, self.device, key.index(pair))?;
            let state = |gan: &CycleGan, kept: &[Vec<Tensor>]| {
                Vec::from_iter(
                    gan.state().into_iter().chain(kept.iter().flatten().map(Tensor::shallow_clone)),
                )
            };
            if let Some(saved) = saved.take() {
                kept = (0..kept_after(done)).map(|_| gan.generators()).collect::<Result<_>>()?;
                saved.copy_into(&state(&gan, &kept))?;
            }
            for step in done.saturating_sub(pair * steps) + 1..=steps {
                let cycle_error = gan.step(step - 1, PUBLISHED_RATE)?;
                while kept.len() < kept_after(pair * steps + step) {
                    kept.push(gan.generators()?);
                }
                if checkpoints.is_due() {
                    checkpoints.save(pair * steps + step, state(&gan, &kept))?;
                }
                on_step(&AegStep {
                    step: pair * steps + step,
                    steps: pairs.len() * steps,
                    cycle_error,
                    skipped: &std::mem::take(&mut skipped),
                });
            }
        }
        let aeg = PairedAeg::new(
            data.shape().channels(),
            pairs,
            kept.into_iter().flatten().collect(),
            self.device,
        );
        cached.map_or(Ok(()), |path| aeg.save(path))?;
        checkpoints.remove()?;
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

    /// Where the result is cached, if anywhere, and its checkpoints.
    fn files<'c>(
        &self,
        design: String,
        crops: impl IntoIterator<Item = &'c ImageBatch>,
    ) -> (Option<PathBuf>, Checkpoints) {
        let settings = Fingerprint::of(format!("{design} {}", self.seed));
        let all = crops
            .into_iter()
            .fold(settings, |all, crops| all.and(crops.shape().to_string()).and(crops.bytes()));
        // Another release or device may train to other weights, though it can go on from this checkpoint.
        let name = all.and(format!("{} {}", env!("CARGO_PKG_VERSION"), self.device));
        let in_cache =
            |extension: &str| Some(self.cache.as_ref()?.join(format!("{name:.32}.{extension}")));
        (
            in_cache("safetensors"),
            Checkpoints::new(self.checkpoint.clone().or_else(|| in_cache("checkpoint")), all),
        )
    }
}

/// A short warm-up, then half a cosine down to 0.
fn rate(step: usize, steps: usize) -> f64 {
    let warmth = ((step + 1) as f64 / WARM_UP_STEPS).min(1.0);
    PEAK_RATE * warmth * (1.0 + (PI * step as f64 / steps as f64).cos()) / 2.0
}
