use std::fmt;

use serde::{Deserialize, Serialize};

/// How much of a network has been exercised: cells out of a total, a count, or a score.
///
/// It says little about robustness. It is serialised as `covered` and `total`, which may be null.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    covered: Amount,
    total: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Count(usize),
    Score(f64),
}

impl Coverage {
    /// `covered` cells out of `total`.
    pub fn cells(covered: usize, total: usize) -> Self {
        Self { covered: Amount::Count(covered), total: Some(total) }
    }

    /// A count that has no total, such as of distinct patterns.
    pub fn count(count: usize) -> Self {
        Self { covered: Amount::Count(count), total: None }
    }

    /// A score that has no upper bound.
    pub fn score(score: f64) -> Self {
        Self { covered: Amount::Score(score), total: None }
    }

    /// The covered cells, the count or the score.
    pub fn value(self) -> f64 {
        match self.covered {
            Amount::Count(count) => count as f64,
            Amount::Score(score) => score,
        }
    }

    /// All cells, if there is a fixed set of them.
    pub fn total(self) -> Option<usize> {
        self.total
    }

    /// The share of cells covered, from 0 to 1, if there is a fixed set of them.
    pub fn ratio(self) -> Option<f64> {
        self.total.map(|total| self.value() / total.max(1) as f64)
    }
}

/// Writes `193 of 236`, a bare count, or a score to six significant digits.
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match (self.covered, self.total) {
            (Amount::Count(covered), Some(total)) => format!("{covered} of {total}"),
            (Amount::Count(count), None) => count.to_string(),
            (Amount::Score(score), _) => {
                format!("{score:.5e}").parse().unwrap_or(score).to_string()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_reads_as_it_should() {
        assert_eq!(Coverage::cells(193, 236).to_string(), "193 of 236");
        assert_eq!(Coverage::count(12).to_string(), "12");
        assert_eq!(Coverage::score(0.001_234_567_89).to_string(), "0.00123457");
    }
}
