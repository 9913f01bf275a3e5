//! A second classifier, which is asked after a search whether its findings still show their labels.

#[cfg(all(feature = "store", feature = "torch"))]
mod ensemble;
#[cfg(all(feature = "store", feature = "runtime"))]
mod head;
mod junk;
#[cfg(all(feature = "store", feature = "runtime"))]
mod making;

use std::sync::Arc;

use cagfuzz_core::{Detection, ImageBatch, Matrix, Model, Result, Sight, margin};
use serde::{Deserialize, Serialize};

use crate::Share;
use crate::detection::DetectionOracle;
use crate::passes::run_model;

/// The score of an image that shows nothing, or of a label that the witness does not know.
const NO: f32 = -1.0;

type Logits = dyn Fn(&ImageBatch) -> Result<Matrix> + Send + Sync;

/// A classifier that is independent of the model under test and of the gate, and never steers a search.
#[derive(Clone)]
pub struct Witness {
    testimony: Testimony,
    /// A logit for each class, and perhaps one more for "none of them".
    logits: Option<Arc<Logits>>,
    classes: usize,
    /// The lead that a label needs for a yes.
    least_lead: f32,
    /// If it is a detector, what judges its rows.
    oracle: Option<DetectionOracle>,
}

/// Who a witness is, as results state it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Testimony {
    /// Whether there is one.
    pub present: bool,
    /// What it is, or else why there is none.
    pub description: String,
    /// Its accuracy on images that it was not made from, if that was measured.
    pub accuracy: Option<Share>,
}

impl Witness {
    /// A stronger `model`, for the same images and classes.
    pub fn new(description: impl Into<String>, model: Arc<dyn Model>) -> Self {
        let (classes, oracle) = (model.classes(), DetectionOracle::new(model.as_ref()).ok());
        let logits = move |images: &ImageBatch| {
            Ok(run_model(model.as_ref(), images, false)?.logits().clone())
        };
        Self { oracle, ..Self::of(description.into(), classes, logits) }
    }

    /// One that confirms nothing, for a `reason` that results give.
    pub fn absent(reason: impl Into<String>) -> Self {
        Self {
            testimony: Testimony { present: false, description: reason.into(), accuracy: None },
            logits: None,
            classes: 0,
            least_lead: 0.0,
            oracle: None,
        }
    }

    fn of(
        description: String,
        classes: usize,
        logits: impl Fn(&ImageBatch) -> Result<Matrix> + Send + Sync + 'static,
    ) -> Self {
        Self {
            testimony: Testimony { present: true, description, accuracy: None },
            logits: Some(Arc::new(logits)),
            classes,
            least_lead: 0.0,
            oracle: None,
        }
    }

    /// Who it is.
    pub fn testimony(&self) -> &Testimony {
        &self.testimony
    }

    /// For each image, above 0 if it gives that image its label, and the higher the surer.
    ///
    /// A classifier names some class for anything, so a blank image or mere noise always gets a no.
    pub fn scores(&self, images: &ImageBatch, labels: &[usize]) -> Result<Vec<f32>> {
        self.scores_with(images, labels, &[])
    }

    /// The same. A detector goes by the objects in each image's `sights`, and says yes if it does not fail there itself.
    pub(crate) fn scores_with(
        &self,
        images: &ImageBatch,
        labels: &[usize],
        sights: &[&Sight],
    ) -> Result<Vec<f32>> {
        let is_asked = !images.is_empty() && self.oracle.is_none() == sights.is_empty();
        let Some(logits) = self.logits.as_ref().filter(|_| is_asked) else {
            return Ok(vec![NO; images.len()]);
        };
        if let Some(oracle) = &self.oracle {
            let score = |(row, own): (&[f32], &&Sight)| {
                if oracle.judge_one(&own.truth, Detection::in_row(row), true).right {
                    -NO
                } else {
                    NO
                }
            };
            return Ok(logits(images)?.iter().zip(sights).map(score).collect());
        }
        let score = |((image, logits), &label): ((&[u8], &[f32]), &usize)| {
            let is_known = label < self.classes && logits.iter().all(|logit| logit.is_finite());
            let lead = if is_known { margin(logits, label) - self.least_lead } else { NO };
            if junk::shows_nothing(images.shape(), image) { lead.min(NO) } else { lead }
        };
        Ok(images.iter().zip(logits(images)?.iter()).zip(labels).map(score).collect())
    }
}

/// Writes a sentence.
impl std::fmt::Display for Testimony {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.present, self.accuracy) {
            (false, _) => {
                write!(f, "There is no witness, so no finding is confirmed: {}.", self.description)
            }
            (true, Some(accuracy)) => {
                write!(f, "The witness is {}. Its own accuracy is {accuracy}.", self.description)
            }
            (true, None) => write!(f, "The witness is {}.", self.description),
        }
    }
}
