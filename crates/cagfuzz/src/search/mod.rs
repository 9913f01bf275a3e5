use cagfuzz_core::{
    Error, Generator, ImageBatch, ImageShape, Matrix, Mutants, Parametric, Parents, Recipe, Result,
    Rng,
};

/// The range of step lengths, as shares of a genome drawn afresh.
const STEP: (f32, f32) = (0.2, 1.0);

/// Searches any [`Parametric`] family: each mutant's genome is a random step from its parent's.
///
/// With a guide that keeps the better mutants as parents, this is hill climbing.
#[derive(Debug, Clone)]
pub struct RandomSearch<P> {
    family: P,
}

impl<P: Parametric> RandomSearch<P> {
    /// A search of `family`.
    pub fn new(family: P) -> Self {
        Self { family }
    }

    fn step(&self, shape: ImageShape, parent: &[f32], rng: &mut Rng) -> Vec<f32> {
        let mut genome = self.family.sample(shape, rng);
        let length = rng.uniform(STEP.0, STEP.1);
        // A seed has no genes, so its mutants are drawn from the whole family.
        for (gene, inherited) in genome.iter_mut().zip(parent) {
            *gene = inherited + length * *gene;
        }
        self.family.project(&mut genome);
        genome
    }
}

impl<P: Parametric> Generator for RandomSearch<P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let shape = parents.seeds().shape();
        let rows = parents.recipes().iter().zip(parents.keys());
        let recipes: Vec<_> = rows
            .map(|(parent, key)| {
                let genome = self.step(shape, parent.genome(), &mut key.rng());
                let description = self.family.describe(shape, &genome);
                Recipe::new(genome, description)
            })
            .collect();
        Mutants::new(self.replay(parents.seeds(), &recipes)?, recipes)
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        let genes = self.family.genes(seeds.shape());
        let mut genomes = Vec::with_capacity(recipes.len() * genes);
        for genome in recipes.iter().map(Recipe::genome) {
            match genome.len() {
                0 => genomes.resize(genomes.len() + genes, 0.0),
                length if length == genes => genomes.extend_from_slice(genome),
                length => {
                    return Err(Error::invalid(format!(
                        "a recipe for `{}` has {genes} genes, not {length}",
                        self.name()
                    )));
                }
            }
        }
        self.family.render(seeds, &Matrix::new(genes, genomes)?)
    }
}
