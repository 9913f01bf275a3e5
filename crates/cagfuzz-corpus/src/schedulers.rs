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
        let newest = queue.iter().map(|candidate| candidate.joined).max().unwrap_or(0);
        // Counted back from the newest, so that no weight overflows in a long run.
        draw(queue, count, rng, |candidate| (-((newest - candidate.joined) as f64)).exp())
    }
}

/// DeepHunter's scheduler: a parent loses a fifth of its first weight with each visit, down to 0.3.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LeastVisited {}

impl Scheduler for LeastVisited {
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize> {
        draw(queue, count, rng, |candidate| (1.0 - candidate.visits as f64 / 5.0).max(0.3))
    }
}

/// Favours the parents nearest to failing, and repeats none in a round until all have had a turn.
///
/// Margins are measured against the queue's median, so the scale of a model's logits does not matter.
/// A seed that stays near failing and does not fail slowly loses its place.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LowMargin {}

/// The visits after which a seed's weight has halved.
const PATIENCE: f64 = 20.0;

impl Scheduler for LowMargin {
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize> {
        let margin = |candidate: &Candidate| f64::from(candidate.margin).max(0.0);
        let mut margins: Vec<_> = queue.iter().map(margin).collect();
        margins.sort_unstable_by(f64::total_cmp);
        let median = margins.get(margins.len() / 2).map_or(1.0, |median| median.max(1e-6));
        // Exponential waiting times, sorted, are weighted draws without replacement.
        let wait = |candidate: &Candidate| {
            let slowness = (0.5 + margin(candidate) / median)
                * (1.0 + candidate.seed_visits as f64 / PATIENCE);
            -(1.0 - rng.unit()).ln() * slowness
        };
        let mut order: Vec<_> = queue.iter().map(wait).zip(0..).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order.iter().map(|&(_, position)| position).cycle().take(count).collect()
    }
}

/// Independent draws, each in proportion to `weight`.
fn draw(
    queue: &[Candidate],
    count: usize,
    rng: &mut Rng,
    weight: impl Fn(&Candidate) -> f64,
) -> Vec<usize> {
    let Some(last) = queue.len().checked_sub(1) else {
        return Vec::new();
    };
    let mut total = 0.0;
    let add_weight = |candidate| {
        total += weight(candidate);
        total
    };
    let ends: Vec<f64> = queue.iter().map(add_weight).collect();
    let draw = |_| {
        let point = rng.unit() * total;
        ends.partition_point(|&end| end <= point).min(last)
    };
    (0..count).map(draw).collect()
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::RngKey;

    use super::*;

    /// How often each of `queue` is the first pick of a round.
    fn shares<const N: usize>(mut scheduler: impl Scheduler, queue: [Candidate; N]) -> Vec<f64> {
        let (mut shares, mut rng) = (vec![0.0; N], RngKey::new(0).rng());
        for _ in 0..40_000 {
            shares[scheduler.pick(&queue, 2, &mut rng)[0]] += 1.0 / 40_000.0;
        }
        shares
    }

    fn joined(round: usize) -> Candidate {
        Candidate::new(0, round, 1.0)
    }

    fn visited(margin: f32, visits: usize) -> Candidate {
        let mut candidate = Candidate::new(0, 0, margin);
        (candidate.visits, candidate.seed_visits) = (visits, visits);
        candidate
    }

    #[test]
    fn uniform_ignores_age() {
        let shares = shares(Uniform::default(), [0, 0, 7, 90].map(joined));
        assert_abs_diff_eq!(&shares[..], &[0.25; 4][..], epsilon = 0.01);
    }

    #[test]
    fn recency_is_a_softmax_even_after_many_rounds() {
        let shares = shares(Recency::default(), [5002, 0, 5000, 5001].map(joined));
        assert_abs_diff_eq!(&shares[..], &[0.6652, 0.0, 0.0900, 0.2447][..], epsilon = 0.01);
    }

    #[test]
    fn visits_lower_a_parents_weight_to_a_floor() {
        let shares =
            shares(LeastVisited::default(), [0, 3, 4, 99].map(|visits| visited(1.0, visits)));
        assert_abs_diff_eq!(&shares[..], &[0.5, 0.2, 0.15, 0.15][..], epsilon = 0.01);
    }

    #[test]
    fn low_margins_come_first_at_any_scale_until_patience_wears_off() {
        for scale in [0.01, 100.0] {
            let queue = [(0.0, 0), (0.0, 20), (1.0, 0), (2.5, 0)]
                .map(|(margin, visits)| visited(margin * scale, visits));
            // The weights are 2, 1, 2/3 and 1/3.
            let expected = [0.5, 0.25, 1.0 / 6.0, 1.0 / 12.0];
            assert_abs_diff_eq!(
                &shares(LowMargin::default(), queue)[..],
                &expected[..],
                epsilon = 0.01
            );
        }
    }
}
