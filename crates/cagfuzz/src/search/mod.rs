//! Searches, written once for any [`Parametric`] family.

mod evolution;
mod forecast;
mod gradient;
mod random;
mod simpler;
mod surrogate;

use cagfuzz_core::{
    Error, ImageBatch, ImageShape, Matrix, Mutants, Parametric, Recipe, Result, RngKey,
};

pub use evolution::EvolutionSearch;
pub use gradient::GradientSearch;
pub(crate) use gradient::rival;
pub use random::RandomSearch;
pub use surrogate::SurrogateSearch;

/// Brings each genome within the family's bounds, and renders it from its seed.
fn mutants(
    family: &impl Parametric,
    seeds: &ImageBatch,
    genomes: impl Iterator<Item = Vec<f32>>,
) -> Result<Mutants> {
    let within_bounds = |mut genome: Vec<f32>| {
        family.project(&mut genome);
        recipe(family, seeds.shape(), genome)
    };
    let recipes: Vec<_> = genomes.map(within_bounds).collect();
    Mutants::new(replay(family, seeds, &recipes)?, recipes)
}

fn recipe(family: &impl Parametric, shape: ImageShape, genome: Vec<f32>) -> Recipe {
    let names: Vec<_> =
        simpler::present(family, shape, &genome).into_iter().map(|part| part.name).collect();
    let description = family.describe(shape, &genome);
    Recipe::new(genome, description).with_cause(names.join(" + "))
}

/// [`Parametric::pull_back`], with its answer's shape checked.
fn pull_back(
    family: &impl Parametric,
    seeds: &ImageBatch,
    genomes: &Matrix,
    by_pixel: &Matrix,
) -> Result<Matrix> {
    let by_gene = family.pull_back(seeds, genomes, by_pixel)?;
    if (by_gene.rows(), by_gene.columns()) != (genomes.rows(), genomes.columns()) {
        return Err(Error::invalid(format!(
            "`{}` pulled gradients back to another shape than its genomes'",
            family.name()
        )));
    }
    Ok(by_gene)
}

/// `genome`, after a step of RMS `length` against `slopes`.
fn downhill(
    family: &impl Parametric,
    shape: ImageShape,
    genome: &[f32],
    slopes: &[f32],
    length: f32,
    key: RngKey,
) -> Vec<f32> {
    // Where the model is flat or its gradient overflows, any direction is as good as another.
    let step = match rms(slopes) {
        steepness if steepness.is_normal() => scaled(slopes, -length / steepness),
        _ => scaled(&family.sample(shape, &mut key.rng()), length),
    };
    genome.iter().zip(step).map(|(gene, step)| gene + step).collect()
}

fn rms(values: &[f32]) -> f32 {
    (values.iter().map(|value| value * value).sum::<f32>() / values.len().max(1) as f32).sqrt()
}

fn scaled(values: &[f32], factor: f32) -> Vec<f32> {
    values.iter().map(|value| value * factor).collect()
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
