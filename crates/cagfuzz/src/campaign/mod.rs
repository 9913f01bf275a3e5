//! A campaign's settings. The loop itself is in `turn`.

mod budget;
mod clock;
mod pace;
#[cfg(feature = "store")]
mod resume;
mod rounds;
mod seeds;
mod shard;
mod shrink;
mod steps;
mod turn;
mod worth;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use cagfuzz_core::{Dataset, Error, Feedback, Generator, Model, Oracle, Result, Scheduler};
use cagfuzz_corpus::LowMargin;
use cagfuzz_features::Gate;

use crate::measure::{check_fit, check_shape};
use crate::{LabelOracle, OnEvent, Results};
pub(crate) use budget::Spent;
use clock::Clock;
pub use clock::TimeSpent;
use pace::Pace;
pub use seeds::Pick;
pub use shard::Shard;
pub(crate) use steps::check_mutants;
pub(crate) use turn::{Attempt, Turn};

/// The most mutants made from one pick.
const MAX_SCREENED: usize = 256;
const MAX_ROUND_QUERIES: usize = 1 << 14;

/// A search for a model's failures, set up part by part and then [run](Self::run).
///
/// Generators take turns from queues of their own, and those that find more get more queries. A seed
/// retires from a generator's queue at its first finding there. On one build and device, the same settings give the same
/// results for any number of threads.
#[must_use]
pub struct Campaign<'a> {
    model: &'a dyn Model,
    data: &'a dyn Dataset,
    gate: Gate,
    generators: Vec<Box<dyn Generator + 'a>>,
    guides: Vec<Box<dyn Feedback + 'a>>,
    watched: Vec<Box<dyn Feedback + 'a>>,
    scheduler: Box<dyn Scheduler + 'a>,
    oracle: Box<dyn Oracle + 'a>,
    seeds: usize,
    pick: Pick,
    queries: usize,
    round_queries: usize,
    time: Option<Duration>,
    random_seed: u64,
    shrink: bool,
    screen: Screen,
    shard: Shard,
    stop: Option<&'a AtomicBool>,
    clock: Clock,
    pace: Pace,
}

/// Of the mutants `made` from a pick, how many are `run`.
#[derive(Clone, Copy)]
struct Screen {
    run: usize,
    made: usize,
}

impl<'a> Campaign<'a> {
    /// How many seeds a campaign takes unless [told otherwise](Self::seeds).
    pub const DEFAULT_SEEDS: usize = 1000;
    /// How many queries a campaign spends unless [told otherwise](Self::queries).
    pub const DEFAULT_QUERIES: usize = 20_000;
    /// How many queries a round has for each generator unless [told otherwise](Self::round_queries).
    pub const DEFAULT_ROUND_QUERIES: usize = 128;

    /// A campaign with no generator or guide yet, the [`LowMargin`] scheduler and the [`LabelOracle`].
    pub fn new(model: &'a dyn Model, data: &'a dyn Dataset, gate: Gate) -> Self {
        Self {
            model,
            data,
            gate,
            generators: Vec::new(),
            guides: Vec::new(),
            watched: Vec::new(),
            scheduler: Box::new(LowMargin::default()),
            oracle: Box::new(LabelOracle::default()),
            seeds: Self::DEFAULT_SEEDS,
            pick: Pick::Stratified,
            queries: Self::DEFAULT_QUERIES,
            round_queries: Self::DEFAULT_ROUND_QUERIES,
            time: None,
            random_seed: 0,
            shrink: true,
            screen: Screen { run: 1, made: 1 },
            shard: Shard::WHOLE,
            stop: None,
            clock: Clock::start(),
            pace: Pace::default(),
        }
    }

    /// Adds a generator. There must be at least one, and their names must differ.
    pub fn generator(mut self, generator: impl Generator + 'a) -> Self {
        self.generators.push(Box::new(generator));
        self
    }

    /// Adds a guide. A mutant that gains under any guide becomes a parent; with none, only seeds do.
    pub fn guide(mut self, guide: impl Feedback + 'a) -> Self {
        self.guides.push(Box::new(guide));
        self
    }

    /// Measures `coverage` on seeds and gate-passing mutants, without steering by it.
    pub fn watch(mut self, coverage: impl Feedback + 'a) -> Self {
        self.watched.push(Box::new(coverage));
        self
    }

    /// Sets how parents are chosen.
    pub fn scheduler(self, scheduler: impl Scheduler + 'a) -> Self {
        Self { scheduler: Box::new(scheduler), ..self }
    }

    /// Sets what counts as a failure.
    pub fn oracle(self, oracle: impl Oracle + 'a) -> Self {
        Self { oracle: Box::new(oracle), ..self }
    }

    /// Sets the most seeds to take. Only images that the model gets right count.
    pub fn seeds(self, seeds: usize) -> Self {
        Self { seeds, ..self }
    }

    /// Sets which images become seeds when there are more than enough.
    pub fn pick(self, pick: Pick) -> Self {
        Self { pick, ..self }
    }

    /// Sets the most queries: passes of one image through the model, forward or backward.
    /// Choosing seeds and shrinking are counted apart. Passes through surrogates have the same limit again.
    pub fn queries(self, queries: usize) -> Self {
        Self { queries, ..self }
    }

    /// Sets the queries in a round for each generator, which are run as one batch. Results depend on it.
    /// A GPU wants a thousand or more; small rounds follow the guides more closely.
    pub fn round_queries(self, round_queries: usize) -> Self {
        Self { round_queries, ..self }
    }

    /// Stops when the search has lasted this long. Towards the end, rounds get smaller and shrinking
    /// is cut short, so results that the limit has a part in depend on the machine's speed.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Sets the number that every random choice derives from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { random_seed, ..self }
    }

    /// Sets whether each finding is reduced to the smallest recipe that still fails. It is by default.
    pub fn shrink(self, shrink: bool) -> Self {
        Self { shrink, ..self }
    }

    /// Makes `made` mutants of each parent, and runs only the `run` that are most like their seed.
    pub fn screen(self, run: usize, made: usize) -> Self {
        Self { screen: Screen { run, made }, ..self }
    }

    /// Takes only one shard's part of the seeds and of the queries.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// Stops after the round during which `stop` is set, as by a signal handler.
    pub fn stop_when(self, stop: &'a AtomicBool) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Chooses seeds, then searches until the budget is spent or every seed has retired.
    pub fn run(mut self, on_event: &mut OnEvent<'_>) -> Result<Results> {
        self.check()?;
        self.clock = Clock::start();
        let chosen = self.choose_seeds(on_event)?;
        let mut search = self.start(chosen)?;
        self.search(&mut search, on_event, &mut |_, _| Ok(()))?;
        Ok(search.results)
    }

    fn check(&self) -> Result<()> {
        if self.generators.is_empty() {
            return Err(Error::invalid("a campaign needs at least one generator"));
        }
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
        let names: Vec<_> = self.generators.iter().map(|generator| generator.name()).collect();
        if let Some(twice) = (0..names.len()).find(|&n| names[..n].contains(&names[n])) {
            return Err(Error::invalid(format!("two generators are named `{}`", names[twice])));
        }
        if self.oracle.uses_labels() {
            check_fit(self.model, self.data)
        } else {
            check_shape(self.model, self.data)
        }
    }

    /// The guides, then what is only watched.
    fn feedbacks(&self) -> impl Iterator<Item = &(dyn Feedback + 'a)> {
        self.guides.iter().chain(&self.watched).map(Box::as_ref)
    }

    fn needs_taps(&self) -> bool {
        self.feedbacks().any(|guide| guide.needs_activations())
    }
}
