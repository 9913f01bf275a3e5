//! Will this model, on this data, give true results?

mod remedies;

use std::collections::BTreeMap;

use cagfuzz_core::{Dataset, Error, Model, Result, RngKey};
use cagfuzz_torch::Network;
use serde::Serialize;

use crate::measure::predict;
use crate::{Accuracy, OnEvent};

/// Below this accuracy, the usual mistakes in preprocessing are tried.
const DOUBTFUL: f64 = 0.9;
/// A set-up is near chance if it gets less than this share of the way from chance to perfect.
const NEAR_CHANCE: f64 = 0.15;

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

    let mut classes = BTreeMap::new();
    for &(class, predicted) in &answers {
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
    let mut check = Check {
        accuracy,
        classes: classes.into_values().collect(),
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
    let Some(ratio) = accuracy.ratio() else {
        check.warnings.push("The images have no labels, so the preprocessing cannot be checked, and a failure is a change of prediction.".into());
        return Ok(check);
    };

    let chance = chance(&check.classes, &answers, network.classes());
    check.near_chance = ratio < chance + NEAR_CHANCE * (1.0 - chance);
    if check.near_chance {
        check.warnings.push(format!(
            "The model gets {:.1}% right, where chance would get {:.1}%.",
            100.0 * ratio,
            100.0 * chance
        ));
    }
    if ratio < DOUBTFUL || check.near_chance {
        let remedy = remedies::search(network, data, &shuffled)?;
        match &remedy {
            Some(remedy) => check.warnings.push(remedy.to_string()),
            None if check.near_chance => check.warnings.push(
                "None of the usual causes explains it: check that `--mean`, `--std` and `--classes` are as in training, and that the model was trained on images like these.".into(),
            ),
            None => {}
        }
        check.remedy = remedy.map(|remedy| remedy.flags);
    }
    Ok(check)
}

/// The accuracy of a guess that ignores the image but favours the classes that the model favours.
fn chance(classes: &[ClassCheck], answers: &[(usize, usize)], outputs: usize) -> f64 {
    let even = 1.0 / outputs as f64;
    if classes.len() < 2 {
        return even;
    }
    let images_of: BTreeMap<_, _> =
        classes.iter().map(|class| (class.class, class.images)).collect();
    let matches: usize = answers.iter().filter_map(|(_, predicted)| images_of.get(predicted)).sum();
    even.max(matches as f64 / (answers.len() as f64).powi(2))
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn always_naming_the_commonest_class_counts_as_chance() {
        let class = |class, images| ClassCheck { class, name: None, images, correct: 0 };
        let constant = [(0, 0), (0, 0), (0, 0), (1, 0)];
        assert_abs_diff_eq!(chance(&[class(0, 3), class(1, 1)], &constant, 10), 0.75);
        assert_abs_diff_eq!(chance(&[class(0, 3)], &constant[..3], 10), 0.1);
    }
}
