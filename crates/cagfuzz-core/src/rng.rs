use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};

use crate::Fingerprint;

/// Names a stream of random numbers.
///
/// Nothing in CAGFuzz shares a generator. Each use derives a key of its own, such as
/// `RngKey::new(seed).purpose("mutate").index(image).index(visit)`, so results depend on neither
/// the order of work nor the number of threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RngKey(Fingerprint);

impl RngKey {
    /// The root key of a run.
    pub fn new(seed: u64) -> Self {
        Self(Fingerprint::of(seed.to_le_bytes()))
    }

    /// The key for one named use.
    #[must_use]
    pub fn purpose(self, name: &str) -> Self {
        Self(self.0.and("purpose").and(name))
    }

    /// The key for one of many numbered uses.
    #[must_use]
    pub fn index(self, index: usize) -> Self {
        Self(self.0.and((index as u64).to_le_bytes()))
    }

    /// The start of this key's stream.
    pub fn rng(self) -> Rng {
        Rng(ChaCha8Rng::from_seed(self.0.0))
    }
}

/// A ChaCha stream. The distributions are defined here so that no upgrade changes a stored run.
#[derive(Debug, Clone)]
pub struct Rng(ChaCha8Rng);

impl Rng {
    /// Uniform on `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform between `low` and `high`.
    pub fn uniform(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.unit() as f32
    }

    /// Normal, with mean 0 and standard deviation 1.
    pub fn normal(&mut self) -> f32 {
        let radius = (-2.0 * (1.0 - self.unit()).ln()).sqrt() as f32;
        radius * self.uniform(0.0, std::f32::consts::TAU).cos()
    }

    /// Uniform on `0..bound`; 0 if `bound` is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Fills `bytes` with uniform ones, far faster than a draw for each.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }

    /// The numbers `0..count` in a uniformly random order.
    pub fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        for last in (1..count).rev() {
            order.swap(last, self.below(last + 1));
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn equal_keys_repeat_and_different_keys_do_not() {
        let root = RngKey::new(7);
        let first = |key: RngKey| key.rng().below(usize::MAX);
        assert_eq!(first(root.index(1)), first(RngKey::new(7).index(1)));
        let mut draws = [
            root,
            RngKey::new(8),
            root.purpose("a"),
            root.purpose("b"),
            root.index(1).index(2),
            root.index(2).index(1),
        ]
        .map(first);
        draws.sort_unstable();
        assert!(draws.windows(2).all(|pair| pair[0] != pair[1]));
    }

    #[test]
    fn normal_draws_have_the_moments_of_a_gaussian() {
        let mut rng = RngKey::new(0).rng();
        let draws: Vec<f64> = (0..100_000).map(|_| f64::from(rng.normal())).collect();
        let moment = |power| draws.iter().map(|x| x.powi(power)).sum::<f64>() / 1e5;
        assert_abs_diff_eq!(moment(1), 0.0, epsilon = 0.015);
        assert_abs_diff_eq!(moment(2), 1.0, epsilon = 0.02);
        assert_abs_diff_eq!(moment(4), 3.0, epsilon = 0.15);
    }

    #[test]
    fn every_permutation_is_equally_likely() {
        let mut rng = RngKey::new(0).rng();
        let mut counts = BTreeMap::new();
        for _ in 0..12_000 {
            *counts.entry(rng.permutation(3)).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| (1850..2150).contains(count)));
    }
}
