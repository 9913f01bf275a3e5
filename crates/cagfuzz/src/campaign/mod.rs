//! A campaign's settings. The loop itself is in `rounds`.

mod rounds;
mod seeds;

use std::time::Duration;

use cagfuzz_core::{Dataset, Error, Feedback, Generator, Model, Oracle, Result, Scheduler};
use cagfuzz_corpus::Uniform;
use cagfuzz_features::Gate;

use crate::measure::check_fit;
use crate::{LabelOracle, OnEvent, Results};
pub use seeds::Pick;

/// A search for a model's failures, set up part by part and then [run](Self::run).
///
/// Generators take turns, a round each, from queues of their own. A seed retires from a generator's
/// queue at its first finding there. On one build and device, the same settings give the same
/// results for any number of threads.
#[must_use]
pub struct Campaign<'a> {
    model: &'a dyn Model,
    data: &'a dyn Dataset,
    gate: Gate,
    generators: Vec<Box<dyn Generator + 'a>>,
    guides: Vec<Box<dyn Feedback + 'a>>,
    scheduler: Box<dyn Scheduler + 'a>,
    oracle: Box<dyn Oracle + 'a>,
    seeds: usize,
    pick: Pick,
    queries: usize,
    time: Option<Duration>,
    random_seed: u64,
}

impl<'a> Campaign<'a> {
    /// How many seeds a campaign takes unless [told otherwise](Self::seeds).
    pub const DEFAULT_SEEDS: usize = 1000;
    /// How many queries a campaign spends unless [told otherwise](Self::queries).
    pub const DEFAULT_QUERIES: usize = 20_000;

    /// A campaign with no generator or guide yet, the [`Uniform`] scheduler and the [`LabelOracle`].
    pub fn new(model: &'a dyn Model, data: &'a dyn Dataset, gate: Gate) -> Self {
        Self {
            model,
            data,
            gate,
            generators: Vec::new(),
            guides: Vec::new(),
            scheduler: Box::new(Uniform::default()),
            oracle: Box::new(LabelOracle::default()),
            seeds: Self::DEFAULT_SEEDS,
            pick: Pick::Stratified,
            queries: Self::DEFAULT_QUERIES,
            time: None,
            random_seed: 0,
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
    /// Choosing seeds is counted apart.
    pub fn queries(self, queries: usize) -> Self {
        Self { queries, ..self }
    }

    /// Stops after the round during which the search has lasted this long.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Sets the number that every random choice derives from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { random_seed, ..self }
    }

    /// Chooses seeds, then searches until the budget is spent or every seed has retired.
    pub fn run(mut self, on_event: &mut OnEvent<'_>) -> Result<Results> {
        self.check()?;
        let seeds = self.choose_seeds(on_event)?;
        self.search(seeds, on_event)
    }

    fn check(&self) -> Result<()> {
        if self.generators.is_empty() {
            return Err(Error::invalid("a campaign needs at least one generator"));
        }
        if self.seeds == 0 {
            return Err(Error::invalid("a campaign needs at least one seed"));
        }
        let names: Vec<_> = self.generators.iter().map(|generator| generator.name()).collect();
        if let Some(twice) = (0..names.len()).find(|&n| names[..n].contains(&names[n])) {
            return Err(Error::invalid(format!("two generators are named `{}`", names[twice])));
        }
        check_fit(self.model, self.data)
    }

    fn needs_taps(&self) -> bool {
        self.guides.iter().any(|guide| guide.needs_activations())
    }
}
