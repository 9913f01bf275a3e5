//! Will this model, on this data, give true results?

mod class_order;
mod preprocessing;
mod remedies;

use std::collections::BTreeMap;

use cagfuzz_core::{Dataset, Error, Model, Result, RngKey};
use cagfuzz_torch::Network;
use serde::Serialize;

use crate::measure::{check_fit, predict};
use crate::{Accuracy, OnEvent};

/// Below this accuracy, the usual mistakes in preprocessing are tried.
const DOUBTFUL: f64 = 0.9;
/// A set-up is near chance if it gets less than this share of the way from chance to perfect.
const NEAR_CHANCE: f64 = 0.15;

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
    /// Whether it did hardly better than a guess that ignores the image.
    pub near_chance: bool,
    /// Command-line flags that make it do clearly better, if any of the usual ones do.
    pub remedy: Option<String>,
    /// What the user should know, a sentence each.
    pub warnings: Vec<String>,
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

/// Runs `network` on up to `images` random images of `data` and, if it does poorly, looks for the cause.
///
/// A label that the model has no output for is an error, which names the remedy if one is found.
pub fn check(
    network: &Network,
    data: &dyn Dataset,
    images: usize,
    on_event: &mut OnEvent<'_>,
) -> Result<Check> {
    let mut indices = RngKey::new(0).purpose("check").rng().permutation(data.len());
    indices.truncate(images);
    let shuffled = indices.clone();
    indices.sort_unstable();
    let (accuracy, answers) = predict(network, data, &indices, on_event)?;
    if accuracy.images == 0 {
        return Err(Error::invalid(format!("none of the {} images could be read", indices.len())));
    }
    let classes = by_class(data, &answers);
    let mut check = Check {
        accuracy,
        classes,
        near_chance: false,
        remedy: None,
        warnings: network.warnings().to_vec(),
    };
    if accuracy.skipped > 0 {
        check.warnings.push(format!(
            "{} of {} images could not be read and were skipped.",
            accuracy.skipped,
            indices.len()
        ));
    }

    let fit = check_fit(network, data);
    let mut remedy = None;
    match accuracy.ratio() {
        None => check.warnings.push(
            "The images have no labels, so the preprocessing cannot be checked, and a failure is a change of prediction.".into(),
        ),
        Some(_) if data.holds_findings() => check.warnings.push(format!(
            "These are a run's findings, so they say nothing of the preprocessing: {} of {} still fail.",
            accuracy.labelled - accuracy.correct,
            accuracy.labelled
        )),
        Some(ratio) => {
            check.near_chance = skill(&answers, network.classes()) < NEAR_CHANCE;
            let doubts = doubts(&check, data, network.classes());
            if ratio < DOUBTFUL || check.near_chance || !doubts.is_empty() || fit.is_err() {
                remedy = remedies::search(network, data, &shuffled, &answers, on_event)?;
            }
            check.warnings.extend(doubts);
        }
    }
    if let Err(misfit) = fit {
        return Err(
            remedy.map_or(misfit.clone(), |remedy| Error::invalid(format!("{misfit}. {remedy}")))
        );
    }
    match &remedy {
        Some(remedy) => check.warnings.push(remedy.to_string()),
        None if check.near_chance => check.warnings.push(
            "None of the usual causes explains it: check that `--mean`, `--std` and `--classes` are as in training, \
             and that the model was trained on images like these."
                .into(),
        ),
        None => {}
    }
    check.remedy = remedy.map(|remedy| remedy.flags);
    Ok(check)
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
fn doubts(check: &Check, data: &dyn Dataset, outputs: usize) -> Vec<String> {
    let mut doubts = Vec::new();
    let never_right =
        check.classes.iter().find(|class| class.images >= WELL_FILLED && class.correct == 0);
    if check.near_chance {
        let Accuracy { correct, labelled, .. } = check.accuracy;
        doubts.push(format!("The model gets {correct} of {labelled} images right, which is hardly better than chance, or worse."));
    } else if let Some(ClassCheck { class, images, .. }) = never_right {
        doubts.push(format!("The model gets none of the {images} images of class {class} right."));
    }
    let named = (0..outputs).take_while(|&class| data.class_name(class).is_some()).count();
    if (1..outputs).contains(&named) {
        doubts.push(format!(
            "The data names {named} classes, but the model has {outputs}. A missing one shifts the numbers of those after it; \
             `--classes` with all of the model's settles that."
        ));
    }
    doubts
}

/// How far pairs of label and prediction get from chance (0) to perfect (1).
///
/// Chance is a guess that ignores the image but favours the classes that the model favours.
fn skill(answers: &[(usize, usize)], outputs: usize) -> f64 {
    let mut images_of = BTreeMap::new();
    for (label, _) in answers {
        *images_of.entry(label).or_insert(0) += 1;
    }
    let images = answers.len() as f64;
    let matches: usize = answers.iter().filter_map(|(_, predicted)| images_of.get(predicted)).sum();
    // With one class in the data, favouring it is all that a right model can do.
    let favoured = if images_of.len() > 1 { matches as f64 / (images * images) } else { 0.0 };
    let chance = favoured.max(1.0 / outputs as f64);
    let accuracy =
        answers.iter().filter(|(label, predicted)| label == predicted).count() as f64 / images;
    (accuracy - chance) / (1.0 - chance)
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn always_naming_the_commonest_class_is_no_skill() {
        let constant = [(0, 0), (0, 0), (0, 0), (1, 0)];
        assert_abs_diff_eq!(skill(&constant, 10), 0.0);
        assert_abs_diff_eq!(skill(&constant[..3], 10), 1.0);
        assert_abs_diff_eq!(skill(&[(0, 0), (0, 0), (1, 1), (1, 0)], 2), 0.5);
    }
}
