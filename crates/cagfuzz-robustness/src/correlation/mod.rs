//! How measurements of many models go together.

mod statistics;

use std::collections::BTreeMap;

use cagfuzz_core::{Error, Result, RngKey};
use rayon::prelude::*;
use serde::Serialize;

use statistics::Statistics;

/// With fewer families than this, resampling them says nothing about the spread.
const LEAST_FAMILIES: usize = 5;

/// One coefficient of correlation.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Coefficient {
    /// From -1 to 1.
    pub value: f64,
    /// Its own two-sided p-value, which takes the rows to be independent.
    pub p: f64,
    /// A 95% percentile bootstrap interval, if the rows make at least 5 families and at least
    /// half of the resamples have a coefficient.
    pub interval: Option<[f64; 2]>,
}

/// How two columns go together. With fewer than 3 rows, or a constant column, no coefficient is defined.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Correlation {
    /// The rows that have both values.
    pub rows: usize,
    /// Kendall's tau-b.
    pub kendall: Option<Coefficient>,
    /// Spearman's rho.
    pub spearman: Option<Coefficient>,
    /// Pearson's r.
    pub pearson: Option<Coefficient>,
}

/// Correlates columns, with bootstrap intervals.
///
/// ```
/// use cagfuzz_core::RngKey;
/// use cagfuzz_robustness::Correlator;
///
/// let correlator = Correlator::new(RngKey::new(0));
/// let found = correlator.correlate(&[1.0, 2.0, 3.0], &[9.0, 4.0, 1.0])?;
/// assert_eq!(found.kendall.map(|tau| tau.value), Some(-1.0));
/// assert_eq!(correlator.correlate(&[1.0, 2.0, 3.0], &[5.0; 3])?.kendall, None);
/// # Ok::<(), cagfuzz_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Correlator {
    key: RngKey,
    resamples: usize,
    families: Option<Vec<usize>>,
}

impl Correlator {
    /// Draws 1,000 resamples of single rows from `key`.
    pub fn new(key: RngKey) -> Self {
        Self { key, resamples: 1000, families: None }
    }

    /// Sets the number of resamples. With 0 there are no intervals.
    #[must_use]
    pub fn resamples(self, resamples: usize) -> Self {
        Self { resamples, ..self }
    }

    /// Names each row's family, such as the model that it was retrained from. A family is resampled whole.
    #[must_use]
    pub fn families<T: Ord>(self, names: impl IntoIterator<Item = T>) -> Self {
        let mut numbers = BTreeMap::new();
        let number = |name| {
            let next = numbers.len();
            *numbers.entry(name).or_insert(next)
        };
        Self { families: Some(names.into_iter().map(number).collect()), ..self }
    }

    /// Correlates two columns of one length. A NaN is a missing value, and its row is left out.
    pub fn correlate(&self, xs: &[f64], ys: &[f64]) -> Result<Correlation> {
        let named = self.families.as_ref().map_or(xs.len(), Vec::len);
        if ys.len() != xs.len() || named != xs.len() {
            return Err(Error::invalid(format!(
                "columns of {} and {} values cannot be correlated over {named} rows",
                xs.len(),
                ys.len()
            )));
        }
        if xs.iter().chain(ys).any(|value| value.is_infinite()) {
            return Err(Error::invalid(
                "a column holds an infinity; give its logarithm, or leave it out",
            ));
        }
        let rows: Vec<usize> =
            (0..xs.len()).filter(|&row| !xs[row].is_nan() && !ys[row].is_nan()).collect();
        let measure = |rows: &[usize]| {
            let [xs, ys] = [xs, ys].map(|all| rows.iter().map(|&row| all[row]).collect::<Vec<_>>());
            Statistics::of(&xs, &ys)
        };
        let [kendall, spearman, pearson] = measure(&rows).map_or([None; 3], |whole| {
            let (p_values, intervals) = (whole.p_values(), self.intervals(&rows, measure));
            [0, 1, 2].map(|kind| {
                Some(Coefficient {
                    value: whole.values[kind],
                    p: p_values[kind],
                    interval: intervals[kind],
                })
            })
        });
        Ok(Correlation { rows: rows.len(), kendall, spearman, pearson })
    }

    fn intervals(
        &self,
        rows: &[usize],
        measure: impl Fn(&[usize]) -> Option<Statistics> + Sync,
    ) -> [Option<[f64; 2]>; 3] {
        let family = |row: usize| self.families.as_ref().map_or(row, |families| families[row]);
        let mut rows = rows.to_vec();
        rows.sort_by_key(|&row| family(row));
        let families: Vec<&[usize]> = rows.chunk_by(|&a, &b| family(a) == family(b)).collect();
        if families.len() < LEAST_FAMILIES {
            return [None; 3];
        }
        let resample = |number| {
            let mut rng = self.key.index(number).rng();
            let drawn: Vec<_> =
                families.iter().map(|_| families[rng.below(families.len())]).collect();
            Some(measure(&drawn.concat())?.values)
        };
        let defined: Vec<[f64; 3]> =
            (0..self.resamples).into_par_iter().filter_map(resample).collect();
        if defined.is_empty() || 2 * defined.len() < self.resamples {
            return [None; 3];
        }
        [0, 1, 2].map(|kind| {
            let mut values: Vec<f64> = defined.iter().map(|values| values[kind]).collect();
            values.sort_unstable_by(f64::total_cmp);
            let tail = values.len() / 40;
            Some([values[tail], values[values.len() - 1 - tail]])
        })
    }
}

/// Holm's correction of p-values for their number, valid however the tests depend on each other.
/// A `None` is a test that was not made.
pub fn holm(p_values: &[Option<f64>]) -> Vec<Option<f64>> {
    let mut made: Vec<(usize, f64)> =
        p_values.iter().enumerate().filter_map(|(test, p)| Some((test, (*p)?))).collect();
    made.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (mut adjusted, mut highest) = (vec![None; p_values.len()], 0f64);
    for (rank, &(test, p)) in made.iter().enumerate() {
        highest = highest.max((made.len() - rank) as f64 * p);
        adjusted[test] = Some(highest.min(1.0));
    }
    adjusted
}
