//! Rounds of turns, until the budget is spent.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cagfuzz_core::{ImageBatch, Result};
use cagfuzz_corpus::{Corpus, Seed};

use super::Campaign;
use super::budget::{Spent, Yield, shares};
use super::seeds::Chosen;
use crate::results::Record;
use crate::{Event, OnEvent, Results};

/// All that changes as a campaign runs, but for what its parts remember themselves.
pub(super) struct Search {
    pub(super) rounds: usize,
    /// One of each for each generator.
    pub(super) corpora: Vec<Corpus>,
    pub(super) yields: Vec<Yield>,
    pub(super) results: Results,
}

impl Campaign<'_> {
    pub(super) fn start(&mut self, chosen: Chosen) -> Result<Search> {
        let Chosen { seeds, misclassified, skipped } = chosen;
        let mut record =
            Record::new(self.model, self.data, &self.gate, self.oracle.name(), self.shard);
        record.summary.set_aside(seeds.len(), misclassified, skipped);
        self.generators.iter().for_each(|generator| record.summary.add_generator(generator.name()));
        for (place, feedback) in self.feedbacks().enumerate() {
            record.summary.add_guide(feedback, place < self.guides.len());
        }
        record.summary.shrunk = self.shrink;
        // Every shard chooses the same seeds, and takes every Nth.
        let own = seeds.into_iter().skip(self.shard.index()).step_by(self.shard.count());
        let mut results = Results::new(record, own.collect(), Vec::new());
        results.end_round(0, Duration::ZERO, self.feedbacks());
        self.begin(results)
    }

    /// A search of the seeds of `results` in which no round has been run.
    pub(super) fn begin(&mut self, results: Results) -> Result<Search> {
        let (shape, started) = (self.data.shape(), Instant::now());
        for seeds in results.seeds().chunks(shape.batch_len()) {
            let seeds =
                ImageBatch::new(shape, seeds.iter().flat_map(Seed::image).copied().collect())?;
            self.clock.time(|spent| &mut spent.gate, || self.gate.remember(&seeds))?;
        }
        self.pace.time_gate(started.elapsed(), results.seeds().len());
        let corpora = self
            .generators
            .iter()
            .map(|_| Corpus::new(shape, results.seeds()))
            .collect::<Result<_>>()?;
        Ok(Search {
            rounds: 0,
            corpora,
            yields: vec![Yield::default(); self.generators.len()],
            results,
        })
    }

    pub(super) fn search(
        &mut self,
        search: &mut Search,
        on_event: &mut OnEvent<'_>,
        after_round: &mut dyn FnMut(&Self, &mut Search) -> Result<()>,
    ) -> Result<()> {
        search.results.record.summary.finished = false;
        self.set_pace(&search.results)?;
        let mut counted_to = Instant::now();
        loop {
            search.results.record.summary.time.add(self.clock.read());
            let out_of_time = search.rounds > 0 && self.pace.is_over();
            let finished = out_of_time || self.plan(search).is_empty();
            if finished || self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) {
                search.results.record.summary.search_seconds += counted_to.elapsed().as_secs_f64();
                search.results.conclude(finished, self.feedbacks());
                return Ok(());
            }
            for (generator, picks) in self.plan(search) {
                let picks = picks.min(self.pace.room(generator, 0).max(1));
                let turn =
                    self.turn(search.rounds + 1, generator, &mut search.corpora[generator], picks)?;
                let spent = self.cost(generator).times(picks);
                search.yields[generator].add(turn.findings.len(), spent.queries);
                search.results.add_turn(generator, spent, turn);
            }
            search.rounds += 1;
            let started = std::mem::replace(&mut counted_to, Instant::now());
            search.results.end_round(search.rounds, counted_to - started, self.feedbacks());
            on_event(Event::Round(search.results.progress()));
            self.clock.time(|spent| &mut spent.checkpoints, || after_round(self, search))?;
        }
    }

    /// With a time limit, times the model on one seed, so that even the first turn can be sized.
    fn set_pace(&mut self, results: &Results) -> Result<()> {
        let (Some(time), Some(seed)) = (self.time, results.seeds().first()) else { return Ok(()) };
        let started = Instant::now();
        self.run_model(&ImageBatch::new(results.shape(), seed.image().into())?, self.needs_taps())?;
        let pass = started.elapsed();
        let costs = (0..self.generators.len()).map(|generator| self.cost(generator));
        let picks = costs.map(|cost| {
            let passes = cost.queries.saturating_add(cost.surrogate_passes);
            pass.saturating_mul(passes.try_into().unwrap_or(u32::MAX))
        });
        let left = time.saturating_sub(Duration::from_secs_f64(results.summary().search_seconds));
        self.pace.start(left, &Vec::from_iter(picks), self.screen.made);
        Ok(())
    }

    /// The generators that have a turn in the next round, each with its number of picks.
    fn plan(&self, search: &Search) -> Vec<(usize, usize)> {
        let (budget, summary) = (self.shard.part_of(self.queries), search.results.summary());
        let mut left = Spent {
            queries: budget.saturating_sub(summary.queries),
            surrogate_passes: budget.saturating_sub(summary.surrogate_passes),
        };
        let can_go_on = |&generator: &usize| {
            !search.corpora[generator].queue().is_empty() && left.buys(self.cost(generator)) > 0
        };
        let active: Vec<_> = (0..self.generators.len()).filter(can_go_on).collect();
        let shares = shares(
            &Vec::from_iter(active.iter().map(|&generator| search.yields[generator])),
            self.round_queries,
            left.queries,
        );
        let batches = self.round_queries.div_ceil(Self::DEFAULT_ROUND_QUERIES);
        let most_in_memory = (batches * self.data.shape().batch_len() / self.screen.made).max(1);
        let turn = |(generator, share): (usize, usize)| {
            let cost = self.cost(generator);
            let picks = share
                .div_ceil(cost.queries)
                .min(left.buys(cost))
                .min(most_in_memory)
                .min(search.corpora[generator].queue().len());
            left = left.less(cost.times(picks));
            (picks > 0).then_some((generator, picks))
        };
        active.into_iter().zip(shares).filter_map(turn).collect()
    }

    /// What one pick costs.
    fn cost(&self, generator: usize) -> Spent {
        let generator = &self.generators[generator];
        let making = Spent {
            queries: generator.queries_per_mutant(),
            surrogate_passes: generator.surrogate_passes_per_mutant(),
        }
        .times(self.screen.made);
        Spent { queries: making.queries.saturating_add(self.screen.run), ..making }
    }
}
