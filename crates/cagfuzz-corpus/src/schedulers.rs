use cagfuzz_core::{Candidate, Rng, Scheduler};

/// Gives every queued parent the same chance, and repeats none in a round until all have had a turn.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Uniform {}

impl Scheduler for Uniform {
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize> {
        rng.permutation(queue.len()).into_iter().cycle().take(count).collect()
    }
}

/// CAGFuzz's published scheduler: a softmax over the round of joining, so the newest is likeliest.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Recency {}

impl Scheduler for Recency {
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize> {
        let Some(newest) = queue.iter().map(|candidate| candidate.joined).max() else {
            return Vec::new();
        };
        let mut total = 0.0;
        let add_weight = |candidate: &Candidate| {
            // Counted back from the newest, so that no weight overflows in a long run.
            total += (-((newest - candidate.joined) as f64)).exp();
            total
        };
        let ends: Vec<f64> = queue.iter().map(add_weight).collect();
        let draw = |_| {
            let point = rng.unit() * total;
            ends.partition_point(|&end| end <= point).min(queue.len() - 1)
        };
        (0..count).map(draw).collect()
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::RngKey;

    use super::*;

    fn shares(mut scheduler: impl Scheduler, rounds_joined: &[usize]) -> Vec<f64> {
        let queue: Vec<_> =
            rounds_joined.iter().map(|&round| Candidate::new(0, round, 1.0)).collect();
        let mut shares = vec![0.0; queue.len()];
        let mut rng = RngKey::new(0).rng();
        for pick in (0..20_000).flat_map(|_| scheduler.pick(&queue, 2, &mut rng)) {
            shares[pick] += 1.0 / 40_000.0;
        }
        shares
    }

    #[test]
    fn uniform_ignores_age() {
        assert_abs_diff_eq!(
            &shares(Uniform::default(), &[0, 0, 7, 90])[..],
            &[0.25; 4][..],
            epsilon = 0.01
        );
    }

    #[test]
    fn recency_is_a_softmax_even_after_many_rounds() {
        let shares = shares(Recency::default(), &[5002, 0, 5000, 5001]);
        assert_abs_diff_eq!(&shares[..], &[0.6652, 0.0, 0.0900, 0.2447][..], epsilon = 0.01);
    }
}
