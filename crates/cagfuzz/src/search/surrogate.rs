use std::collections::BTreeMap;

use cagfuzz_core::{
    Aim, Fate, Generator, ImageBatch, ImageShape, Matrix, Model, Mutants, Oracle, Outcome,
    Parameters, Parametric, Parents, Recipe, Result, State, Visit,
};

use rayon::prelude::*;

use super::genomes::{self, rms, scaled};
use super::view::View;

use crate::LabelOracle;
use crate::oracles::check_stand_ins;

/// How a mutant is sought.
#[derive(Clone, Copy)]
struct Gait {
    /// The gradient steps that are taken before the tested model is asked.
    steps: usize,
    /// The RMS of a seed's first genome.
    start: f32,
    /// That of each step, as a share of its genome's.
    length: f32,
    /// The share of the change at which gradients are taken. A surrogate that is long since fooled has little more to teach.
    partway: f32,
    /// The most that a [`View`] takes from each side and from the light.
    variety: [f32; 2],
    /// Mirrored, a digit or a letter would be another.
    mirrors: bool,
    /// The weight of each neighbour of a pixel when its gradient is smoothed.
    smoothing: f32,
}

const FOR_SMALL_IMAGES: Gait = Gait {
    steps: 1,
    start: 0.7,
    length: 0.55,
    partway: 1.0,
    variety: [0.1, 0.3],
    mirrors: false,
    smoothing: 0.7,
};
const FOR_PHOTOGRAPHS: Gait = Gait {
    steps: 15,
    start: 1.0,
    length: 0.4,
    partway: 0.4,
    variety: [0.15, 0.5],
    mirrors: true,
    smoothing: 0.0,
};
/// What a genome's size is multiplied by after a mutant that failed and that the gate rejected.
const RETREAT: f32 = 0.85;
/// The same after one that did not fail, and that the gate did not reject.
const ADVANCE: f32 = 1.15;

/// Searches a [`Parametric`] family along the gradients of other models than the one under test.
///
/// The tested model only says when to stop, so findings owe less to its quirks and fool other models
/// more often. To the same end, a mutant takes several steps with momentum, each towards all likely rivals
/// at once and on a slightly different view of the image. A walk starts far from its seed and draws back until
/// the gate lets it pass, so findings lie well past the tested model's boundary.
pub struct SurrogateSearch<'a, P> {
    family: P,
    surrogates: Vec<&'a dyn Model>,
    gait: Gait,
    /// Where each seed's walk stands. The tested model's margins have no say in it.
    walks: BTreeMap<usize, Vec<f32>>,
}

impl<'a, P: Parametric> SurrogateSearch<'a, P> {
    /// A search of `family` with at least one surrogate, each with the inputs and classes of `model`.
    pub fn new(family: P, model: &dyn Model, surrogates: Vec<&'a dyn Model>) -> Result<Self> {
        check_stand_ins(model, &surrogates, "surrogate")?;
        let gait =
            if model.input_shape().is_photograph() { FOR_PHOTOGRAPHS } else { FOR_SMALL_IMAGES };
        Ok(Self { family, surrogates, gait, walks: BTreeMap::new() })
    }

    /// The surrogates' pixel gradients, each of the same size, added up.
    fn joint_gradient(
        &self,
        images: &ImageBatch,
        (visits, step): (&[Visit], usize),
        oracle: &dyn Oracle,
    ) -> Result<Matrix> {
        let (shape, Gait { variety, mirrors, smoothing, .. }) = (images.shape(), self.gait);
        let views =
            Vec::from_iter(visits.iter().map(|visit| {
                View::draw(shape, variety, mirrors, &mut visit.key.index(step).rng())
            }));
        let by_row = |rows: &[f32], work: &(dyn Fn(&View, &[f32]) -> Vec<f32> + Sync)| {
            let rows = views
                .par_iter()
                .zip(rows.par_chunks(shape.values()))
                .map(|(view, row)| work(view, row));
            Matrix::new(shape.values(), rows.collect::<Vec<_>>().concat())
        };
        let pixels = by_row(images.to_pixels().values(), &View::of)?;
        let mut sum = vec![0.0; pixels.values().len()];
        for surrogate in &self.surrogates {
            let gradients = surrogate.gradient(&pixels, &mut |logits| {
                let rows = logits
                    .iter()
                    .zip(visits)
                    .flat_map(|(logits, visit)| oracle.slope(visit.trial(), logits, Aim::All).1);
                Matrix::new(logits.columns(), rows.collect())
            })?;
            add_evenly(&mut sum, &gradients);
        }
        by_row(&sum, &|view, row| smoothed(shape, &view.pull_back(row), smoothing))
    }
}

impl<P: Parametric> Generator for SurrogateSearch<'_, P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn surrogate_passes_per_mutant(&self) -> usize {
        2 * self.surrogates.len() * self.gait.steps
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        self.mutate_against(parents, &LabelOracle::default())
    }

    fn mutate_against(&self, parents: &Parents, oracle: &dyn Oracle) -> Result<Mutants> {
        let (seeds, visits) = (parents.seeds(), parents.visits());
        let start = |visit: &Visit| {
            Recipe::new(self.walks.get(&visit.parent.seed).cloned().unwrap_or_default(), "")
        };
        let (family, shape) = (&self.family, seeds.shape());
        let mut genomes =
            genomes::genomes(family, shape, &Vec::from_iter(visits.iter().map(start)))?;
        let (genes, mut momentum) = (genomes.columns(), vec![0.0; genomes.values().len()]);
        let radii =
            Vec::from_iter(genomes.iter().map(|own| {
                Some(rms(own)).filter(|own| own.is_normal()).unwrap_or(self.gait.start)
            }));
        for step in 0..self.gait.steps {
            let partway = Matrix::new(genes, scaled(genomes.values(), self.gait.partway))?;
            let by_pixel =
                self.joint_gradient(&family.render(seeds, &partway)?, (visits, step), oracle)?;
            add_evenly(&mut momentum, &genomes::pull_back(family, seeds, &partway, &by_pixel)?);
            let moved = momentum.chunks(genes).enumerate().map(|(row, slopes)| {
                let (length, key) = (self.gait.length * radii[row], visits[row].key);
                let moved = genomes::downhill(family, shape, genomes.row(row), slopes, length, key);
                let mut moved = scaled(&moved, radii[row] / rms(&moved).max(f32::MIN_POSITIVE));
                family.project(&mut moved);
                moved
            });
            genomes = Matrix::new(genes, Vec::from_iter(moved).concat())?;
        }
        genomes::mutants(family, seeds, genomes.iter().map(Vec::from))
    }

    fn observe(&mut self, parents: &Parents, mutants: &Mutants, fates: &[Fate]) {
        for ((visit, recipe), fate) in parents.visits().iter().zip(mutants.recipes()).zip(fates) {
            let factor = match fate.outcome {
                Outcome::Found => {
                    self.walks.remove(&visit.parent.seed);
                    continue;
                }
                Outcome::Rejected if fate.margin < 0.0 => RETREAT,
                Outcome::Rejected => 1.0,
                _ => ADVANCE,
            };
            self.walks.insert(visit.parent.seed, scaled(recipe.genome(), factor));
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

/// Adds each row of `gradients` to its row of `sums`, at an RMS of 1.
fn add_evenly(sums: &mut [f32], gradients: &Matrix) {
    for (sum, gradient) in sums.chunks_mut(gradients.columns()).zip(gradients.iter()) {
        let size = rms(gradient);
        if size.is_normal() {
            sum.iter_mut().zip(gradient).for_each(|(sum, slope)| *sum += slope / size);
        }
    }
}

/// Adds to each value a `share` of its neighbours', across and then down.
fn smoothed(shape: ImageShape, values: &[f32], share: f32) -> Vec<f32> {
    let pass = |values: &[f32], stride: usize| -> Vec<f32> {
        let at = |place: Option<usize>| {
            place.and_then(|place| values.get(place)).copied().unwrap_or(0.0)
        };
        (0..values.len())
            .map(|place| {
                values[place] + share * (at(place.checked_sub(stride)) + at(Some(place + stride)))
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
        let spread =
            smoothed(ImageShape::new(1, 2, 3).unwrap(), &[0.0, 0.0, 1.0, 0.0, 0.0, 0.0], 0.3);
        let side = 0.3;
        assert_abs_diff_eq!(&spread[..], &[0.0, side, 1.0, 0.0, side * side, side][..]);
    }
}
