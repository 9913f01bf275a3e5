use std::time::Duration;

use cagfuzz_core::{Error, Result};

use crate::{Pick, Shard};

/// The usual queries in a round for each generator.
pub(crate) const ROUND_QUERIES: usize = 128;
/// The most mutants made from one pick.
const MAX_SCREENED: usize = 256;
const MAX_ROUND_QUERIES: usize = 1 << 14;

/// The plain settings of a search.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) seeds: usize,
    pub(crate) pick: Pick,
    pub(crate) queries: usize,
    pub(crate) round_queries: usize,
    pub(crate) time: Option<Duration>,
    pub(crate) random_seed: u64,
    pub(crate) shrink: bool,
    pub(crate) screen: Screen,
    pub(crate) shard: Shard,
}

/// Of the mutants `made` from a pick, how many are `run`.
#[derive(Clone, Copy)]
pub(crate) struct Screen {
    pub(crate) run: usize,
    pub(crate) made: usize,
}

impl Limits {
    pub(crate) fn check(&self) -> Result<()> {
        if self.seeds == 0 {
            return Err(Error::invalid("a campaign needs at least one seed"));
        }
        if !(1..=MAX_ROUND_QUERIES).contains(&self.round_queries) {
            return Err(Error::invalid(format!(
                "a round has 1 to {MAX_ROUND_QUERIES} queries for each generator, not {}",
                self.round_queries
            )));
        }
        let Screen { run, made } = self.screen;
        if run == 0 || run > made || made > MAX_SCREENED {
            return Err(Error::invalid(format!(
                "screening runs K of N mutants, where 1 <= K <= N <= {MAX_SCREENED}, not {run} of {made}"
            )));
        }
        Ok(())
    }
}
