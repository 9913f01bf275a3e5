//! The loop: pick parents, generate mutants, run the model, ask for failure or gain, gate, record.

use std::time::Instant;

use cagfuzz_core::{Error, Outcome, Result, RngKey, Trial, Trials};
use cagfuzz_corpus::{Corpus, Offspring};

use super::Campaign;
use super::seeds::Chosen;
use crate::measure::run_model;
use crate::{Event, Finding, OnEvent, Results};

/// The most mutants in a round. It is fixed, because results depend on it.
const ROUND_LEN: usize = 128;

impl Campaign<'_> {
    pub(super) fn search(mut self, chosen: Chosen, on_event: &mut OnEvent<'_>) -> Result<Results> {
        let started = Instant::now();
        let shape = self.data.shape();
        let new_corpus = |_| Corpus::new(shape, &chosen.seeds);
        let mut corpora = self.generators.iter().map(new_corpus).collect::<Result<Vec<_>>>()?;
        let mut results = Results::new(self.model, &self.gate, &self.generators, &self.guides);
        results.count_seeds(chosen.seeds.len(), chosen.misclassified, chosen.skipped);

        'search: for round in 1.. {
            let active: Vec<_> =
                (0..corpora.len()).filter(|&n| !corpora[n].queue().is_empty()).collect();
            let share = (self.queries - results.summary().queries).div_ceil(active.len().max(1));
            if active.is_empty() || share == 0 {
                break;
            }
            for generator in active {
                let corpus = &mut corpora[generator];
                let left = self.queries - results.summary().queries;
                let count = [ROUND_LEN, shape.batch_len(), corpus.queue().len(), share]
                    .into_iter()
                    .fold(left, usize::min);
                if count == 0 {
                    break 'search;
                }
                let (outcomes, findings) = self.round(round, generator, corpus, count)?;
                self.scheduler.observe(&outcomes);
                results.record(generator, &outcomes, findings);
                on_event(Event::Round(results.progress()));
            }
            if self.time.is_some_and(|time| started.elapsed() >= time) {
                break;
            }
        }
        Ok(results.finish(&self.guides))
    }

    fn round(
        &mut self,
        round: usize,
        generator: usize,
        corpus: &mut Corpus,
        count: usize,
    ) -> Result<(Vec<Outcome>, Vec<Finding>)> {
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
        let promising = any_gain(self.guides.iter().map(|guide| guide.gains(&trials)), count)?;
        let notable: Vec<_> = (0..count).filter(|&row| failed[row] || promising[row]).collect();

        // The gate is the dearest step, so it sees only what would be recorded.
        let similarities = self
            .gate
            .similarities(&parents.seeds().select(&notable), &trials.images().select(&notable))?;
        let judged = notable.iter().copied().zip(similarities);
        let (passed, similarities): (Vec<_>, Vec<_>) =
            judged.filter(|&(_, similarity)| self.gate.passes(similarity)).unzip();

        // Record, in row order.
        let admitted = trials.select(&passed);
        let gained =
            any_gain(self.guides.iter_mut().map(|guide| guide.commit(&admitted)), passed.len())?;
        let mut outcomes = vec![Outcome::Dull; count];
        notable.iter().for_each(|&row| outcomes[row] = Outcome::Rejected);
        let (mut findings, mut broken, mut kept) = (Vec::<Finding>::new(), Vec::new(), Vec::new());
        for ((row, similarity), gained) in passed.into_iter().zip(similarities).zip(gained) {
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
            } else if gained && !already_broken {
                kept.push(Offspring::new(picks[row], image, recipe, trials.margin(row)));
                Outcome::Kept
            } else {
                Outcome::Dull
            };
        }
        corpus.advance(round, kept, &broken)?;
        Ok((outcomes, findings))
    }
}

/// For each row, whether any guide gave it a gain.
fn any_gain(by_guide: impl Iterator<Item = Result<Vec<f64>>>, rows: usize) -> Result<Vec<bool>> {
    let mut any = vec![false; rows];
    for gains in by_guide {
        for (any, gain) in any.iter_mut().zip(one_a_row("a guide", gains?, rows)?) {
            *any |= gain > 0.0;
        }
    }
    Ok(any)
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
