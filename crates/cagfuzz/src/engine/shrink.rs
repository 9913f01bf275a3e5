//! Reducing findings to the smallest recipes that still fail, as property-based testing does.

use std::collections::HashSet;

use cagfuzz_core::{Fingerprint, Generator, ImageBatch, Mutants, NO_ANSWER, Recipe, Result, Trial};
use cagfuzz_features::Gate;

use super::examiner::{Examined, Examiner, check_mutants, moved_truths};
use super::pace::Pace;
use crate::detection::crops::compared;
use crate::results::Shrinking;
use crate::{Finding, Unshrunk};

/// The most recipes tried in one descent.
const MAX_TRIES: usize = 120;
/// The tries that a gated descent makes at once. Such descents are few, and the gate is slow on single images.
const GATED_TRIES: usize = 4;

/// One finding on its way down.
struct Descent {
    best: Finding,
    /// The next to try is last.
    untried: Vec<Recipe>,
    tried: HashSet<Fingerprint>,
}

impl Descent {
    fn next(&mut self) -> Option<Recipe> {
        while self.tried.len() < MAX_TRIES {
            let recipe = self.untried.pop()?;
            if self.tried.insert(genes(&recipe)) {
                return Some(recipe);
            }
        }
        None
    }
}

fn genes(recipe: &Recipe) -> Fingerprint {
    Fingerprint::of(Vec::from_iter(recipe.genome().iter().flat_map(|gene| gene.to_le_bytes())))
}

/// The next `each` tries of every descent, with its place, up to `most` in all. An odd number would
/// leave a second thread idle, so one descent then looks further ahead.
fn next_tries(descents: &mut [Descent], each: usize, most: usize) -> Vec<(usize, Recipe)> {
    let mut tries = Vec::new();
    for (place, descent) in descents.iter_mut().enumerate() {
        let own = each.min(most - tries.len());
        tries.extend(std::iter::from_fn(|| Some((place, descent.next()?))).take(own));
    }
    if tries.len() % 2 == 1 && tries.len() < most {
        let mut descents = descents.iter_mut().enumerate();
        tries.extend(descents.find_map(|(place, descent)| Some((place, descent.next()?))));
    }
    tries
}

/// Whether a mutant may be recorded. A NaN is wrong for any label, so it needs no gate.
pub(super) fn admits(gate: &Gate, predicted: usize, similarity: f32) -> bool {
    predicted == NO_ANSWER || gate.passes(similarity)
}

/// Shrinks the findings of the generator at `place`.
pub(super) struct Shrinker<'s> {
    pub(super) examiner: Examiner<'s>,
    pub(super) generator: &'s dyn Generator,
    pub(super) place: usize,
    pub(super) gate: &'s mut Gate,
    pub(super) pace: &'s Pace,
    pub(super) spent: &'s mut Shrinking,
}

impl Shrinker<'_> {
    /// Shrinks them in place.
    ///
    /// Less of a change seldom troubles the gate, so at first only the end of each descent is gated.
    /// Where that is rejected, the descent is made again with the gate at every step.
    pub(super) fn shrink(&mut self, findings: &mut [Finding]) -> Result<()> {
        let mut shrunk = self.descend(findings.to_vec(), false)?;
        let moved: Vec<_> =
            (0..findings.len()).filter(|&row| shrunk[row].recipe != findings[row].recipe).collect();
        let similarities = self.similarities(moved.iter().map(|&row| &shrunk[row]))?;
        let mut rejected = Vec::new();
        for (row, similarity) in moved.into_iter().zip(similarities) {
            shrunk[row].similarity = similarity;
            if !admits(self.gate, shrunk[row].predicted, similarity) {
                rejected.push(row);
            }
        }
        let again = rejected.iter().map(|&row| findings[row].clone()).collect();
        for (row, finding) in rejected.into_iter().zip(self.descend(again, true)?) {
            shrunk[row] = finding;
        }
        for (finding, shrunk) in
            findings.iter_mut().zip(shrunk).filter(|(old, new)| old.recipe != new.recipe)
        {
            let Finding { mutant, recipe, .. } = std::mem::replace(finding, shrunk);
            finding.unshrunk = Some(Unshrunk { mutant, recipe });
        }
        Ok(())
    }

    /// All descents move together, so that the model sees batches. Each takes its first try that still fails.
    fn descend(&mut self, findings: Vec<Finding>, gated: bool) -> Result<Vec<Finding>> {
        let (shape, generator) = (self.examiner.model.input_shape(), self.generator);
        let simpler =
            |recipe: &Recipe| generator.simpler(shape, recipe).into_iter().rev().collect();
        let start =
            |best: Finding| Descent { untried: simpler(&best.recipe), best, tried: HashSet::new() };
        let mut descents: Vec<_> = findings.into_iter().map(start).collect();
        loop {
            let room = self.pace.room(self.place, descents.len());
            let tries = next_tries(&mut descents, if gated { GATED_TRIES } else { 1 }, room);
            let (places, recipes): (Vec<_>, Vec<_>) = tries.into_iter().unzip();
            if places.is_empty() {
                self.spent.cut_short |= descents.iter_mut().any(|descent| descent.next().is_some());
                return Ok(descents.into_iter().map(|descent| descent.best).collect());
            }
            let seeds = || places.iter().map(|&place| &descents[place].best.seed);
            let images =
                ImageBatch::new(shape, seeds().flat_map(|seed| seed.image()).copied().collect())?;
            let replay = || generator.replay(&images, &recipes);
            let mutants = Mutants::new(
                self.examiner.clock.time(|spent| &mut spent.generators, replay)?,
                recipes,
            )?;
            check_mutants(generator, &images, &mutants)?;
            let rows = seeds().map(|seed| Trial::new(seed.index(), seed.label(), Some(self.place)));
            let Examined { judgements, readings, .. } = self.examiner.examine(
                rows.collect(),
                mutants.images(),
                moved_truths(generator, seeds(), &mutants)?,
            )?;
            self.spent.queries += places.len();

            let fails_alike = |&row: &usize| {
                let was_nan = descents[places[row]].best.predicted == NO_ANSWER;
                judgements[row].fails() && (readings[row].class == NO_ANSWER) == was_nan
            };
            let failed = (0..places.len()).filter(fails_alike);
            let remade = |row: usize| {
                let (image, recipe) = (mutants.images().image(row), &mutants.recipes()[row]);
                (
                    row,
                    descents[places[row]].best.remade(
                        image,
                        recipe,
                        &judgements[row],
                        readings[row],
                    ),
                )
            };
            let mut smaller = Vec::from_iter(failed.map(remade));
            if gated {
                let similarities = self.similarities(smaller.iter().map(|(_, finding)| finding))?;
                smaller
                    .iter_mut()
                    .zip(similarities)
                    .for_each(|((_, finding), similarity)| finding.similarity = similarity);
                smaller.retain(|(_, finding)| {
                    admits(self.gate, finding.predicted, finding.similarity)
                });
            }
            let mut moved = HashSet::new();
            for (row, finding) in smaller.into_iter().filter(|&(row, _)| moved.insert(places[row]))
            {
                let place = places[row];
                // Its later tries are forgotten, so that it ends where single tries would.
                for later in (row + 1..places.len()).filter(|&later| places[later] == place) {
                    descents[place].tried.remove(&genes(&mutants.recipes()[later]));
                }
                descents[place].untried = simpler(&finding.recipe);
                descents[place].best = finding;
            }
        }
    }

    fn similarities<'f>(
        &mut self,
        findings: impl Iterator<Item = &'f Finding>,
    ) -> Result<Vec<f32>> {
        let [seeds, mutants] =
            compared(self.examiner.model.input_shape(), findings.map(Finding::pair))?;
        self.examiner
            .clock
            .time(|spent| &mut spent.gate, || self.gate.similarities(&seeds, &mutants))
    }
}
