//! The attack and defence metrics of DEEPSEC, as Dong et al. use them.

mod attack;
mod defence;
mod picture;

use serde::Serialize;

pub use attack::AttackMetrics;
pub(crate) use attack::{Examples, Meter};
pub use defence::DefenceMetrics;

/// A mean or a share, with its denominator.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mean {
    /// `None` if there was nothing to average.
    pub value: Option<f64>,
    /// How many inputs it was taken over.
    pub count: usize,
}

impl Mean {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, n), x| (sum + x, n + 1));
        Self::ratio(sum, count)
    }

    pub(crate) fn ratio(sum: f64, count: usize) -> Self {
        Self { value: (count > 0).then(|| sum / count as f64), count }
    }
}
