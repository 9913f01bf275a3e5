//! One generator's turn in a campaign: which parents it gets, and which of its mutants are kept.

use std::time::Instant;

use cagfuzz_core::{Mutants, Object, Outcome, Parents, Result, RngKey, Sight, Truth};
use cagfuzz_corpus::{Corpus, Offspring, Seed};
use cagfuzz_features::Gate;

use super::examiner::{Examined, Examiner, one_a_row};
use super::feedbacks::{Feedbacks, Worth};
use super::limits::{Limits, Screen};
use super::pace::Pace;
use super::parts::Parts;
use super::shrink::{Shrinker, admits};
use super::step::{Keeper, step};
use crate::Finding;
use crate::clock::Clock;
use crate::detection::crops::compared;
use crate::results::{Attempt, Shrinking, Turn};

/// Gives the generator at `place` `count` parents from its `corpus`.
pub(super) fn turn(
    parts: &mut Parts<'_>,
    limits: &Limits,
    (clock, pace): (&Clock, &mut Pace),
    (round, place): (usize, usize),
    corpus: &mut Corpus,
    count: usize,
) -> Result<Turn> {
    let Parts { model, gate, generators, feedbacks, scheduler, oracle, .. } = parts;
    let examiner =
        Examiner { model: *model, oracle: oracle.as_ref(), clock, tapped: feedbacks.need_taps() };
    let (generator, started) = (generators[place].as_mut(), Instant::now());
    let (name, screen) = (generator.name().to_owned(), limits.screen);
    let key = RngKey::new(limits.random_seed).purpose("search").purpose(&name);

    let mut rng = key.purpose("pick").index(round).index(limits.shard.index()).rng();
    let picks = one_a_row("the scheduler", scheduler.pick(corpus.queue(), count, &mut rng), count)?;
    let picks = Vec::from_iter(picks.into_iter().flat_map(|pick| [pick].repeat(screen.made)));
    let parents = corpus.visit(&picks, key.purpose("mutate"))?;
    let (attempts, findings, similarities) = Default::default();
    let mut recorder = Recorder {
        gate,
        feedbacks,
        corpus,
        clock,
        screen,
        round,
        name,
        picks,
        similarities,
        attempts,
        findings,
    };
    let outcomes = step(examiner, (place, generator), parents, &mut recorder)?;
    let Recorder { attempts, mut findings, .. } = recorder;
    scheduler.observe(&Vec::from_iter(outcomes.chunks(screen.run).map(best)));
    pace.time_turn(place, started.elapsed(), count);

    let mut shrinking = Shrinking::default();
    if limits.shrink {
        let examiner = Examiner { tapped: false, ..examiner };
        Shrinker { examiner, generator, place, gate, pace, spent: &mut shrinking }
            .shrink(&mut findings)?;
    }
    for finding in &mut findings {
        finding.parameters = generator.parameters(model.input_shape(), &finding.recipe);
    }
    Ok(Turn { attempts, findings, shrinking })
}

/// Gates a turn's mutants, and makes findings and parents of them.
struct Recorder<'r, 'a> {
    gate: &'r mut Gate,
    feedbacks: &'r mut Feedbacks<'a>,
    corpus: &'r mut Corpus,
    clock: &'r Clock,
    screen: Screen,
    round: usize,
    name: String,
    /// Each row's parent, by its place in the queue.
    picks: Vec<usize>,
    /// Of every row, if screening has already asked the gate.
    similarities: Option<Vec<f32>>,
    attempts: Vec<Attempt>,
    findings: Vec<Finding>,
}

impl Recorder<'_, '_> {
    /// How like its seed each of `rows` is.
    fn similarities(
        &mut self,
        parents: &Parents,
        mutants: &Mutants,
        sights: &[&Sight],
        rows: &[usize],
    ) -> Result<Vec<f32>> {
        if let Some(all) = &self.similarities {
            return Ok(rows.iter().map(|&row| all[row]).collect());
        }
        let sight = |row: usize| sights.get(row).copied();
        let pairs = rows
            .iter()
            .map(|&row| ([parents.seeds().image(row), mutants.images().image(row)], sight(row)));
        let [seeds, mutants] = compared(parents.seeds().shape(), pairs)?;
        self.clock.time(|spent| &mut spent.gate, || self.gate.similarities(&seeds, &mutants))
    }
}

impl Keeper for Recorder<'_, '_> {
    fn screen(
        &mut self,
        parents: &Parents,
        mutants: &Mutants,
        truths: &[Truth],
    ) -> Result<Option<Vec<usize>>> {
        if self.screen.made == self.screen.run {
            return Ok(None);
        }
        let (mut all, mut rows) = (Vec::from_iter(0..self.picks.len()), Vec::new());
        let sights = Vec::from_iter(truths.iter().map(Sight::unanswered));
        let similarities = self.similarities(parents, mutants, &Vec::from_iter(&sights), &all)?;
        // Most of a condition's effect misses a given object. So a detector gets the mutants that change it most, and that could still count.
        let could_count = |row: usize| {
            truths.get(row).is_some_and(|own| {
                self.gate.passes(similarities[row])
                    && !own.subject().is_some_and(Object::is_ignored)
            })
        };
        // Cosines lie within 2 of each other, so all that could count come first.
        let rank = |row: usize| {
            if could_count(row) { similarities[row] - 4.0 } else { -similarities[row] }
        };
        for siblings in all.chunks_mut(self.screen.made) {
            siblings.sort_by(|&a, &b| rank(a).total_cmp(&rank(b)));
            rows.extend_from_slice(&siblings[..self.screen.run]);
        }
        self.picks = rows.iter().map(|&row| self.picks[row]).collect();
        // Where a detector imagines something, only its answer says what the gate is to look at.
        self.similarities =
            truths.is_empty().then(|| rows.iter().map(|&row| similarities[row]).collect());
        Ok(Some(rows))
    }

    fn seeds(&self) -> Vec<&Seed> {
        self.picks.iter().map(|&pick| self.corpus.seed(pick)).collect()
    }

    fn record(
        &mut self,
        parents: &Parents,
        mutants: &Mutants,
        examined: &Examined,
    ) -> Result<Vec<Outcome>> {
        let (Examined { trials, judgements, readings }, rows) = (examined, self.picks.len());
        let [promise, watched] =
            self.clock.time(|spent| &mut spent.guides, || self.feedbacks.gains(trials))?;
        let notable = |row: usize| judgements[row].fails() || promise[row] != Worth::Nothing;

        // The gate is the most expensive step, so it sees only what would be recorded.
        let recordable =
            Vec::from_iter((0..rows).filter(|&row| notable(row) || watched[row] != Worth::Nothing));
        let sights = Vec::from_iter(judgements.iter().filter_map(|own| own.sight.as_ref()));
        let similarities = self.similarities(parents, mutants, &sights, &recordable)?;
        let mut passed = Vec::from_iter(recordable.into_iter().zip(similarities));
        passed.retain(|&(row, similarity)| admits(self.gate, readings[row].class, similarity));

        let admitted = Vec::from_iter(passed.iter().map(|&(row, _)| row));
        let commit = || self.feedbacks.commit(&trials.select(&admitted));
        let worths = self.clock.time(|spent| &mut spent.guides, commit)?;
        let unrecorded = |row| if notable(row) { Outcome::Rejected } else { Outcome::Dull };
        let (mut outcomes, mut broken, mut kept) =
            (Vec::from_iter((0..rows).map(unrecorded)), Vec::new(), Vec::new());
        for ((row, similarity), worth) in passed.into_iter().zip(worths) {
            let (pick, recipe, image) =
                (self.picks[row], &mutants.recipes()[row], trials.images().image(row));
            let seed = self.corpus.seed(pick);
            outcomes[row] = if self
                .findings
                .iter()
                .any(|finding| finding.seed.index() == seed.index())
            {
                Outcome::Dull
            } else if judgements[row].fails() {
                let finding = Finding::pending(
                    seed.clone(),
                    self.name.clone(),
                    similarity,
                    self.corpus.lineage(pick),
                );
                self.findings.push(finding.remade(image, recipe, &judgements[row], readings[row]));
                broken.push(pick);
                Outcome::Found
            } else if worth != Worth::Nothing {
                let child = Offspring::new(pick, image, recipe.clone(), judgements[row].margin);
                kept.push(child.replacing_parent(worth == Worth::ReplacingItsParent));
                Outcome::Kept
            } else {
                Outcome::Dull
            };
        }
        self.corpus.advance(self.round, kept, &broken)?;

        self.attempts.extend((0..rows).map(|row| Attempt {
            seed: trials.rows()[row].seed,
            changed: trials.images().image(row) != parents.seeds().image(row),
            fails: judgements[row].fails(),
            passed_gate: admitted.binary_search(&row).is_ok(),
            outcome: outcomes[row],
        }));
        Ok(outcomes)
    }
}

/// What came of a pick that gave these mutants.
fn best(outcomes: &[Outcome]) -> Outcome {
    [Outcome::Found, Outcome::Kept, Outcome::Rejected]
        .into_iter()
        .find(|outcome| outcomes.contains(outcome))
        .unwrap_or(Outcome::Dull)
}
