//! The loop's body: pick parents, generate mutants, run the model, ask for failure or gain, gate, record.

use std::time::Instant;

use cagfuzz_core::{Outcome, Result, RngKey, Trial, Verdict};
use cagfuzz_corpus::{Corpus, Offspring};

use super::Campaign;
use super::shrink::Shrinking;
use super::steps::one_a_row;
use super::worth::Worth;
use crate::Finding;
use crate::search::rival;

/// One generator's part of a round.
pub(crate) struct Turn {
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) shrinking: Shrinking,
}

/// One mutant that was run.
pub(crate) struct Attempt {
    pub(crate) seed: usize,
    /// Whether any pixel differs from the seed's.
    pub(crate) changed: bool,
    pub(crate) fails: bool,
    pub(crate) passed_gate: bool,
    pub(crate) outcome: Outcome,
}

impl Campaign<'_> {
    pub(super) fn turn(
        &mut self,
        round: usize,
        generator: usize,
        corpus: &mut Corpus,
        count: usize,
    ) -> Result<Turn> {
        let (name, started) = (self.generators[generator].name().to_owned(), Instant::now());
        let key = RngKey::new(self.random_seed).purpose("search").purpose(&name);

        // Pick parents and generate mutants.
        let mut rng = key.purpose("pick").index(round).index(self.shard.index()).rng();
        let picks = one_a_row(
            "the scheduler",
            self.scheduler.pick(corpus.queue(), count, &mut rng),
            count,
        )?;
        let brood = self.generate(generator, corpus, &picks, key.purpose("mutate"))?;
        let rows = brood.picks.len();

        // Run the model. Failure or gain?
        let origin = |&pick: &usize| {
            Trial::new(corpus.seed(pick).index(), corpus.seed(pick).label(), Some(generator))
        };
        let (trials, judgements) = self.try_out(
            brood.picks.iter().map(origin).collect(),
            brood.mutants.images(),
            self.needs_taps(),
        )?;
        let (promise, watched) =
            (self.gains(&self.guides, &trials)?, self.gains(&self.watched, &trials)?);
        let notable = |row: usize| judgements[row].fails() || promise[row] != Worth::Nothing;

        // The gate is the dearest step, so it sees only what would be recorded.
        let recordable: Vec<_> =
            (0..rows).filter(|&row| notable(row) || watched[row] != Worth::Nothing).collect();
        let similarities = self
            .clock
            .time(|spent| &mut spent.gate, || brood.similarities(&mut self.gate, &recordable))?;
        let mut passed = Vec::from_iter(recordable.into_iter().zip(similarities));
        passed.retain(|&(row, similarity)| self.admits(trials.predicted(row), similarity));

        // Record, in row order.
        let admitted = Vec::from_iter(passed.iter().map(|&(row, _)| row));
        let worths = self.commit(&trials.select(&admitted))?;
        let mut outcomes: Vec<_> = (0..rows)
            .map(|row| if notable(row) { Outcome::Rejected } else { Outcome::Dull })
            .collect();
        let (mut findings, mut broken, mut kept) = (Vec::<Finding>::new(), Vec::new(), Vec::new());
        for ((row, similarity), worth) in passed.into_iter().zip(worths) {
            let (pick, recipe) = (brood.picks[row], &brood.mutants.recipes()[row]);
            let seed = corpus.seed(pick);
            outcomes[row] = if findings.iter().any(|finding| finding.seed.index() == seed.index()) {
                Outcome::Dull
            } else if judgements[row].fails() {
                let finding =
                    Finding::pending(seed.clone(), name.clone(), similarity, corpus.lineage(pick));
                findings.push(finding.remade(&trials, row, &judgements[row], recipe));
                broken.push(pick);
                Outcome::Found
            } else if worth != Worth::Nothing {
                let child = Offspring::new(
                    pick,
                    trials.images().image(row),
                    recipe.clone(),
                    trials.margin(row),
                );
                kept.push(child.replacing_parent(worth == Worth::ReplacingItsParent));
                Outcome::Kept
            } else {
                Outcome::Dull
            };
        }
        corpus.advance(round, kept, &broken)?;

        let rival =
            |row: usize| rival(trials.outputs().logits().row(row), trials.rows()[row].label, &[]);
        let verdicts: Vec<_> = (0..rows)
            .map(|row| Verdict::new(outcomes[row], trials.margin(row), rival(row)))
            .collect();
        let observe =
            || self.generators[generator].observe(&brood.parents, &brood.mutants, &verdicts);
        self.clock.time(|spent| &mut spent.generators, observe);
        self.scheduler.observe(&Vec::from_iter(outcomes.chunks(self.screen.run).map(best)));
        self.pace.time_turn(generator, started.elapsed(), count);
        let shrinking = self.shrink_findings(generator, &mut findings)?;
        let attempt = |row: usize| Attempt {
            seed: trials.rows()[row].seed,
            changed: trials.images().image(row) != brood.parents.seeds().image(row),
            fails: judgements[row].fails(),
            passed_gate: admitted.binary_search(&row).is_ok(),
            outcome: outcomes[row],
        };
        Ok(Turn { attempts: (0..rows).map(attempt).collect(), findings, shrinking })
    }
}

/// What came of a pick that gave these mutants.
fn best(outcomes: &[Outcome]) -> Outcome {
    [Outcome::Found, Outcome::Kept, Outcome::Rejected]
        .into_iter()
        .find(|outcome| outcomes.contains(outcome))
        .unwrap_or(Outcome::Dull)
}
