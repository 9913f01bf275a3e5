mod filters;
mod step;

use cagfuzz_core::{
    Error, Generator, ImageBatch, ImageShape, Mutants, Parents, Recipe, Result, Rng,
};
use rayon::prelude::*;

use step::Step;

/// The pixel rule: fewer than this share of the values change, or else none changes by `MAX_CHANGE`.
const FEW_VALUES: f32 = 0.02;
const MAX_CHANGE: u8 = 51;
/// Draws of a step that keeps the rule, after which the parent stands in for its mutant.
const TRIES: usize = 50;
/// A chain is replayed from its seed, so one of this length starts again from there.
const MAX_STEPS: usize = 32;

/// The mutations of DeepHunter (Xie et al., ISSTA 2019), as a baseline: one random step a mutant, in a chain.
///
/// As in its released code, a chain holds at most one translation, scaling, shear, rotation, exposure,
/// brightness or blur. Its other steps add noise or set a few values, under the pixel rule: together
/// they change under 2% of the values, or none by as much as 20% of the range.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DeepHunter {}

/// An image some steps from its seed, with what the pixel rule needs to know.
#[derive(Clone)]
struct Chain {
    shape: ImageShape,
    steps: Vec<Step>,
    image: Vec<u8>,
    /// The seed after the chain's one whole-image step.
    reference: Vec<u8>,
    /// The distance from the seed just before that step, if it has been taken.
    before: Option<(usize, u8)>,
}

impl Chain {
    fn new(shape: ImageShape, seed: &[u8], steps: &[Step]) -> Result<Self> {
        let start = Self {
            shape,
            steps: Vec::new(),
            image: seed.into(),
            reference: seed.into(),
            before: None,
        };
        steps.iter().try_fold(start, |chain, &step| chain.then(step))
    }

    fn then(mut self, step: Step) -> Result<Self> {
        if step.is_whole_image() {
            self.before = Some(self.distance());
            self.reference = step.apply(self.shape, &self.reference)?;
        }
        self.image = step.apply(self.shape, &self.image)?;
        self.steps.push(step);
        Ok(self)
    }

    /// How many values differ from the reference, and the greatest difference.
    fn distance(&self) -> (usize, u8) {
        let changes = self.image.iter().zip(&self.reference).map(|(a, b)| a.abs_diff(*b));
        changes.fold((0, 0), |(count, most), change| {
            (count + usize::from(change > 0), most.max(change))
        })
    }

    fn keeps_pixel_rule(&self) -> bool {
        let (before, since) = (self.before.unwrap_or_default(), self.distance());
        before.0 + since.0 < (FEW_VALUES * self.image.len() as f32) as usize
            || before.1.max(since.1) < MAX_CHANGE
    }

    fn mutate(self, rng: &mut Rng) -> Result<Self> {
        for _ in 0..TRIES {
            let step = Step::draw(self.before.is_none(), rng);
            let longer = self.clone().then(step)?;
            if step.is_whole_image() || longer.keeps_pixel_rule() {
                return Ok(longer);
            }
        }
        Ok(self)
    }
}

fn recipe(steps: &[Step]) -> Recipe {
    let description = steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; ");
    let mut kinds: Vec<_> = steps.iter().map(|step| step.name()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    Recipe::new(steps.iter().flat_map(|step| step.genes()).collect(), description)
        .with_cause(kinds.join(" + "))
}

fn steps(recipe: &Recipe) -> Result<Vec<Step>> {
    let (genes, extra) = recipe.genome().as_chunks();
    let steps: Option<Vec<_>> = genes.iter().map(Step::from_genes).collect();
    steps
        .filter(|_| extra.is_empty())
        .ok_or_else(|| Error::invalid("this recipe is not one of DeepHunter's"))
}

fn batch(shape: ImageShape, chains: &[Chain]) -> Result<ImageBatch> {
    ImageBatch::new(shape, chains.iter().flat_map(|chain| &chain.image).copied().collect())
}

impl Generator for DeepHunter {
    fn name(&self) -> &str {
        "deephunter"
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let seeds = parents.seeds();
        let mutate = |(row, parent): (usize, &Recipe)| {
            let steps = steps(parent)?;
            let inherited = if steps.len() < MAX_STEPS { &steps[..] } else { &[] };
            Chain::new(seeds.shape(), seeds.image(row), inherited)?
                .mutate(&mut parents.visits()[row].key.rng())
        };
        let chains =
            parents.recipes().par_iter().enumerate().map(mutate).collect::<Result<Vec<_>>>()?;
        Mutants::new(
            batch(seeds.shape(), &chains)?,
            chains.iter().map(|chain| recipe(&chain.steps)).collect(),
        )
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        if seeds.len() != recipes.len() {
            return Err(Error::invalid(format!(
                "{} seeds came with {} recipes",
                seeds.len(),
                recipes.len()
            )));
        }
        let replay = |(row, recipe)| Chain::new(seeds.shape(), seeds.image(row), &steps(recipe)?);
        batch(
            seeds.shape(),
            &recipes.par_iter().enumerate().map(replay).collect::<Result<Vec<_>>>()?,
        )
    }

    fn simpler(&self, _shape: ImageShape, whole: &Recipe) -> Vec<Recipe> {
        let steps = steps(whole).unwrap_or_default();
        let without = |step| recipe(&[&steps[..step], &steps[step + 1..]].concat());
        if steps.len() > 1 { (0..steps.len()).map(without).collect() } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::{Candidate, RngKey, Visit};

    use super::*;

    #[test]
    fn chains_hold_one_whole_image_step_keep_the_pixel_rule_and_replay() -> Result<()> {
        let (hunter, shape) = (DeepHunter::default(), ImageShape::new(3, 9, 12)?);
        let mut kinds = std::collections::BTreeSet::new();
        for run in 0..60 {
            let key = RngKey::new(run);
            let mut rng = key.rng();
            let seed = ImageBatch::new(
                shape,
                (0..shape.values()).map(|_| rng.below(256) as u8).collect(),
            )?;
            let (mut image, mut made_by) = (seed.clone(), Recipe::default());
            for visit in 0..8 {
                let mut parents = Parents::new(shape);
                parents.push(
                    seed.bytes(),
                    image.bytes(),
                    made_by,
                    Visit::new(Candidate::new(0, 0, 1.0), 0, key.index(visit)),
                )?;
                let mutants = hunter.mutate(&parents)?;
                (image, made_by) = (mutants.images().clone(), mutants.recipes()[0].clone());
            }
            assert_eq!(hunter.replay(&seed, std::slice::from_ref(&made_by))?, image);

            let steps = steps(&made_by)?;
            kinds.extend(steps.iter().map(|step| step.name()));
            let whole: Vec<_> =
                steps.iter().copied().filter(|step| step.is_whole_image()).collect();
            assert!(whole.len() <= 1, "{made_by}");
            let reference = hunter.replay(&seed, &[recipe(&whole)])?;
            let changes =
                || image.bytes().iter().zip(reference.bytes()).map(|(a, b)| a.abs_diff(*b));
            if steps[0].is_whole_image() {
                assert!(
                    changes().filter(|&change| change > 0).count() < 6
                        || changes().max() < Some(51),
                    "{made_by}"
                );
            }
        }
        assert_eq!(kinds.len(), 9);
        Ok(())
    }

    #[test]
    fn a_foreign_recipe_is_refused() -> Result<()> {
        let seed = ImageBatch::new(ImageShape::new(1, 1, 1)?, vec![0])?;
        for genome in [vec![0.0], vec![9.0, 0.0, 0.0], vec![6.0, 99.0, 0.0], vec![f32::NAN; 3]] {
            assert!(DeepHunter::default().replay(&seed, &[Recipe::new(genome, "")]).is_err());
        }
        Ok(())
    }
}
