//! Medians, 95% intervals, and how far answers are from chance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The 97.5th percentile of the standard normal distribution.
const Z: f64 = 1.959_963_984_540_054;

/// A model is near chance if its [`skill`] is below this.
pub(crate) const NEAR_CHANCE: f64 = 0.15;

/// The mean of some repeats of a measurement.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Their mean.
    pub mean: f64,
    /// Student's 95% interval for it, cut to what the measure can be. One repeat gives none.
    pub interval: Option<[f64; 2]>,
    /// Each repeat's value.
    pub values: Vec<f64>,
}

impl Estimate {
    pub(crate) fn of(values: Vec<f64>, [least, most]: [f64; 2]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let t = StudentsT::new(0.0, 1.0, count - 1.0).ok().map(|t| t.inverse_cdf(0.975));
        (!values.is_empty()).then(|| Self {
            mean,
            interval: t.map(|t| {
                [-t, t].map(|t| (mean + t * (variance / count).sqrt()).max(least).min(most))
            }),
            values,
        })
    }
}

/// How many of some images are right.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Share {
    /// All of them.
    pub images: usize,
    /// Those that are right.
    pub correct: usize,
    /// The one over the other; 0 if there are none.
    pub accuracy: f64,
    /// Wilson's 95% interval for it.
    pub interval: [f64; 2],
}

impl Share {
    #[cfg(feature = "store")]
    pub(crate) fn of(correct: usize, images: usize) -> Self {
        Self {
            images,
            correct,
            accuracy: correct as f64 / images.max(1) as f64,
            interval: wilson_interval(correct, images),
        }
    }
}

/// Writes `80.0% (100 of 125)`.
impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.1}% ({} of {})", 100.0 * self.accuracy, self.correct, self.images)
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Wilson's score interval for a share.
pub(crate) fn wilson_interval(hits: usize, trials: usize) -> [f64; 2] {
    if trials == 0 {
        return [0.0, 1.0];
    }
    let (hits, trials) = (hits as f64, trials as f64);
    let reach = Z * (hits * (trials - hits) / trials + Z * Z / 4.0).sqrt();
    [-reach, reach].map(|side| ((hits + Z * Z / 2.0 + side) / (trials + Z * Z)).clamp(0.0, 1.0))
}

/// How far pairs of label and prediction get from chance (0) to perfect (1).
///
/// Chance is a guess that ignores the image but favours the classes that the model favours.
pub(crate) fn skill(answers: &[(usize, usize)], outputs: usize) -> f64 {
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

    #[test]
    fn wilson_matches_newcombes_examples() {
        // Statistics in Medicine 17 (1998), table II, method 3.
        for (hits, trials, expected) in
            [(81, 263, [0.2553, 0.3662]), (0, 20, [0.0, 0.1611]), (1, 29, [0.0061, 0.1718])]
        {
            assert_abs_diff_eq!(&wilson_interval(hits, trials)[..], &expected[..], epsilon = 1e-4);
        }
    }

    #[test]
    fn three_repeats_use_students_t_with_two_degrees_of_freedom() {
        let interval = |range| Estimate::of(vec![1.0, 2.0, 3.0], range).unwrap().interval.unwrap();
        let reach = 4.302_653 / 3f64.sqrt();
        assert_abs_diff_eq!(
            &interval([-9.0, 9.0])[..],
            &[2.0 - reach, 2.0 + reach][..],
            epsilon = 1e-4
        );
        assert_abs_diff_eq!(&interval([0.0, 4.0])[..], &[0.0, 4.0][..]);
        assert_eq!(Estimate::of(vec![7.0], [0.0, 9.0]).unwrap().interval, None);
        assert_eq!(Estimate::of(Vec::new(), [0.0, 9.0]), None);
    }

    #[test]
    fn a_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(
            [vec![9.0, 1.0, 2.0, 4.0], vec![9.0, 1.0, 2.0], vec![]].map(median),
            [Some(3.0), Some(2.0), None]
        );
    }
}
