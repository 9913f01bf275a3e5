//! Retraining a model on its own failures, and judging whether that helped.

mod assessor;
mod current;
mod mining;
mod standings;
mod supply;
mod trainable;

use std::path::PathBuf;

use cagfuzz_core::{
    Dataset, Error, Fingerprint, Generator, ImageBatch, ImageShape, Matrix, Model, Result, RngKey,
    State, answer, confidence, data_fingerprint, margin,
};
use cagfuzz_robustness::Attack;

use crate::passes::{check_fit, run_model};
use crate::{Event, OnEvent, Results};
pub use assessor::{Arm, Assessor, Measured, Standing};
pub use current::CurrentModel;
pub use standings::Standings;
use supply::Supply;
pub use supply::overlap;
pub use trainable::{Trainable, Training};

/// The most steps whose mutants are sought together, against one state of the weights.
const ROUND_STEPS: usize = 4;
/// The mutants' sixteenths of a batch, and the same in plain augmentation, whose mutants are milder.
const MUTANT_SIXTEENTHS: [usize; 2] = [9, 12];
const MAX_BATCH: usize = 1 << 16;
const MAX_EXAMPLE_BYTES: usize = 1 << 32;

/// Alternates search and training: just over half of each batch are the hardest mutants that a short search
/// finds against the weights as they stand, and the rest is clean.
///
/// Where the model gets a seed right, its mutant is taught that answer, doubts included. A certain label would often be
/// more than the mutant shows, and cost clean accuracy.
///
/// With no generator and no findings it trains on clean images alone, which is the control. With
/// [`RandomSearch`](crate::RandomSearch) and one [try](Self::tries), it is plain random augmentation:
/// three quarters of each batch are then mutants, which are taught their labels.
/// Mutants are not gated here, which would take many times as long as the training: their limits bound them.
#[must_use]
pub struct Hardener<'a, M> {
    model: &'a CurrentModel<M>,
    train: &'a dyn Dataset,
    judged_on: &'a dyn Dataset,
    generators: Vec<Box<dyn Generator + 'a>>,
    runs: Vec<&'a Results>,
    attack: Option<(Attack, usize)>,
    steps: usize,
    batch: usize,
    tries: usize,
    learning_rate: Option<f64>,
    random_seed: u64,
    checkpoint: Option<(PathBuf, String)>,
}

/// One image to train on.
struct Example {
    image: Vec<u8>,
    label: usize,
    /// The probabilities that it is taught, unless those are its label's.
    answer: Option<Vec<f32>>,
}

/// The steps that a [`Hardener`] takes unless told otherwise.
pub const DEFAULT_STEPS: usize = 2500;
/// The images in each.
pub const DEFAULT_BATCH: usize = 128;
/// The queries spent on each mutant.
pub const DEFAULT_TRIES: usize = 3;

impl<'a, M: Trainable> Hardener<'a, M> {
    /// Trains on `train` only. An image that is also in `judged_on` is left out, and a
    /// training set that mostly is, refused.
    pub fn new(
        model: &'a CurrentModel<M>,
        train: &'a dyn Dataset,
        judged_on: &'a dyn Dataset,
    ) -> Self {
        Self {
            model,
            train,
            judged_on,
            generators: Vec::new(),
            runs: Vec::new(),
            attack: None,
            steps: DEFAULT_STEPS,
            batch: DEFAULT_BATCH,
            tries: DEFAULT_TRIES,
            learning_rate: None,
            random_seed: 0,
            checkpoint: None,
        }
    }

    /// Adds a source of mutants. Generators, and the stored findings and examples together, share a batch's mutants evenly.
    pub fn generator(mut self, generator: impl Generator + 'a) -> Self {
        self.generators.push(Box::new(generator));
        self
    }

    /// Adds the findings of an earlier run. It is refused if any was made from an image to be judged on.
    pub fn findings(mut self, results: &'a Results) -> Self {
        self.runs.push(results);
        self
    }

    /// Adds the examples that `attack` makes of `images` training images, against the original weights.
    pub fn attack(self, attack: Attack, images: usize) -> Self {
        Self { attack: Some((attack, images)), ..self }
    }

    /// Sets the number of training steps.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Sets the images in a step.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Sets the queries spent on finding each image's mutant.
    pub fn tries(self, tries: usize) -> Self {
        Self { tries, ..self }
    }

    /// Sets the peak of the learning rate. The default is 0.005, or 0.0001 with over a million weights.
    pub fn learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate: Some(learning_rate), ..self }
    }

    /// Sets the number that every random choice derives from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { random_seed, ..self }
    }

    /// Keeps a checkpoint in this file, and goes on from one that is there. It stays, for the caller to remove.
    ///
    /// `settings` describes the generators beyond their names, so that a checkpoint made with others is refused.
    pub fn checkpoint(self, path: impl Into<PathBuf>, settings: impl Into<String>) -> Self {
        Self { checkpoint: Some((path.into(), settings.into())), ..self }
    }

    /// Trains, and returns the new model.
    pub fn run(mut self, on_event: &mut OnEvent<'_>) -> Result<M> {
        if self.steps == 0 || self.tries == 0 || !(2..=MAX_BATCH).contains(&self.batch) {
            return Err(Error::invalid(format!(
                "hardening needs at least 1 step and 1 try, and batches of 2 to {MAX_BATCH} images"
            )));
        }
        check_fit(self.model, self.train)?;
        let supply = Supply::new(self.train, self.judged_on, on_event)?;
        self.runs.iter().try_for_each(|results| supply.check_findings(results))?;
        if !self.runs.is_empty()
            && self.runs.iter().all(|results| results.findings().iter().all(|own| own.marked))
        {
            return Err(Error::invalid("the runs hold no findings to train on"));
        }
        let mut tuner = self.tuner()?;
        let stored = self.stored(&supply, on_event)?;
        let fresh =
            self.generators.iter().map(|generator| generator.save()).collect::<Result<Vec<_>>>()?;

        let (mutated, key) = (
            (self.batch * MUTANT_SIXTEENTHS[usize::from(self.tries == 1)] / 16).max(1),
            RngKey::new(self.random_seed).purpose("harden"),
        );
        let round_steps = (self.train.shape().batch_len() / mutated).clamp(1, ROUND_STEPS);
        while tuner.steps_done() < self.steps {
            let (key, steps) =
                (key.index(tuner.steps_done()), round_steps.min(self.steps - tuner.steps_done()));
            let (seeds, labels) =
                supply.draw(steps * mutated, &mut key.purpose("seeds").rng(), on_event)?;
            let mutants =
                self.mutants(&tuner, &seeds, &labels, &stored, &fresh, key.purpose("search"))?;
            for (step, mutants) in mutants.chunks(mutated).enumerate() {
                let (mut images, mut labels) = supply.draw(
                    self.batch - mutated,
                    &mut key.purpose("clean").index(step).rng(),
                    on_event,
                )?;
                let mut targets = Vec::from_iter(
                    labels.iter().flat_map(|&label| certainly(self.model.classes(), label)),
                );
                for Example { image, label, answer } in mutants {
                    images.push(image)?;
                    labels.push(*label);
                    targets.extend(
                        answer.clone().unwrap_or_else(|| certainly(self.model.classes(), *label)),
                    );
                }
                let targets = Matrix::new(self.model.classes(), targets)?;
                let loss = tuner.step_towards(
                    &images,
                    &labels,
                    &targets,
                    key.purpose("dropout").index(step),
                )?;
                on_event(Event::Training { step: tuner.steps_done(), steps: self.steps, loss });
            }
            tuner.checkpoint()?;
        }
        tuner.model()
    }

    /// The images and labels that are fixed before the training: findings, and an attack's examples.
    fn stored(
        &self,
        supply: &Supply<'_>,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Vec<(Vec<u8>, usize)>> {
        let findings = self.runs.iter().flat_map(|results| results.findings());
        let findings = findings.filter(|finding| finding.teaches());
        // Shrinking leaves a finding all but right, with little to learn from.
        let mut stored =
            Vec::from_iter(findings.map(|own| (own.as_found().into(), own.seed.label())));
        let Some((attack, total)) = &self.attack else { return Ok(stored) };
        let (shape, total) = (self.train.shape(), *total);
        check_examples(shape, total)?;
        for done in (0..total).step_by(shape.batch_len()) {
            on_event(Event::Reading { done, total });
            let key = RngKey::new(self.random_seed).purpose("examples").index(done);
            let (images, labels) =
                supply.draw(shape.batch_len().min(total - done), &mut key.rng(), on_event)?;
            let attacked = attack.run(&self.model.original, &images, &labels, key)?;
            stored.extend(attacked.images().iter().map(<[u8]>::to_vec).zip(labels));
        }
        Ok(stored)
    }

    /// What to train on in place of each seed. The sources take the rows in turn.
    fn mutants(
        &mut self,
        tuner: &M::Training,
        seeds: &ImageBatch,
        labels: &[usize],
        stored: &[(Vec<u8>, usize)],
        fresh: &[State],
        key: RngKey,
    ) -> Result<Vec<Example>> {
        let plain = |image: &[u8], label| Example { image: image.into(), label, answer: None };
        let mut rows =
            Vec::from_iter(seeds.iter().zip(labels).map(|(image, &label)| plain(image, label)));
        let (sources, mut rng) =
            (self.generators.len() + usize::from(!stored.is_empty()), key.rng());
        let first = rng.below(sources);
        let rows_of = |source: usize| {
            Vec::from_iter((0..labels.len()).filter(|row| (row + first) % sources == source))
        };
        if !self.generators.is_empty() {
            self.model.set(tuner.model()?);
        }
        for (source, (generator, fresh)) in self.generators.iter_mut().zip(fresh).enumerate() {
            // What it learnt of the last round's weights no longer holds, and a resumed training would lack it.
            generator.restore(fresh)?;
            let own = rows_of(source);
            if !own.is_empty() {
                let seeds = seeds.select(&own);
                let (labels, mut margins) =
                    (Vec::from_iter(own.iter().map(|&row| labels[row])), vec![0.0; own.len()]);
                let logits =
                    (self.tries > 1).then(|| run_model(self.model, &seeds, false)).transpose()?;
                for (at, logits) in logits.iter().flat_map(|own| own.logits().iter()).enumerate() {
                    margins[at] = margin(logits, labels[at]);
                    rows[own[at]].answer = (answer(logits) == labels[at]).then(|| softmax(logits));
                }
                let hardest = mining::hardest(
                    generator.as_mut(),
                    self.model,
                    &seeds,
                    (&labels, margins),
                    self.tries,
                    key.index(source),
                )?;
                own.iter()
                    .zip(hardest.iter())
                    .for_each(|(&row, image)| rows[row].image = image.into());
            }
        }
        if !stored.is_empty() {
            for row in rows_of(sources - 1) {
                let (image, label) = &stored[rng.below(stored.len())];
                rows[row] = plain(image, *label);
            }
        }
        Ok(rows)
    }

    fn tuner(&self) -> Result<M::Training> {
        let tuner = self.model.original.training(self.steps, self.learning_rate)?;
        let Some((path, settings)) = &self.checkpoint else {
            return Ok(tuner);
        };
        let names = self.generators.iter().map(|generator| generator.name());
        let sources = names
            .chain(self.runs.iter().map(|results| results.summary().digest.as_str()))
            .fold(Fingerprint::of(settings), Fingerprint::and);
        let sources =
            self.attack.iter().fold(sources, |all, own| all.and(format!("{} {}", own.0, own.1)));
        let data = [data_fingerprint(self.train)?, data_fingerprint(self.judged_on)?];
        let images = self.train.contents()?.and(self.judged_on.contents()?.to_string());
        tuner.resuming(
            path,
            sources.and(format!(
                "{} {} {} {} {}",
                data[0], data[1], self.batch, self.tries, self.random_seed
            )),
            images,
        )
    }
}

fn certainly(classes: usize, label: usize) -> Vec<f32> {
    (0..classes).map(|class| f32::from(class == label)).collect()
}

fn softmax(logits: &[f32]) -> Vec<f32> {
    let class = answer(logits);
    let top = confidence(logits, class);
    logits.iter().map(|logit| top * (logit - logits[class]).exp()).collect()
}

/// Refuses more examples for [`Hardener::attack`] than fit in memory.
pub fn check_examples(shape: ImageShape, count: usize) -> Result<()> {
    let most = MAX_EXAMPLE_BYTES / shape.values();
    if !(1..=most).contains(&count) {
        return Err(Error::invalid(format!(
            "retraining takes 1 to {most} examples of {shape}, not {count}"
        )));
    }
    Ok(())
}
