//! Sharing a round's queries among the generators, by what each has yielded lately.

use serde::{Deserialize, Serialize};

/// A generator is credited at the start with one finding in this many queries.
const FIRST_GUESS: f64 = 128.0;
/// The part of a round that is shared out evenly, so that a slow starter gets its chance.
const EVEN_PART: f64 = 0.3;
/// What a round's results still weigh after the next.
const FADE: f64 = 0.9;

/// A generator's recent findings and the queries that they took.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Yield {
    findings: f64,
    queries: f64,
}

impl Yield {
    pub(super) fn add(&mut self, findings: usize, queries: usize) {
        self.findings = self.findings * FADE + findings as f64;
        self.queries = self.queries * FADE + queries as f64;
    }

    fn rate(self) -> f64 {
        (self.findings + 1.0) / (self.queries + FIRST_GUESS)
    }
}

/// Each generator's queries in the next round, which has `each` for every one, and `left` at most. Shares are rounded up.
pub(super) fn shares(yields: &[Yield], each: usize, left: usize) -> Vec<usize> {
    let round = left.min(each * yields.len()) as f64;
    let all_rates: f64 = yields.iter().map(|own| own.rate()).sum();
    let share = |own: &Yield| {
        EVEN_PART / yields.len() as f64 + (1.0 - EVEN_PART) * (own.rate() / all_rates)
    };
    yields.iter().map(|own| (round * share(own)).ceil() as usize).collect()
}
