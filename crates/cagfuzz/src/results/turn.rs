//! What the engine reports of one generator's turn.

use cagfuzz_core::Outcome;

use super::finding::Finding;

/// One generator's part of a round.
pub(crate) struct Turn {
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) shrinking: Shrinking,
}

/// One mutant that was run.
pub(crate) struct Attempt {
    pub(crate) seed: usize,
    /// Whether any pixel differs from the seed's.
    pub(crate) changed: bool,
    pub(crate) fails: bool,
    pub(crate) passed_gate: bool,
    pub(crate) outcome: Outcome,
}

/// What shrinking one turn's findings took.
#[derive(Default)]
pub(crate) struct Shrinking {
    pub(crate) queries: usize,
    /// Whether the time limit ended it.
    pub(crate) cut_short: bool,
}

/// Passes of one image through the model under test, and through surrogates.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Spent {
    pub(crate) queries: usize,
    pub(crate) surrogate_passes: usize,
}

impl Spent {
    pub(crate) fn times(self, count: usize) -> Self {
        Self {
            queries: self.queries.saturating_mul(count),
            surrogate_passes: self.surrogate_passes.saturating_mul(count),
        }
    }

    pub(crate) fn less(self, other: Self) -> Self {
        Self {
            queries: self.queries - other.queries,
            surrogate_passes: self.surrogate_passes - other.surrogate_passes,
        }
    }

    /// How many times `cost` fits in it.
    pub(crate) fn buys(self, cost: Self) -> usize {
        let fits = |left: usize, cost| left.checked_div(cost).unwrap_or(usize::MAX);
        fits(self.queries, cost.queries).min(fits(self.surrogate_passes, cost.surrogate_passes))
    }
}
