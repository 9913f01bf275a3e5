//! The built-in answers to "is this a failure?".

use cagfuzz_core::{
    Error, Judgement, Model, NO_ANSWER, Oracle, Result, Trial, Trials, answer, margin,
    predicted_class,
};

use crate::passes::run_model;

/// The margin of an image for which a model gives a NaN or infinity. Any clear failure would do.
pub(crate) const NO_ANSWER_MARGIN: f32 = -1.0;

/// Calls it a failure when another class beats the seed's label.
///
/// A seed with no label takes the model's own prediction as its label.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LabelOracle {}

impl Oracle for LabelOracle {
    fn name(&self) -> &str {
        "label"
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        let judge = |(row, trial): (usize, &Trial)| {
            Judgement::new(trials.margin(row)).with_right(trials.predicted(row) == trial.label)
        };
        Ok(trials.rows().iter().enumerate().map(judge).collect())
    }
}

/// Calls it a failure when the model says another class of a mutant than of its seed, whatever the label.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PredictionOracle {}

impl Oracle for PredictionOracle {
    fn name(&self) -> &str {
        "prediction"
    }

    fn uses_labels(&self) -> bool {
        false
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        LabelOracle::default().judge(trials)
    }
}

/// Calls it a failure when the model under test and any of some others give different classes.
///
/// It needs no labels: one of the two must be wrong. Passes through the others are not queries.
pub struct DisagreementOracle<'a> {
    others: Vec<&'a dyn Model>,
}

impl<'a> DisagreementOracle<'a> {
    /// At least one other model, each with the inputs and classes of `model`.
    pub fn new(model: &dyn Model, others: Vec<&'a dyn Model>) -> Result<Self> {
        check_stand_ins(model, &others, "model to disagree with")?;
        Ok(Self { others })
    }
}

impl Oracle for DisagreementOracle<'_> {
    fn name(&self) -> &str {
        "disagreement"
    }

    fn uses_labels(&self) -> bool {
        false
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        let run = |other: &&dyn Model| run_model(*other, trials.images(), false);
        let others = self.others.iter().map(run).collect::<Result<Vec<_>>>()?;
        let judge = |(row, own): (usize, &[f32])| {
            let class = predicted_class(own);
            let theirs = || others.iter().map(|other| other.logits().row(row));
            let least = theirs().map(|logits| margin(logits, class)).fold(f32::INFINITY, f32::min);
            // A disagreement is only as firm as the tested model's own choice.
            let lead = margin(own, class);
            let answers = Vec::from_iter(theirs().map(answer));
            let answered = !answers.contains(&NO_ANSWER);
            Judgement::new(if answered { least.clamp(-lead, lead) } else { NO_ANSWER_MARGIN })
                .with_right(answers.iter().all(|&other| other == class))
                .with_others(answers)
        };
        Ok(trials.outputs().logits().iter().enumerate().map(judge).collect())
    }
}

/// Refuses `others` unless there are some, and each can stand in for `model`. `role` names one in the error.
pub(crate) fn check_stand_ins(model: &dyn Model, others: &[&dyn Model], role: &str) -> Result<()> {
    let facts = |model: &dyn Model| {
        format!("{} images to {} classes", model.input_shape(), model.classes())
    };
    match others.iter().find(|other| facts(**other) != facts(model)) {
        Some(other) => Err(Error::invalid(format!(
            "the model under test takes {}, but a {role} takes {}",
            facts(model),
            facts(*other)
        ))),
        None if others.is_empty() => Err(Error::invalid(format!("give at least one {role}"))),
        None => Ok(()),
    }
}
