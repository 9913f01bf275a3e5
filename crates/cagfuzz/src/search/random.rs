use cagfuzz_core::{
    Generator, ImageBatch, ImageShape, Mutants, Parameters, Parametric, Parents, Recipe, Result,
    Visit,
};

use super::genomes;

/// The range of step lengths, as shares of a genome drawn afresh.
const STEP: (f32, f32) = (0.2, 1.0);

/// Searches a [`Parametric`] family blindly: each mutant's genome is a random step from its parent's.
///
/// With no guide, every mutant is a fresh draw. With [`MarginGuide`](crate::MarginGuide), this is hill climbing.
#[derive(Debug, Clone)]
pub struct RandomSearch<P> {
    family: P,
}

impl<P: Parametric> RandomSearch<P> {
    /// A search of `family`.
    pub fn new(family: P) -> Self {
        Self { family }
    }
}

impl<P: Parametric> Generator for RandomSearch<P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let step = |(parent, visit): (&Recipe, &Visit)| {
            let mut rng = visit.key.rng();
            let mut genome = self.family.sample(parents.seeds().shape(), &mut rng);
            let length = rng.uniform(STEP.0, STEP.1);
            // A seed has no genes, so its mutants are drawn from the whole family.
            for (gene, inherited) in genome.iter_mut().zip(parent.genome()) {
                *gene = inherited + length * *gene;
            }
            genome
        };
        genomes::mutants(
            &self.family,
            parents.seeds(),
            parents.recipes().iter().zip(parents.visits()).map(step),
        )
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
}
