use std::collections::BTreeMap;

use cagfuzz_core::{
    Aim, Fate, Generator, ImageBatch, ImageShape, Matrix, Model, Mutants, Oracle, Outcome,
    Parameters, Parametric, Parents, Recipe, Result, State, Visit,
};

use super::genomes::{self, rms, scaled};
use crate::LabelOracle;
use crate::oracles::check_stand_ins;

/// The RMS of a step.
const STEP: f32 = 0.18;
/// The weight of each neighbour of a pixel when its gradient is smoothed.
const SMOOTHING: f32 = 0.3;
/// What is left of a genome after the gate has rejected its failure.
const RETREAT: f32 = 0.5;

/// Searches a [`Parametric`] family along the gradients of other models than the one under test.
///
/// The tested model only says when to stop, so findings owe less to its quirks and fool other models
/// more often. To the same end, a step leads towards all likely rivals at once, and its gradient is
/// smoothed. When the gate rejects a failure, the walk falls back halfway to the seed.
pub struct SurrogateSearch<'a, P> {
    family: P,
    surrogates: Vec<&'a dyn Model>,
    /// Where each seed's walk stands. The tested model's margins have no say in it.
    walks: BTreeMap<usize, Vec<f32>>,
}

impl<'a, P: Parametric> SurrogateSearch<'a, P> {
    /// A search of `family` with at least one surrogate, each with the inputs and classes of `model`.
    pub fn new(family: P, model: &dyn Model, surrogates: Vec<&'a dyn Model>) -> Result<Self> {
        check_stand_ins(model, &surrogates, "surrogate")?;
        Ok(Self { family, surrogates, walks: BTreeMap::new() })
    }

    /// The surrogates' pixel gradients, each of the same size, added up.
    fn joint_gradient(
        &self,
        images: &ImageBatch,
        visits: &[Visit],
        oracle: &dyn Oracle,
    ) -> Result<Matrix> {
        let pixels = images.to_pixels();
        let mut sum = vec![0.0; pixels.values().len()];
        for surrogate in &self.surrogates {
            let gradients = surrogate.gradient(&pixels, &mut |logits| {
                let rows = logits
                    .iter()
                    .zip(visits)
                    .flat_map(|(logits, visit)| oracle.slope(visit.trial(), logits, Aim::All).1);
                Matrix::new(logits.columns(), rows.collect())
            })?;
            for (sum, gradient) in sum.chunks_mut(pixels.columns()).zip(gradients.iter()) {
                let size = rms(gradient);
                if size.is_normal() {
                    sum.iter_mut().zip(gradient).for_each(|(sum, slope)| *sum += slope / size);
                }
            }
        }
        Matrix::new(
            pixels.columns(),
            sum.chunks(pixels.columns()).flat_map(|row| smoothed(images.shape(), row)).collect(),
        )
    }
}

impl<P: Parametric> Generator for SurrogateSearch<'_, P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn surrogate_passes_per_mutant(&self) -> usize {
        2 * self.surrogates.len()
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        self.mutate_against(parents, &LabelOracle::default())
    }

    fn mutate_against(&self, parents: &Parents, oracle: &dyn Oracle) -> Result<Mutants> {
        let (seeds, visits) = (parents.seeds(), parents.visits());
        let start = |visit: &Visit| {
            Recipe::new(self.walks.get(&visit.parent.seed).cloned().unwrap_or_default(), "")
        };
        let genomes = genomes::genomes(
            &self.family,
            seeds.shape(),
            &Vec::from_iter(visits.iter().map(start)),
        )?;
        let by_pixel =
            self.joint_gradient(&self.family.render(seeds, &genomes)?, visits, oracle)?;
        let by_gene = genomes::pull_back(&self.family, seeds, &genomes, &by_pixel)?;
        let step = |row: usize| {
            genomes::downhill(
                &self.family,
                seeds.shape(),
                genomes.row(row),
                by_gene.row(row),
                STEP,
                visits[row].key,
            )
        };
        genomes::mutants(&self.family, seeds, (0..seeds.len()).map(step))
    }

    fn observe(&mut self, parents: &Parents, mutants: &Mutants, fates: &[Fate]) {
        for ((visit, recipe), fate) in parents.visits().iter().zip(mutants.recipes()).zip(fates) {
            let too_far = fate.outcome == Outcome::Rejected && fate.margin < 0.0;
            match fate.outcome {
                Outcome::Found => self.walks.remove(&visit.parent.seed),
                _ => self.walks.insert(
                    visit.parent.seed,
                    scaled(recipe.genome(), if too_far { RETREAT } else { 1.0 }),
                ),
            };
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

/// Adds to each value a share of its neighbours', across and then down.
fn smoothed(shape: ImageShape, values: &[f32]) -> Vec<f32> {
    let pass = |values: &[f32], stride: usize| -> Vec<f32> {
        let at = |place: Option<usize>| {
            place.and_then(|place| values.get(place)).copied().unwrap_or(0.0)
        };
        (0..values.len())
            .map(|place| {
                values[place]
                    + SMOOTHING * (at(place.checked_sub(stride)) + at(Some(place + stride)))
            })
            .collect()
    };
    let line = shape.width() * shape.channels();
    pass(&Vec::from_iter(values.chunks(line).flat_map(|row| pass(row, shape.channels()))), line)
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn rivals_pull_by_their_share_of_the_softmax() {
        let trial = cagfuzz_core::Trial::new(0, 1, None);
        let (_, slopes) = LabelOracle::default().slope(trial, &[0.0, 900.0, 3f32.ln()], Aim::All);
        assert_abs_diff_eq!(&slopes[..], &[-0.25, 1.0, -0.75][..], epsilon = 1e-6);
    }

    #[test]
    fn smoothing_spreads_a_point_and_does_not_wrap_round() {
        let spread = smoothed(ImageShape::new(1, 2, 3).unwrap(), &[0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
        let side = SMOOTHING;
        assert_abs_diff_eq!(&spread[..], &[0.0, side, 1.0, 0.0, side * side, side][..]);
    }
}
