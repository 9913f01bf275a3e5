//! Rounds of turns, until the budget is spent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cagfuzz_core::{ImageBatch, Result};
use cagfuzz_corpus::Corpus;

use super::budget::{Yield, shares};
use super::limits::{Limits, ROUND_QUERIES};
use super::pace::Pace;
use super::parts::Parts;
use super::seeds::Chosen;
use super::turn::turn;
use crate::clock::Clock;
use crate::detection::crops::gated;
use crate::results::{Record, Spent};
use crate::{Event, OnEvent, Results};

/// A search that has its seeds.
pub(crate) struct Search<'a> {
    pub(crate) parts: Parts<'a>,
    pub(crate) limits: Limits,
    pub(crate) rounds: usize,
    /// One of each for each generator.
    pub(crate) corpora: Vec<Corpus>,
    pub(crate) yields: Vec<Yield>,
    pub(crate) results: Results,
    pub(super) clock: Clock,
    pace: Pace,
}

impl<'a> Search<'a> {
    /// Chooses seeds.
    pub(crate) fn start(
        mut parts: Parts<'a>,
        limits: Limits,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let (clock, shard) = (Clock::start(), limits.shard);
        let Chosen { seeds, misclassified, skipped } =
            parts.choose_seeds(&limits, &clock, on_event)?;
        let mut record =
            Record::new(parts.model, parts.data, &parts.gate, parts.oracle.name(), shard);
        record.summary.set_aside(seeds.len(), misclassified, skipped);
        parts
            .generators
            .iter()
            .for_each(|generator| record.summary.add_generator(generator.as_ref()));
        for (place, feedback) in parts.feedbacks.all().enumerate() {
            record.summary.add_guide(feedback, place < parts.feedbacks.guides.len());
        }
        record.summary.shrunk = limits.shrink;
        record.summary.time = clock.read();
        // Every shard chooses the same seeds, and takes every Nth.
        let own = seeds.into_iter().skip(shard.index()).step_by(shard.count());
        let mut results = Results::new(record, own.collect(), Vec::new());
        results.end_round(0, Duration::ZERO, parts.feedbacks.all());
        Self::of(parts, limits, results)
    }

    /// A search of the seeds of `results` in which no round has been run.
    pub(crate) fn of(mut parts: Parts<'a>, limits: Limits, results: Results) -> Result<Self> {
        let (shape, clock, started) = (parts.data.shape(), Clock::start(), Instant::now());
        for seeds in results.seeds().chunks(shape.batch_len()) {
            let seeds = gated(shape, 0, seeds.iter().map(|own| (own.image(), own.sight())))?;
            clock.time(|spent| &mut spent.gate, || parts.gate.remember(&seeds))?;
        }
        let mut pace = Pace::default();
        pace.time_gate(started.elapsed(), results.seeds().len());
        let corpora = parts.generators.iter().map(|_| Corpus::new(shape, results.seeds()));
        let (corpora, yields) =
            (corpora.collect::<Result<_>>()?, vec![Yield::default(); parts.generators.len()]);
        Ok(Self { parts, limits, rounds: 0, corpora, yields, results, clock, pace })
    }

    pub(crate) fn run(
        &mut self,
        stop: Option<&AtomicBool>,
        on_event: &mut OnEvent<'_>,
        after_round: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.results.record.summary.finished = false;
        self.set_pace()?;
        let budget = Some(self.limits.queries).filter(|&queries| queries < usize::MAX);
        let budget = budget.map(|queries| self.limits.shard.part_of(queries));
        let mut counted_to = Instant::now();
        loop {
            self.results.record.summary.time.add(self.clock.read());
            let plan = self.plan();
            let finished = plan.is_empty() || (self.rounds > 0 && self.pace.is_over());
            if finished || stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) {
                self.results.record.summary.search_seconds += counted_to.elapsed().as_secs_f64();
                self.results.conclude(finished, self.parts.feedbacks.all());
                return Ok(());
            }
            self.rounds += 1;
            for (place, picks) in plan {
                let picks = picks.min(self.pace.room(place, 0).max(1));
                let (timing, corpus) = ((&self.clock, &mut self.pace), &mut self.corpora[place]);
                let turn = turn(
                    &mut self.parts,
                    &self.limits,
                    timing,
                    (self.rounds, place),
                    corpus,
                    picks,
                )?;
                let spent = self.cost(place).times(picks);
                self.yields[place].add(turn.findings.len(), spent.queries);
                self.results.add_turn(place, spent, turn);
            }
            let started = std::mem::replace(&mut counted_to, Instant::now());
            self.results.end_round(self.rounds, counted_to - started, self.parts.feedbacks.all());
            on_event(Event::Round(self.results.progress(budget)));
            let saving = Instant::now();
            after_round(self)?;
            self.results.record.summary.time.checkpoints += saving.elapsed().as_secs_f64();
        }
    }

    /// With a time limit, times the model on one seed, so that even the first turn can be sized.
    fn set_pace(&mut self) -> Result<()> {
        let results = &self.results;
        let (Some(time), Some(seed)) = (self.limits.time, results.seeds().first()) else {
            return Ok(());
        };
        let started = Instant::now();
        self.parts
            .examiner(&self.clock)
            .run(&ImageBatch::new(results.shape(), seed.image().into())?)?;
        let pass = started.elapsed();
        let costs = (0..self.parts.generators.len()).map(|generator| self.cost(generator));
        let picks = costs.map(|cost| {
            let passes = cost.queries.saturating_add(cost.surrogate_passes);
            pass.saturating_mul(passes.try_into().unwrap_or(u32::MAX))
        });
        let left = time.saturating_sub(Duration::from_secs_f64(results.summary().search_seconds));
        self.pace.start(left, &Vec::from_iter(picks), self.limits.screen.made);
        Ok(())
    }

    /// The generators that have a turn in the next round, each with its number of picks.
    fn plan(&self) -> Vec<(usize, usize)> {
        let (budget, summary) =
            (self.limits.shard.part_of(self.limits.queries), self.results.summary());
        let mut left = Spent {
            queries: budget.saturating_sub(summary.queries),
            surrogate_passes: budget.saturating_sub(summary.surrogate_passes),
        };
        let can_go_on = |&generator: &usize| {
            !self.corpora[generator].queue().is_empty() && left.buys(self.cost(generator)) > 0
        };
        let active: Vec<_> = (0..self.parts.generators.len()).filter(can_go_on).collect();
        let shares = shares(
            &Vec::from_iter(active.iter().map(|&generator| self.yields[generator])),
            self.limits.round_queries,
            left.queries,
        );
        let batches = self.limits.round_queries.div_ceil(ROUND_QUERIES);
        // A detector's pass takes one thread.
        let least = if self.results.summary().is_of_detector() { 4 } else { 1 };
        let most_in_memory =
            (batches * self.parts.data.shape().batch_len() / self.limits.screen.made).max(least);
        let turn = |(generator, share): (usize, usize)| {
            let cost = self.cost(generator);
            let picks = share
                .div_ceil(cost.queries)
                .min(left.buys(cost))
                .min(most_in_memory)
                .min(self.corpora[generator].queue().len());
            left = left.less(cost.times(picks));
            (picks > 0).then_some((generator, picks))
        };
        active.into_iter().zip(shares).filter_map(turn).collect()
    }

    /// What one pick costs.
    fn cost(&self, generator: usize) -> Spent {
        let generator = &self.parts.generators[generator];
        let making = Spent {
            queries: generator.queries_per_mutant(),
            surrogate_passes: generator.surrogate_passes_per_mutant(),
        }
        .times(self.limits.screen.made);
        Spent { queries: making.queries.saturating_add(self.limits.screen.run), ..making }
    }
}
