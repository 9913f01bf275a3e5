use serde::{Deserialize, Serialize};

use crate::{Result, Rng, State};

/// A seed or kept mutant that is waiting in the queue, as a scheduler sees it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its seed's position in the data set.
    pub seed: usize,
    /// The round in which it joined: 0 for a seed.
    pub joined: usize,
    /// How many mutants have been made from it.
    pub visits: usize,
    /// How many have been made from its seed and all that descend from that.
    pub seed_visits: usize,
    /// How far it is from failing, in logits.
    pub margin: f32,
}

impl Candidate {
    /// One that has not been visited.
    pub fn new(seed: usize, joined: usize, margin: f32) -> Self {
        Self { seed, joined, visits: 0, seed_visits: 0, margin }
    }
}

/// What became of one mutant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It neither failed nor gained anything.
    Dull,
    /// It would have been recorded, but did not pass the gate.
    Rejected,
    /// It joined the queue.
    Kept,
    /// It is a finding.
    Found,
}

/// Chooses the parents of each round.
pub trait Scheduler: Send {
    /// `count` positions in `queue`, which is never empty. A position may repeat.
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize>;

    /// Learns what came of the last picks, in their order.
    fn observe(&mut self, _outcomes: &[Outcome]) {}

    /// All that it has learnt, for a checkpoint. One that learns nothing need not implement this.
    fn save(&self) -> Result<State> {
        Ok(State::default())
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&mut self, _state: &State) -> Result<()> {
        Ok(())
    }
}

impl<S: Scheduler + ?Sized> Scheduler for Box<S> {
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize> {
        (**self).pick(queue, count, rng)
    }

    fn observe(&mut self, outcomes: &[Outcome]) {
        (**self).observe(outcomes);
    }

    fn save(&self) -> Result<State> {
        (**self).save()
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        (**self).restore(state)
    }
}
