//! Setting a search up, part by part. The `engine` runs it.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use cagfuzz_core::{Dataset, Feedback, Generator, Model, Oracle, Result, Scheduler};
use cagfuzz_corpus::LowMargin;
use cagfuzz_features::Gate;

use crate::engine::{Limits, Parts, ROUND_QUERIES, Screen, Search};
use crate::{LabelOracle, OnEvent, Pick, Results, Shard, Witness};

/// A search for a model's failures, set up part by part and then [run](Self::run).
///
/// Generators take turns from queues of their own, and those that find more get more queries. A seed
/// retires from a generator's queue at its first finding there. On one build and device, the same settings give the same
/// results for any number of threads.
#[must_use]
pub struct Campaign<'a> {
    pub(crate) parts: Parts<'a>,
    pub(crate) limits: Limits,
    pub(crate) stop: Option<&'a AtomicBool>,
    pub(crate) witness: Option<Witness>,
}

impl<'a> Campaign<'a> {
    /// How many seeds a campaign takes unless [told otherwise](Self::seeds).
    pub const DEFAULT_SEEDS: usize = 1000;
    /// How many queries a campaign spends unless [told otherwise](Self::queries).
    pub const DEFAULT_QUERIES: usize = 20_000;
    /// How many queries a round has for each generator unless [told otherwise](Self::round_queries).
    pub const DEFAULT_ROUND_QUERIES: usize = ROUND_QUERIES;

    /// A campaign with no generator or guide yet, the [`LowMargin`] scheduler and the [`LabelOracle`].
    pub fn new(model: &'a dyn Model, data: &'a dyn Dataset, gate: Gate) -> Self {
        let parts = Parts {
            model,
            data,
            gate,
            generators: Vec::new(),
            feedbacks: Default::default(),
            scheduler: Box::new(LowMargin::default()),
            oracle: Box::new(LabelOracle::default()),
        };
        let limits = Limits {
            seeds: Self::DEFAULT_SEEDS,
            pick: Pick::Stratified,
            queries: Self::DEFAULT_QUERIES,
            round_queries: Self::DEFAULT_ROUND_QUERIES,
            time: None,
            random_seed: 0,
            shrink: true,
            screen: Screen { run: 1, made: 1 },
            shard: Shard::WHOLE,
        };
        Self { parts, limits, stop: None, witness: None }
    }

    /// Adds a generator. There must be at least one, and their names must differ.
    pub fn generator(mut self, generator: impl Generator + 'a) -> Self {
        self.parts.generators.push(Box::new(generator));
        self
    }

    /// Adds a [`Feedback`] that steers: a guide. A mutant that gains under any guide becomes a parent; with none, only seeds do.
    pub fn guide(mut self, guide: impl Feedback + 'a) -> Self {
        self.parts.feedbacks.guides.push(Box::new(guide));
        self
    }

    /// Measures `coverage` on seeds and gate-passing mutants, without steering by it.
    pub fn watch(mut self, coverage: impl Feedback + 'a) -> Self {
        self.parts.feedbacks.watched.push(Box::new(coverage));
        self
    }

    /// Sets how parents are chosen.
    pub fn scheduler(self, scheduler: impl Scheduler + 'a) -> Self {
        Self { parts: Parts { scheduler: Box::new(scheduler), ..self.parts }, ..self }
    }

    /// Sets what counts as a failure.
    pub fn oracle(self, oracle: impl Oracle + 'a) -> Self {
        Self { parts: Parts { oracle: Box::new(oracle), ..self.parts }, ..self }
    }

    /// Sets the most seeds to take. Only images that the model gets right count.
    pub fn seeds(self, seeds: usize) -> Self {
        Self { limits: Limits { seeds, ..self.limits }, ..self }
    }

    /// Sets which images become seeds when there are more than enough.
    pub fn pick(self, pick: Pick) -> Self {
        Self { limits: Limits { pick, ..self.limits }, ..self }
    }

    /// Sets the most queries: passes of one image through the model, forward or backward.
    /// Choosing seeds and shrinking are counted apart. Passes through surrogates have the same limit again.
    pub fn queries(self, queries: usize) -> Self {
        Self { limits: Limits { queries, ..self.limits }, ..self }
    }

    /// Sets the queries in a round for each generator, which are run as one batch. Results depend on it.
    /// A GPU wants a thousand or more; small rounds follow the guides more closely.
    pub fn round_queries(self, round_queries: usize) -> Self {
        Self { limits: Limits { round_queries, ..self.limits }, ..self }
    }

    /// Stops when the search has lasted this long. Towards the end, rounds get smaller and shrinking
    /// is cut short, so results that the limit has a part in depend on the machine's speed.
    pub fn time(self, time: Duration) -> Self {
        Self { limits: Limits { time: Some(time), ..self.limits }, ..self }
    }

    /// Sets the number that every random choice derives from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { limits: Limits { random_seed, ..self.limits }, ..self }
    }

    /// Sets whether each finding is reduced to the smallest recipe that still fails. It is by default.
    pub fn shrink(self, shrink: bool) -> Self {
        Self { limits: Limits { shrink, ..self.limits }, ..self }
    }

    /// Makes `made` mutants of each parent, and runs only the `run` that are most like their seed.
    /// For a detector, those are run that are least like it and still pass the gate.
    pub fn screen(self, run: usize, made: usize) -> Self {
        Self { limits: Limits { screen: Screen { run, made }, ..self.limits }, ..self }
    }

    /// Takes only one shard's part of the seeds and of the queries.
    pub fn shard(self, shard: Shard) -> Self {
        Self { limits: Limits { shard, ..self.limits }, ..self }
    }

    /// Sets who is asked, once the search has ended, whether its findings keep their labels.
    pub fn witness(self, witness: Witness) -> Self {
        Self { witness: Some(witness), ..self }
    }

    /// Stops after the round during which `stop` is set, as by a signal handler.
    pub fn stop_when(self, stop: &'a AtomicBool) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Chooses seeds, then searches until the budget is spent or every seed has retired.
    pub fn run(self, on_event: &mut OnEvent<'_>) -> Result<Results> {
        self.parts.check().and(self.limits.check())?;
        let mut search = Search::start(self.parts, self.limits, on_event)?;
        search.run(self.stop, on_event, &mut |_| Ok(()))?;
        search.review(self.witness.as_ref(), on_event)?;
        Ok(search.results)
    }
}
