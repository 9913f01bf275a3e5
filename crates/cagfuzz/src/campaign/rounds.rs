//! The loop: pick parents, generate mutants, run the model, ask for failure or gain, gate, record.

use std::time::Instant;

use cagfuzz_core::{Error, Outcome, Result, RngKey, Trial, Trials};
use cagfuzz_corpus::{Corpus, Offspring};

use super::Campaign;
use super::seeds::Chosen;
use crate::measure::run_model;
use crate::results::Turn;
use crate::{Event, Finding, OnEvent, Results};

/// The most queries in a generator's turn. It is fixed, because results depend on it.
const TURN_QUERIES: usize = 128;

impl Campaign<'_> {
    pub(super) fn search(mut self, chosen: Chosen, on_event: &mut OnEvent<'_>) -> Result<Results> {
        let started = Instant::now();
        let shape = self.data.shape();
        let new_corpus = |_| Corpus::new(shape, &chosen.seeds);
        let mut corpora = self.generators.iter().map(new_corpus).collect::<Result<Vec<_>>>()?;
        let mut results = Results::new(self.model, &self.gate, &self.generators, &self.guides);
        results.count_seeds(chosen.seeds.len(), chosen.misclassified, chosen.skipped);

        for round in 1.. {
            let spent = results.summary().queries;
            let active: Vec<_> =
                (0..corpora.len()).filter(|&n| !corpora[n].queue().is_empty()).collect();
            let share = (self.queries - spent).div_ceil(active.len().max(1));
            for generator in active {
                let corpus = &mut corpora[generator];
                let cost = self.generators[generator].queries_per_mutant().saturating_add(1);
                let affordable =
                    share.div_ceil(cost).min((self.queries - results.summary().queries) / cost);
                let count = [TURN_QUERIES / cost, shape.batch_len(), corpus.queue().len()]
                    .into_iter()
                    .fold(affordable, |count, most| count.min(most.max(1)));
                if count > 0 {
                    let turn = self.turn(round, generator, corpus, count)?;
                    self.scheduler.observe(&turn.outcomes);
                    results.record(generator, count * cost, turn);
                    on_event(Event::Round(results.progress()));
                }
            }
            let out_of_time = self.time.is_some_and(|time| started.elapsed() >= time);
            if out_of_time || results.summary().queries == spent {
                break;
            }
        }
        Ok(results.finish(&self.guides))
    }

    fn turn(
        &mut self,
        round: usize,
        generator: usize,
        corpus: &mut Corpus,
        count: usize,
    ) -> Result<Turn> {
        let name = self.generators[generator].name().to_owned();
        let key = RngKey::new(self.random_seed).purpose("search").purpose(&name);

        // Pick parents and generate mutants.
        let picks =
            self.scheduler.pick(corpus.queue(), count, &mut key.purpose("pick").index(round).rng());
        let picks = one_a_row("the scheduler", picks, count)?;
        let parents = corpus.visit(&picks, key.purpose("mutate"))?;
        let mutants = self.generators[generator].mutate(&parents)?;
        if (mutants.images().len(), mutants.images().shape()) != (count, self.data.shape()) {
            return Err(Error::invalid(format!(
                "generator `{name}` made {:?} from {:?}",
                mutants.images(),
                parents.images()
            )));
        }

        // Run the model.
        let outputs = run_model(self.model, mutants.images(), self.needs_taps())?;
        let origin = |&pick: &usize| {
            Trial::new(corpus.seed(pick).index(), corpus.seed(pick).label(), Some(generator))
        };
        let trials =
            Trials::new(picks.iter().map(origin).collect(), mutants.images().clone(), outputs)?;

        // Failure or gain?
        let failed = one_a_row("the oracle", self.oracle.failures(&trials)?, count)?;
        let promise = worths(self.guides.iter().map(|guide| (guide.gains(&trials), false)), count)?;
        let notable: Vec<_> =
            (0..count).filter(|&row| failed[row] || promise[row] != Worth::Nothing).collect();

        // The gate is the dearest step, so it sees only what would be recorded.
        let similarities = self
            .gate
            .similarities(&parents.seeds().select(&notable), &trials.images().select(&notable))?;
        let judged = notable.iter().copied().zip(similarities);
        let (passed, similarities): (Vec<_>, Vec<_>) =
            judged.filter(|&(_, similarity)| self.gate.passes(similarity)).unzip();

        // Record, in row order.
        let admitted = trials.select(&passed);
        let commits =
            self.guides.iter_mut().map(|guide| (guide.commit(&admitted), guide.replaces_parent()));
        let worths = worths(commits, passed.len())?;
        let mut outcomes = vec![Outcome::Dull; count];
        notable.iter().for_each(|&row| outcomes[row] = Outcome::Rejected);
        let (mut findings, mut broken, mut kept) = (Vec::<Finding>::new(), Vec::new(), Vec::new());
        for ((row, similarity), worth) in passed.into_iter().zip(similarities).zip(worths) {
            let (seed, image, recipe) = (
                corpus.seed(picks[row]),
                trials.images().image(row),
                mutants.recipes()[row].clone(),
            );
            let already_broken =
                findings.iter().any(|finding| finding.seed.index() == seed.index());
            outcomes[row] = if failed[row] && !already_broken {
                broken.push(picks[row]);
                findings.push(Finding {
                    seed: seed.clone(),
                    mutant: image.to_vec(),
                    predicted: trials.predicted(row),
                    margin: trials.margin(row),
                    similarity,
                    generator: name.clone(),
                    recipe,
                    lineage: corpus.lineage(picks[row]),
                });
                Outcome::Found
            } else if worth != Worth::Nothing && !already_broken {
                let child = Offspring::new(picks[row], image, recipe, trials.margin(row));
                kept.push(child.replacing_parent(worth == Worth::ReplacingItsParent));
                Outcome::Kept
            } else {
                Outcome::Dull
            };
        }
        corpus.advance(round, kept, &broken)?;
        Ok(Turn {
            seeds: trials.rows().iter().map(|trial| trial.seed).collect(),
            outcomes,
            findings,
        })
    }
}

/// What the guides together make of a mutant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Nothing,
    Keeping,
    ReplacingItsParent,
}

/// The best worth of each row, from each guide's gains and whether it replaces parents.
fn worths(
    by_guide: impl Iterator<Item = (Result<Vec<f64>>, bool)>,
    rows: usize,
) -> Result<Vec<Worth>> {
    let mut worths = vec![Worth::Nothing; rows];
    for (gains, replaces_parent) in by_guide {
        for (worth, gain) in worths.iter_mut().zip(one_a_row("a guide", gains?, rows)?) {
            if gain > 0.0 {
                *worth = (*worth).max(if replaces_parent {
                    Worth::ReplacingItsParent
                } else {
                    Worth::Keeping
                });
            }
        }
    }
    Ok(worths)
}

/// Any part may be a user's own, so its answers are counted before they are indexed.
fn one_a_row<T>(part: &str, answers: Vec<T>, rows: usize) -> Result<Vec<T>> {
    if answers.len() != rows {
        return Err(Error::invalid(format!(
            "{part} gave {} answers for {rows} rows",
            answers.len()
        )));
    }
    Ok(answers)
}
