//! Running a campaign's findings again, on its own model or on another.

mod junit;

use cagfuzz_core::{Error, Model, Result, predicted_class};
use serde::Serialize;

use crate::measure::run_model;
use crate::statistics::wilson_interval;
use crate::{Finding, Results};

/// How a model does on a run's findings.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// Whether it is the very model that the run tested.
    pub same_model: bool,
    /// One for each finding, in order.
    pub findings: Vec<Retested>,
}

/// How a model does on one finding.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Retested {
    /// The class that it gives the finding.
    pub predicted: usize,
    /// The class that it gives the finding's seed.
    pub seed_predicted: usize,
    /// Whether the run's oracle still calls that a failure.
    pub fails: bool,
}

/// Runs every finding through `model`, and judges it as the run's oracle did.
///
/// For disagreement, the other models' answers are those stored with the finding.
pub fn replay(results: &Results, model: &dyn Model) -> Result<Replay> {
    let fails: fn(&Finding, usize, usize) -> bool = match results.summary().oracle.as_str() {
        "label" => |finding, predicted, _| predicted != finding.seed.label(),
        "prediction" => |_, predicted, seed_predicted| predicted != seed_predicted,
        "disagreement" => {
            |finding, predicted, _| finding.others.iter().any(|&other| other != predicted)
        }
        other => {
            return Err(Error::Unsupported(format!(
                "the run's oracle, `{other}`, is not built in, so its findings cannot be judged here"
            )));
        }
    };
    let answers = classify(results, model, |finding| &finding.mutant)?.into_iter().zip(classify(
        results,
        model,
        |finding| finding.seed.image(),
    )?);
    let retest = |(finding, (predicted, seed_predicted))| Retested {
        predicted,
        seed_predicted,
        fails: fails(finding, predicted, seed_predicted),
    };
    Ok(Replay {
        same_model: model.fingerprint().to_string() == results.summary().model,
        findings: results.findings().iter().zip(answers).map(retest).collect(),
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
    let seeds = classify(results, other, |finding| finding.seed.image())?;
    let mutants = classify(results, other, |finding| &finding.mutant)?;
    let unshrunk = classify(results, other, Finding::as_found)?;
    let findings = results.findings();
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

/// The class that `model` gives one image of each finding.
fn classify<'r>(
    results: &'r Results,
    model: &dyn Model,
    image: impl Fn(&'r Finding) -> &'r [u8],
) -> Result<Vec<usize>> {
    let (shape, classes) = (results.shape(), results.record.classes);
    if (model.input_shape(), model.classes()) != (shape, classes) {
        return Err(Error::invalid(format!(
            "the run's findings are {shape} images of {classes} classes, but this model takes {} images to {} classes",
            model.input_shape(),
            model.classes()
        )));
    }
    let mut answers = Vec::new();
    for findings in results.findings().chunks(shape.batch_len()) {
        answers.extend(
            run_model(model, &results.batch(findings, &image)?, false)?
                .logits()
                .iter()
                .map(predicted_class),
        );
    }
    Ok(answers)
}
