//! Medians and 95% intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The 97.5th percentile of the standard normal distribution.
const Z: f64 = 1.959_963_984_540_054;

/// The mean of some repeats of a measurement.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Their mean.
    pub mean: f64,
    /// Half the width of Student's 95% interval for it. One repeat gives none.
    pub plus_or_minus: Option<f64>,
    /// Each repeat's value.
    pub values: Vec<f64>,
}

impl Estimate {
    pub(crate) fn of(values: Vec<f64>) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let t = StudentsT::new(0.0, 1.0, count - 1.0).ok().map(|t| t.inverse_cdf(0.975));
        (!values.is_empty()).then(|| Self {
            mean,
            plus_or_minus: t.map(|t| t * (variance / count).sqrt()),
            values,
        })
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

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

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
        let estimate = Estimate::of(vec![1.0, 2.0, 3.0]).unwrap();
        assert_abs_diff_eq!(
            estimate.plus_or_minus.unwrap(),
            4.302_653 / 3f64.sqrt(),
            epsilon = 1e-4
        );
        assert_eq!(Estimate::of(vec![7.0]).unwrap().plus_or_minus, None);
        assert_eq!(Estimate::of(Vec::new()), None);
    }

    #[test]
    fn a_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(
            [vec![9.0, 1.0, 2.0, 4.0], vec![9.0, 1.0, 2.0], vec![]].map(median),
            [Some(3.0), Some(2.0), None]
        );
    }
}
