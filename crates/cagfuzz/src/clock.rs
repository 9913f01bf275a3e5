//! Where a campaign's time goes. Nothing that decides a result reads it.

use std::cell::Cell;
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Seconds from choosing seeds to the last round, summed over resumptions and shards.
///
/// Shrinking counts under the parts that it uses. What is left of `total` went on reading images and on bookkeeping.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TimeSpent {
    /// In all.
    pub total: f64,
    /// In generators, with any gradients that they take.
    pub generators: f64,
    /// In the model and the oracle.
    pub model: f64,
    /// In guides and watched criteria.
    pub guides: f64,
    /// In the gate.
    pub gate: f64,
    /// In writing checkpoints.
    pub checkpoints: f64,
    /// How much of all these was in passes of CAGFuzz's own networks: models, the AEG and the gate's extractor.
    pub in_networks: f64,
}

impl TimeSpent {
    pub(crate) fn add(&mut self, more: Self) {
        self.total += more.total;
        self.generators += more.generators;
        self.model += more.model;
        self.guides += more.guides;
        self.gate += more.gate;
        self.checkpoints += more.checkpoints;
        self.in_networks += more.in_networks;
    }
}

pub(crate) struct Clock {
    spent: Cell<TimeSpent>,
    /// When it was last read, and the thread's time in networks then.
    since: Cell<(Instant, f64)>,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { spent: Cell::default(), since: Cell::new((Instant::now(), network_seconds())) }
    }

    pub(crate) fn time<T>(
        &self,
        part: fn(&mut TimeSpent) -> &mut f64,
        work: impl FnOnce() -> T,
    ) -> T {
        let (started, result) = (Instant::now(), work());
        let mut spent = self.spent.get();
        *part(&mut spent) += started.elapsed().as_secs_f64();
        self.spent.set(spent);
        result
    }

    /// The time since the last reading.
    pub(crate) fn read(&self) -> TimeSpent {
        let (now, in_networks) = (Instant::now(), network_seconds());
        let (then, before) = self.since.replace((now, in_networks));
        let spent = self.spent.take();
        // A model that is no `Network`, such as a detector, keeps no time of its own.
        let in_networks = if in_networks - before > spent.model / 2.0 {
            in_networks - before
        } else {
            spent.model + spent.gate
        };
        TimeSpent { total: (now - then).as_secs_f64(), in_networks, ..spent }
    }
}

fn network_seconds() -> f64 {
    #[cfg(feature = "torch")]
    return cagfuzz_torch::backend::time_in_networks().as_secs_f64();
    #[cfg(not(feature = "torch"))]
    0.0
}
