use crate::{Judgement, Result, Trial, Trials, confidence, predicted_class};

/// Alone decides what a model's outputs mean: what a failure is, and how far away it lies.
///
/// The methods with defaults take the outputs for a classifier's logits. For another task, such as a
/// regression, [`judge`](Self::judge) is enough, with [`slope`](Self::slope) for a search by gradients.
pub trait Oracle: Send + Sync {
    /// The name that it is reported under.
    fn name(&self) -> &str;

    /// Whether a seed's class is its label in the data. If not, it is whatever the model says of it.
    fn uses_labels(&self) -> bool {
        true
    }

    /// One judgement a row. It is never shown a row with a NaN or infinity, which always fails.
    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>>;

    /// The class that a seed's mutants are held to, from its label in the data and its `outputs`.
    fn label(&self, given: Option<usize>, outputs: &[f32]) -> usize {
        given.filter(|_| self.uses_labels()).unwrap_or_else(|| predicted_class(outputs))
    }

    /// What the model has answered, as reports give it.
    fn read(&self, trial: Trial, outputs: &[f32]) -> Reading {
        let class = predicted_class(outputs);
        Reading::new(class, confidence(outputs, class), rival(outputs, trial.label, &[]))
    }

    /// A margin, and its gradient with respect to `outputs`.
    fn slope(&self, trial: Trial, outputs: &[f32], aim: Aim<'_>) -> (f32, Vec<f32>) {
        let label = trial.label;
        let shunned = if let Aim::Nearest { shunned } = aim { shunned } else { &[] };
        let rival = rival(outputs, label, shunned);
        let pull = |class: usize| match aim {
            Aim::Nearest { .. } => f32::from(class == rival),
            Aim::All if class == label => 0.0,
            Aim::All => (outputs[class] - outputs[rival]).exp(),
        };
        let total: f32 = (0..outputs.len()).map(pull).sum();
        let slopes =
            (0..outputs.len()).map(|class| f32::from(class == label) - pull(class) / total);
        (outputs[label] - outputs[rival], slopes.collect())
    }
}

impl<O: Oracle + ?Sized> Oracle for std::sync::Arc<O> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn uses_labels(&self) -> bool {
        (**self).uses_labels()
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        (**self).judge(trials)
    }

    fn label(&self, given: Option<usize>, outputs: &[f32]) -> usize {
        (**self).label(given, outputs)
    }

    fn read(&self, trial: Trial, outputs: &[f32]) -> Reading {
        (**self).read(trial, outputs)
    }

    fn slope(&self, trial: Trial, outputs: &[f32], aim: Aim<'_>) -> (f32, Vec<f32>) {
        (**self).slope(trial, outputs, aim)
    }
}

/// A model's answer for one image.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The class that it gives.
    pub class: usize,
    /// The probability that it gives that class.
    pub confidence: f32,
    /// The nearest way to fail, by number: for a classifier, the likeliest wrong class.
    pub rival: usize,
}

impl Reading {
    /// A reading with the given fields.
    pub fn new(class: usize, confidence: f32, rival: usize) -> Self {
        Self { class, confidence, rival }
    }
}

/// Which failure a search by gradients heads for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Aim<'a> {
    /// The nearest.
    Nearest {
        /// [Rivals](Reading::rival) to pass over, unless no other is left.
        shunned: &'a [usize],
    },
    /// All likely ones at once.
    All,
}

/// The class other than `label` with the largest logit, and not `shunned` unless all are.
fn rival(logits: &[f32], label: usize, shunned: &[usize]) -> usize {
    let worth = |&class: &usize| (!shunned.contains(&class), logits[class]);
    let others = (0..logits.len()).filter(|&class| class != label);
    others
        .reduce(|best, class| if worth(&class) > worth(&best) { class } else { best })
        .unwrap_or(label)
}
