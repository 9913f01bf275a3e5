//! Telling a real difference from chance, when many are looked at.

use cagfuzz_core::{Rng, RngKey};
use rayon::prelude::*;
use statrs::distribution::{Binomial, DiscreteCDF};

/// How often chance alone may be called clear: one side of a 95% interval.
pub(super) const FALSE_ALARMS: f64 = 0.025;
const SHUFFLES: usize = 999;

/// The chance of losing at least this many of the pairs that differ, were neither side better (McNemar's exact test).
pub(super) fn chance_of_losing(lost: usize, gained: usize) -> f64 {
    Binomial::new(0.5, (lost + gained) as u64).map_or(1.0, |tosses| tosses.cdf(gained as u64))
}

/// What a statistic must exceed to be clear. `greatest` gives the greatest of all that are looked at, for one
/// random shuffle, so the share of false `alarms` holds for all of them together (Westfall and Young).
pub(super) fn bar(alarms: f64, greatest: impl Fn(&mut Rng) -> f64 + Sync) -> f64 {
    let key = RngKey::new(0).purpose("shuffles");
    let mut by_chance: Vec<_> =
        (0..SHUFFLES).into_par_iter().map(|at| greatest(&mut key.index(at).rng())).collect();
    by_chance.sort_by(|a, b| b.total_cmp(a));
    by_chance[((alarms * (SHUFFLES + 1) as f64) as usize).saturating_sub(1)]
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn mcnemars_test_is_the_tail_of_fair_tosses() {
        for (lost, gained, chance) in
            [(0, 0, 1.0), (5, 0, 1.0 / 32.0), (8, 2, 56.0 / 1024.0), (0, 3, 1.0)]
        {
            assert_abs_diff_eq!(chance_of_losing(lost, gained), chance, epsilon = 1e-12);
        }
    }
}
