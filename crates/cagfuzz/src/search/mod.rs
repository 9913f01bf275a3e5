//! Searches, written once for any [`Parametric`] family.

mod gradient;
mod random;

use cagfuzz_core::{Error, ImageBatch, ImageShape, Matrix, Mutants, Parametric, Recipe, Result};

pub use gradient::GradientSearch;
pub use random::RandomSearch;

/// Brings each genome within the family's bounds, and renders it from its seed.
fn mutants(
    family: &impl Parametric,
    seeds: &ImageBatch,
    genomes: impl Iterator<Item = Vec<f32>>,
) -> Result<Mutants> {
    let recipe = |mut genome: Vec<f32>| {
        family.project(&mut genome);
        let description = family.describe(seeds.shape(), &genome);
        Recipe::new(genome, description)
    };
    let recipes: Vec<_> = genomes.map(recipe).collect();
    Mutants::new(replay(family, seeds, &recipes)?, recipes)
}

fn replay(family: &impl Parametric, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
    family.render(seeds, &genomes(family, seeds.shape(), recipes)?)
}

/// The recipes' genomes, with zeros for a seed's empty one.
fn genomes(family: &impl Parametric, shape: ImageShape, recipes: &[Recipe]) -> Result<Matrix> {
    let genes = family.genes(shape);
    let mut genomes = Vec::with_capacity(recipes.len() * genes);
    for genome in recipes.iter().map(Recipe::genome) {
        match genome.len() {
            0 => genomes.resize(genomes.len() + genes, 0.0),
            length if length == genes => genomes.extend_from_slice(genome),
            length => {
                return Err(Error::invalid(format!(
                    "a recipe for `{}` has {genes} genes, not {length}",
                    family.name()
                )));
            }
        }
    }
    Matrix::new(genes, genomes)
}
