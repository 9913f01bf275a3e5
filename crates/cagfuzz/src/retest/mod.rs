//! Running a campaign's findings again, on its own model or on another.

mod junit;

use std::collections::BTreeMap;

use cagfuzz_core::{Error, ImageBatch, MemoryDataset, Model, Oracle, Result, Trial, answer};
use serde::Serialize;

use crate::clock::Clock;
use crate::detection::DetectionOracle;
use crate::engine::Examiner;
use crate::passes::run_model;
use crate::statistics::{NEAR_CHANCE, skill, wilson_interval};
use crate::{Finding, LabelOracle, PredictionOracle, Results};

/// How a model does on a run's findings.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// Whether it is the very model that the run tested.
    pub same_model: bool,
    /// One for each finding, in order.
    pub findings: Vec<Retested>,
    /// Of all the run's seeds, how many it gives the class that they had in the run.
    pub seeds_kept: usize,
    /// Whether that is hardly more than a model would keep that ignores the image.
    pub near_chance: bool,
}

impl Replay {
    /// Whether no finding still fails, on a model that tells the seeds apart.
    pub fn passed(&self) -> bool {
        !self.near_chance && self.findings.iter().all(|finding| !finding.fails)
    }
}

impl Results {
    /// The seeds, with the classes that they had in the run.
    pub fn seed_data(&self) -> Result<MemoryDataset> {
        let pixels = self.seeds().iter().flat_map(|seed| seed.image()).copied().collect();
        let labels = self.seeds().iter().map(|seed| seed.label()).collect();
        MemoryDataset::new(ImageBatch::new(self.shape(), pixels)?, labels)
    }
}

/// How a model does on one finding.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Retested {
    /// The class that it gives the finding.
    pub predicted: usize,
    /// The class that it gives the finding's seed.
    pub seed_predicted: usize,
    /// Whether the run's oracle still calls that a failure, and no person has marked its label as wrong.
    pub fails: bool,
}

/// Runs every seed and finding through `model`.
///
/// A finding fails if it does not get its label. Where the run's oracle used no labels, it fails if it
/// gets another class than its seed does, since a right model need not agree with any that the run had.
/// The run's own model also fails where it still disagrees with the others.
pub fn replay(results: &Results, model: &dyn Model) -> Result<Replay> {
    match results.summary().oracle.as_str() {
        "label" => replay_with(results, model, &LabelOracle::default()),
        DetectionOracle::NAME => replay_with(results, model, &DetectionOracle::new(model)?),
        "prediction" | "disagreement" => replay_with(results, model, &PredictionOracle::default()),
        other => Err(Error::Unsupported(format!(
            "the run's oracle, `{other}`, is not built in, so the replay must be given it too"
        ))),
    }
}

/// As [`replay`], with the findings judged by `oracle`.
pub fn replay_with(results: &Results, model: &dyn Model, oracle: &dyn Oracle) -> Result<Replay> {
    check_model(results, model)?;
    let examiner = Examiner { model, oracle, clock: &Clock::start(), tapped: false };
    let same_model = model.fingerprint().to_string() == results.summary().model;
    let (shape, mut by_seed, mut pairs) = (results.shape(), BTreeMap::new(), Vec::new());
    for seeds in results.seeds().chunks(shape.batch_len()) {
        let images =
            ImageBatch::new(shape, seeds.iter().flat_map(|seed| seed.image()).copied().collect())?;
        let truths = seeds.iter().filter_map(|seed| Some(seed.sight()?.truth.clone())).collect();
        let now = examiner.examine_seeds(
            seeds.iter().map(|seed| (seed.index(), Some(seed.label()))),
            &images,
            truths,
        )?;
        for ((seed, &trial), reading) in seeds.iter().zip(now.trials.rows()).zip(now.readings) {
            by_seed.insert(seed.index(), (trial, reading.class));
            pairs.push((seed.label(), reading.class));
        }
    }
    let mut findings = Vec::new();
    for some in results.findings().chunks(shape.batch_len()) {
        let trial = |own: &Finding| {
            let (seed, mut generators) =
                (by_seed[&own.seed.index()].0, results.summary().generators.iter());
            Trial::new(
                seed.seed,
                seed.label,
                generators.position(|made| made.name == own.generator),
            )
        };
        let rows = some.iter().map(trial).collect();
        let truths =
            some.iter().filter_map(|own| Some(own.sight.as_ref()?.truth.clone())).collect();
        let now =
            examiner.examine(rows, &results.batch(some, |finding| &finding.mutant)?, truths)?;
        for ((finding, judgement), reading) in some.iter().zip(now.judgements).zip(now.readings) {
            let (predicted, seed_predicted) = (reading.class, by_seed[&finding.seed.index()].1);
            let disagrees = same_model && finding.others.iter().any(|&other| other != predicted);
            findings.push(Retested {
                predicted,
                seed_predicted,
                fails: (!judgement.right || disagrees) && !finding.marked,
            });
        }
    }
    Ok(Replay {
        same_model,
        findings,
        seeds_kept: pairs.iter().filter(|(before, now)| before == now).count(),
        near_chance: model.classes() > 1 && skill(&pairs, model.classes()) < NEAR_CHANCE,
    })
}

/// How many findings of one generator, or of all, also fool another model.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The generator, or `None` for all together.
    pub generator: Option<String>,
    /// Its findings.
    pub findings: usize,
    /// Those whose seed the other model gets right. Only these can be said to fool it.
    pub eligible: usize,
    /// Those of them that it gets wrong.
    pub fooled: usize,
    /// `fooled` over `eligible`, if any is.
    pub rate: Option<f64>,
    /// Wilson's 95% interval for that.
    pub interval: [f64; 2],
    /// As `fooled`, for the findings as they were before shrinking, which moves them to the very
    /// edge of the tested model's decision.
    pub fooled_unshrunk: usize,
}

/// How many findings also fool `other`: all together, and then by generator.
pub fn transfer(results: &Results, other: &dyn Model) -> Result<Vec<Transfer>> {
    if results.summary().is_of_detector() {
        return Err(Error::Unsupported(
            "transfer is for classifiers; replay a detector's run on the other model".into(),
        ));
    }
    let findings = results.findings();
    let seeds = classify(results, other, findings.iter().map(|finding| finding.seed.image()))?;
    let mutants = classify(results, other, findings.iter().map(|finding| &finding.mutant[..]))?;
    let unshrunk = classify(results, other, findings.iter().map(Finding::as_found))?;
    let count = |generator: Option<&String>| {
        let own: Vec<_> = (0..findings.len())
            .filter(|&row| generator.is_none_or(|name| findings[row].generator == *name))
            .collect();
        let eligible: Vec<_> =
            own.iter().copied().filter(|&row| seeds[row] == findings[row].seed.label()).collect();
        let [fooled, fooled_unshrunk] = [&mutants, &unshrunk]
            .map(|classes| eligible.iter().filter(|&&row| classes[row] != seeds[row]).count());
        Transfer {
            generator: generator.cloned(),
            findings: own.len(),
            eligible: eligible.len(),
            fooled,
            rate: (!eligible.is_empty()).then(|| fooled as f64 / eligible.len() as f64),
            interval: wilson_interval(fooled, eligible.len()),
            fooled_unshrunk,
        }
    };
    let generators = results.summary().generators.iter().map(|generator| Some(&generator.name));
    Ok(std::iter::once(None).chain(generators).map(count).collect())
}

fn check_model(results: &Results, model: &dyn Model) -> Result<()> {
    let (shape, classes) = (results.shape(), results.record.classes);
    if (model.input_shape(), model.classes()) != (shape, classes) {
        return Err(Error::invalid(format!(
            "the run's findings are {shape} images of {classes} classes, but this model takes {} images to {} classes",
            model.input_shape(),
            model.classes()
        )));
    }
    Ok(())
}

/// What `model` answers for each of some of a run's `images`.
fn classify<'r>(
    results: &Results,
    model: &dyn Model,
    images: impl Iterator<Item = &'r [u8]>,
) -> Result<Vec<usize>> {
    check_model(results, model)?;
    let (shape, mut answers) = (results.shape(), Vec::new());
    for images in Vec::from_iter(images).chunks(shape.batch_len()) {
        let outputs = run_model(model, &ImageBatch::new(shape, images.concat())?, false)?;
        answers.extend(outputs.logits().iter().map(answer));
    }
    Ok(answers)
}
