use std::collections::BTreeMap;

use cagfuzz_core::{
    Aim, Fate, Generator, ImageBatch, ImageShape, Matrix, Model, Mutants, Oracle, Outcome,
    Parameters, Parametric, Parents, Recipe, Result, State,
};
use serde::{Deserialize, Serialize};

use super::genomes::{self, rms, scaled};
use crate::LabelOracle;

/// A step aims this far past where the margin would reach 0 if it fell in a straight line: a share, and logits.
const OVERSHOOT: (f32, f32) = (1.1, 0.1);
/// The greatest RMS of a step, beyond which the straight line is not trusted.
const LONGEST_STEP: f32 = 0.3;
/// The steps after which a walk that has not failed starts again.
const WALK: usize = 10;
/// A new start is a random genome of this size.
const RESTART: f32 = 0.3;
/// New starts shun the classes that earlier walks headed for, until this many have been tried.
const RIVALS: usize = 3;

/// Searches a [`Parametric`] family down the gradient of the margin, one step a mutant.
///
/// Each step is just long enough to cross the boundary, as in DeepFool, so findings stay close to
/// their seeds. When the gate rejects a failure, the walk starts again near the seed, towards another
/// class. A mutant costs three queries: a forward and a backward pass for the step, and its own forward pass.
pub struct GradientSearch<'a, P> {
    family: P,
    model: &'a dyn Model,
    walks: BTreeMap<usize, Walk>,
}

#[derive(Default, Serialize, Deserialize)]
struct Walk {
    /// Where it stands, if that is not the parent that the queue holds.
    at: Option<Vec<f32>>,
    steps: usize,
    shunned: Vec<usize>,
}

impl<'a, P: Parametric> GradientSearch<'a, P> {
    /// A search of `family` that takes its gradients from `model`, the one under test.
    pub fn new(family: P, model: &'a dyn Model) -> Self {
        Self { family, model, walks: BTreeMap::new() }
    }
}

impl<P: Parametric> Generator for GradientSearch<'_, P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn queries_per_mutant(&self) -> usize {
        2
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        self.mutate_against(parents, &LabelOracle::default())
    }

    fn mutate_against(&self, parents: &Parents, oracle: &dyn Oracle) -> Result<Mutants> {
        let (seeds, visits) = (parents.seeds(), parents.visits());
        let walk = |row: usize| self.walks.get(&visits[row].parent.seed);
        let start =
            |(row, parent): (usize, &Recipe)| match walk(row).and_then(|walk| walk.at.clone()) {
                Some(genome) => Recipe::new(genome, ""),
                None => parent.clone(),
            };
        let starts: Vec<_> = parents.recipes().iter().enumerate().map(start).collect();
        let genomes = genomes::genomes(&self.family, seeds.shape(), &starts)?;

        let mut gaps = vec![0.0; seeds.len()];
        let by_pixel = self.model.gradient(
            &self.family.render(seeds, &genomes)?.to_pixels(),
            &mut |logits| {
                let mut cotangent = Vec::new();
                for (row, (logits, gap)) in logits.iter().zip(&mut gaps).enumerate() {
                    let shunned = walk(row).map_or(&[][..], |walk| &walk.shunned);
                    let (margin, slopes) =
                        oracle.slope(visits[row].trial(), logits, Aim::Nearest { shunned });
                    *gap = margin;
                    cotangent.extend(slopes);
                }
                Matrix::new(logits.columns(), cotangent)
            },
        )?;
        let by_gene = genomes::pull_back(&self.family, seeds, &genomes, &by_pixel)?;

        let step = |row: usize| {
            let slopes = by_gene.row(row);
            let wanted = gaps[row].max(0.0) * OVERSHOOT.0 + OVERSHOOT.1;
            let length = (wanted / (rms(slopes) * slopes.len() as f32)).min(LONGEST_STEP);
            genomes::downhill(
                &self.family,
                seeds.shape(),
                genomes.row(row),
                slopes,
                length,
                visits[row].key,
            )
        };
        genomes::mutants(&self.family, seeds, (0..seeds.len()).map(step))
    }

    fn observe(&mut self, parents: &Parents, mutants: &Mutants, fates: &[Fate]) {
        let rows = || parents.visits().iter().zip(mutants.recipes()).zip(fates);
        for ((visit, recipe), fate) in rows() {
            let walk = self.walks.entry(visit.parent.seed).or_default();
            walk.steps += 1;
            if fate.outcome == Outcome::Rejected || walk.steps >= WALK {
                let random = self
                    .family
                    .sample(parents.seeds().shape(), &mut visit.key.purpose("restart").rng());
                (walk.at, walk.steps) = (Some(scaled(&random, RESTART)), 0);
                walk.shunned.push(fate.rival);
                walk.shunned.truncate(walk.shunned.len() % RIVALS);
            } else {
                walk.at = (fate.outcome != Outcome::Kept).then(|| recipe.genome().into());
            }
        }
        for ((visit, _), _) in rows().filter(|(_, fate)| fate.outcome == Outcome::Found) {
            self.walks.remove(&visit.parent.seed);
        }
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        genomes::replay(&self.family, seeds, recipes)
    }

    fn parameters(&self, shape: ImageShape, recipe: &Recipe) -> Parameters {
        self.family.parameters(shape, recipe.genome())
    }

    fn simpler(&self, shape: ImageShape, recipe: &Recipe) -> Vec<Recipe> {
        super::simpler::simpler(&self.family, shape, recipe)
    }

    fn save(&self) -> Result<State> {
        State::of(&self.walks)
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.walks = state.read()?;
        Ok(())
    }
}
