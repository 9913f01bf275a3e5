use cagfuzz_core::{Dataset, Model, NO_ANSWER, Result, answer};
use serde::Serialize;

use crate::OnEvent;
use crate::passes::{check_fit, check_shape, for_each_batch, run_model};

/// How a model does on a data set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// Images read.
    pub images: usize,
    /// Those of them with a label.
    pub labelled: usize,
    /// Those that the model gave their label.
    pub correct: usize,
    /// Those for which it gave a NaN or infinity, which is never right.
    pub unanswered: usize,
    /// Images that could not be read.
    pub skipped: usize,
}

impl Accuracy {
    /// The share of labelled images that the model gets right, if there are any.
    pub fn ratio(self) -> Option<f64> {
        (self.labelled > 0).then(|| self.correct as f64 / self.labelled as f64)
    }
}

/// Runs `model` on all of `data`.
pub fn accuracy(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Accuracy> {
    check_fit(model, data)?;
    Ok(predict(model, data, &Vec::from_iter(0..data.len()), on_event)?.0)
}

/// The accuracy on the images at `indices`, and the index and answer of each that could be read.
pub(crate) fn predict(
    model: &dyn Model,
    data: &dyn Dataset,
    indices: &[usize],
    on_event: &mut OnEvent<'_>,
) -> Result<(Accuracy, Vec<(usize, usize)>)> {
    check_shape(model, data)?;
    let mut answers = Vec::new();
    for_each_batch(data, indices, data.shape().batch_len(), on_event, |loaded| {
        let outputs = run_model(model, loaded.images(), false)?;
        answers.extend(loaded.indices().iter().copied().zip(outputs.logits().iter().map(answer)));
        Ok(())
    })?;
    let count = |counts: &dyn Fn(Option<usize>, usize) -> bool| {
        answers.iter().filter(|&&(index, answer)| counts(data.label(index), answer)).count()
    };
    let accuracy = Accuracy {
        images: answers.len(),
        labelled: count(&|label, _| label.is_some()),
        correct: count(&|label, answer| label == Some(answer)),
        unanswered: count(&|_, answer| answer == NO_ANSWER),
        skipped: indices.len() - answers.len(),
    };
    Ok((accuracy, answers))
}
