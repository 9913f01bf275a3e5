//! Keeping to a time limit: near it, turns and shrinking take smaller batches.

use std::time::{Duration, Instant};

/// A batch is planned to take this share of the time left, so that a poor guess still ends in time.
const PLANNED_SHARE: f64 = 0.5;
/// Until a generator has been timed, a pick is taken to cost this many times its model and gate passes.
const FIRST_GUESS: f64 = 8.0;

#[derive(Default)]
pub(super) struct Pace {
    deadline: Option<Instant>,
    /// Seconds for one image in the gate, and for one pick of each generator.
    gate: f64,
    picks: Vec<f64>,
}

impl Pace {
    pub(super) fn time_gate(&mut self, took: Duration, images: usize) {
        self.gate = took.as_secs_f64() / images.max(1) as f64;
    }

    /// `picks` has the time of the model's passes for one pick of each generator, which makes `mutants`.
    pub(super) fn start(&mut self, left: Duration, picks: &[Duration], mutants: usize) {
        let guess =
            |model: &Duration| FIRST_GUESS * (model.as_secs_f64() + self.gate * mutants as f64);
        self.picks = picks.iter().map(guess).collect();
        self.deadline = Instant::now().checked_add(left);
    }

    /// The gate is added again, since the next turn may send it every mutant.
    pub(super) fn time_turn(&mut self, generator: usize, took: Duration, picks: usize) {
        if let Some(pick) = self.picks.get_mut(generator) {
            *pick = took.as_secs_f64() / picks as f64 + self.gate;
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// How many of a generator's mutants fit in the next batch, if `gated` images must pass the gate after it.
    pub(super) fn room(&self, generator: usize, gated: usize) -> usize {
        self.deadline.map_or(usize::MAX, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64();
            (PLANNED_SHARE * (left - self.gate * gated as f64) / self.picks[generator]) as usize
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_takes_half_of_what_the_gate_leaves() {
        let (mut pace, hours) = (Pace::default(), |count: u64| Duration::from_secs(3600 * count));
        assert_eq!(pace.room(0, 9), usize::MAX);
        pace.time_gate(hours(4), 4);
        pace.start(hours(101), &[hours(1)], 1);
        assert_eq!(pace.room(0, 0), 3);
        pace.time_turn(0, hours(40), 10);
        assert_eq!([0, 50, 200].map(|gated| pace.room(0, gated)), [10, 5, 0]);
        assert!(!pace.is_over());
        pace.start(Duration::ZERO, &[hours(1)], 1);
        assert!(pace.is_over());
    }
}
