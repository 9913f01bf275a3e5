//! The loop's body: pick parents, generate mutants, run the model, ask for failure or gain, gate, record.

use cagfuzz_core::{Feedback, Outcome, Result, RngKey, Trial, Trials, Verdict};
use cagfuzz_corpus::{Corpus, Offspring};

use super::Campaign;
use super::steps::one_a_row;
use crate::Finding;
use crate::search::rival;

/// One generator's part of a round.
pub(crate) struct Turn {
    /// The seed and the outcome of each mutant that was run.
    pub(crate) seeds: Vec<usize>,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) shrink_queries: usize,
}

impl Campaign<'_> {
    pub(super) fn turn(
        &mut self,
        round: usize,
        generator: usize,
        corpus: &mut Corpus,
        count: usize,
    ) -> Result<Turn> {
        let name = self.generators[generator].name().to_owned();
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
        let (promise, watched) = self.clock.time(
            |spent| &mut spent.guides,
            || (gains(&self.guides, &trials), gains(&self.watched, &trials)),
        );
        let (promise, watched) = (promise?, watched?);
        let notable = |row: usize| judgements[row].fails() || promise[row] != Worth::Nothing;

        // The gate is the dearest step, so it sees only what would be recorded.
        let recordable: Vec<_> =
            (0..rows).filter(|&row| notable(row) || watched[row] != Worth::Nothing).collect();
        let passed = self
            .clock
            .time(|spent| &mut spent.gate, || brood.passing(&mut self.gate, &recordable))?;

        // Record, in row order.
        let admitted = trials.select(&Vec::from_iter(passed.iter().map(|&(row, _)| row)));
        let commit_all = || {
            commit(&mut self.watched, &admitted).and_then(|_| commit(&mut self.guides, &admitted))
        };
        let worths = self.clock.time(|spent| &mut spent.guides, commit_all)?;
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
        let shrink_queries =
            if self.shrink { self.shrink_findings(generator, &mut findings)? } else { 0 };
        Ok(Turn {
            seeds: trials.rows().iter().map(|trial| trial.seed).collect(),
            outcomes,
            findings,
            shrink_queries,
        })
    }
}

/// What came of a pick that gave these mutants.
fn best(outcomes: &[Outcome]) -> Outcome {
    [Outcome::Found, Outcome::Kept, Outcome::Rejected]
        .into_iter()
        .find(|outcome| outcomes.contains(outcome))
        .unwrap_or(Outcome::Dull)
}

/// What the guides together make of a mutant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Nothing,
    Keeping,
    ReplacingItsParent,
}

fn gains(guides: &[Box<dyn Feedback + '_>], trials: &Trials) -> Result<Vec<Worth>> {
    worths(guides.iter().map(|guide| (guide.gains(trials), false)), trials.rows().len())
}

fn commit(guides: &mut [Box<dyn Feedback + '_>], trials: &Trials) -> Result<Vec<Worth>> {
    worths(
        guides.iter_mut().map(|guide| (guide.commit(trials), guide.replaces_parent())),
        trials.rows().len(),
    )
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
