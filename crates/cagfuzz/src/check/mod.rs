//! Will this model, on this data, give true results?

mod change;
mod class_order;
pub(crate) mod preprocessing;
mod remedies;

use std::collections::{BTreeMap, HashMap, HashSet};

use cagfuzz_core::{Advice, Dataset, Error, Model, NO_ANSWER, Result, RngKey, Sample, advice};
use serde::Serialize;

use crate::accuracy::predict;
use crate::passes::check_fit;
use crate::sampling::sample_indices;
use crate::statistics::{NEAR_CHANCE, skill};
use crate::{Accuracy, OnEvent};
pub(crate) use class_order::Numbering;
pub use remedies::Remedy;
#[cfg(all(feature = "store", feature = "runtime"))]
pub(crate) use {change::Change, change::setting, remedies::CERTAINTY};

/// Below this accuracy, the usual mistakes in preprocessing are tried.
const DOUBTFUL: f64 = 0.9;
/// The verdict rests on this many images however many are run, so that every job comes to the same.
pub(crate) const JUDGED_IMAGES: usize = 500;
pub(crate) const NO_LABELS: &str = "The images have no labels, so the preprocessing cannot be checked, and a failure is a change of prediction.";

/// With this many images, a class that is never right is worth a warning.
const WELL_FILLED: usize = 10;

/// The verdict on a set-up.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// How the model did.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// The classes met in the data, in the model's order.
    pub classes: Vec<ClassCheck>,
    /// The images that it gets wrong, in the data's order.
    pub wrong: Vec<Wrong>,
    /// Whether it did hardly better than a guess that ignores the image.
    pub near_chance: bool,
    /// What makes it do clearly better, if any of the usual settings does.
    #[serde(skip)]
    pub remedy: Option<Remedy>,
    /// What the user should know, a sentence each.
    pub warnings: Vec<String>,
}

impl Check {
    /// Whether the set-up will give true results, as far as the usual mistakes go.
    pub fn passed(&self) -> bool {
        !self.near_chance && self.remedy.is_none()
    }

    /// What to do about a set-up that has not passed.
    pub fn advice(&self) -> Option<Advice> {
        let unexplained = || {
            advice!(
                "none of the usual causes explains it: check that {}, {} and {} are as in training, and that the model was trained on images like these",
                mean,
                std,
                classes
            )
        };
        self.remedy
            .as_ref()
            .map(|remedy| remedy.advice.clone())
            .or(self.near_chance.then(unexplained))
    }
}

/// An image that the model gets wrong.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Wrong {
    /// Which it is.
    #[serde(flatten)]
    pub sample: Sample,
    /// Its class.
    pub label: usize,
    /// The model's answer, unless that is a NaN or infinity.
    pub predicted: Option<usize>,
}

/// How the model did on one class.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ClassCheck {
    /// Its number among the model's outputs.
    pub class: usize,
    /// Its name in the data, if it has one.
    pub name: Option<String>,
    /// Its images.
    pub images: usize,
    /// Those that the model gets right.
    pub correct: usize,
}

/// Runs `model` on up to `images` random images of `data` and, if it does poorly, looks for the cause.
///
/// A label that the model has no output for is an error, which names the remedy if one is found.
pub fn check(
    model: &dyn Model,
    data: &dyn Dataset,
    images: usize,
    on_event: &mut OnEvent<'_>,
) -> Result<Check> {
    check_numbered(model, data, images, &Numbering::default(), on_event)
}

pub(crate) fn check_numbered(
    model: &dyn Model,
    data: &dyn Dataset,
    images: usize,
    numbering: &Numbering,
    on_event: &mut OnEvent<'_>,
) -> Result<Check> {
    let [mut indices, judged] = [images, images.min(JUDGED_IMAGES)]
        .map(|count| sample_indices(data, count, RngKey::new(0).purpose("check")));
    indices.sort_unstable();
    let (accuracy, by_index) = predict(model, data, &indices, on_event)?;
    let with_label = |&(index, answer): &(usize, usize)| Some((data.label(index)?, answer));
    let answers = Vec::from_iter(by_index.iter().filter_map(with_label));
    let in_sample = HashSet::<_>::from_iter(&judged);
    let sample = by_index.iter().filter(|(index, _)| in_sample.contains(index));
    let sample = Vec::from_iter(sample.filter_map(with_label));
    if accuracy.images == 0 {
        return Err(Error::invalid(format!("none of the {} images could be read", indices.len())));
    }
    let classes = by_class(data, &answers);
    let wrong = by_index.iter().filter_map(|&(index, answer)| {
        let label = data.label(index).filter(|&label| label != answer)?;
        Some(Wrong {
            sample: data.sample(index),
            label,
            predicted: (answer != NO_ANSWER).then_some(answer),
        })
    });
    let mut check = Check {
        accuracy,
        classes,
        wrong: wrong.collect(),
        near_chance: false,
        remedy: None,
        warnings: model.warnings().to_vec(),
    };
    if accuracy.skipped > 0 {
        check.warnings.push(format!(
            "{} of {} images could not be read and were skipped.",
            accuracy.skipped,
            indices.len()
        ));
    }

    if let Some((index, _)) = by_index.iter().find(|(_, answer)| *answer == NO_ANSWER) {
        let found = format!(
            "The model gives a NaN or infinity for {} of {} images, such as {}",
            accuracy.unanswered,
            accuracy.images,
            data.sample(*index).source
        );
        if accuracy.unanswered == accuracy.images {
            return Err(Error::invalid(found + "; check its weights and normalisation"));
        }
        check.warnings.push(found + ". They count as wrong.");
    }

    let fit = check_fit(model, data);
    match accuracy.ratio() {
        None => check.warnings.push(NO_LABELS.into()),
        Some(_) if data.holds_findings() => check.warnings.push(format!(
            "These are a run's findings, so they say nothing of the preprocessing: {} of {} still fail.",
            accuracy.labelled - accuracy.correct,
            accuracy.labelled
        )),
        Some(_) => {
            check.near_chance = skill(&sample, model.classes()) < NEAR_CHANCE;
            let doubts = doubts(&check, &by_class(data, &sample), data, model.classes());
            let right = sample.iter().filter(|(label, answer)| label == answer).count();
            if (right as f64) < DOUBTFUL * sample.len() as f64 || !doubts.is_empty() || fit.is_err() {
                // The verdict is settled if it is near chance, so all answers may help to name the cause.
                let answers = if check.near_chance { &answers } else { &sample };
                let orders = class_order::candidates(data, model.classes(), answers);
                let known = HashMap::<_, _>::from_iter(by_index.iter().copied());
                let judged = Vec::from_iter(judged.iter().filter_map(|index| Some((*index, *known.get(index)?))));
                check.remedy = remedies::search(model, data, &judged, (&orders, numbering), on_event)?;
            }
            check.warnings.extend(doubts);
        }
    }
    match (fit, &check.remedy) {
        (Ok(()), _) => Ok(check),
        (Err(misfit), Some(remedy)) => Err(misfit.root().clone().advise(remedy.advice.clone())),
        (Err(misfit), None) => Err(misfit),
    }
}

fn by_class(data: &dyn Dataset, answers: &[(usize, usize)]) -> Vec<ClassCheck> {
    let mut classes = BTreeMap::new();
    for &(class, predicted) in answers {
        let name = || data.class_name(class).map(str::to_owned);
        let entry = classes.entry(class).or_insert_with(|| ClassCheck {
            class,
            name: name(),
            images: 0,
            correct: 0,
        });
        entry.images += 1;
        entry.correct += usize::from(predicted == class);
    }
    classes.into_values().collect()
}

/// Signs that the labels do not mean what the model's outputs mean.
fn doubts(check: &Check, sample: &[ClassCheck], data: &dyn Dataset, outputs: usize) -> Vec<String> {
    let mut doubts = Vec::new();
    let never_right = sample.iter().find(|class| class.images >= WELL_FILLED && class.correct == 0);
    if check.near_chance {
        let Accuracy { correct, labelled, .. } = check.accuracy;
        doubts.push(format!("The model gets {correct} of {labelled} images right, which is hardly better than chance, or worse."));
    } else if let Some(ClassCheck { class, images, .. }) = never_right {
        doubts.push(format!(
            "The model gets none of {images} sampled images of class {class} right."
        ));
    }
    let named = (0..outputs).take_while(|&class| data.class_name(class).is_some()).count();
    if (1..outputs).contains(&named) {
        doubts.push(format!(
            "The data names {named} classes, but the model has {outputs}. A missing one shifts the numbers of those after it; \
             listing all of the model's classes settles that."
        ));
    }
    doubts
}
