//! What every search does with a family's genomes.

use cagfuzz_core::{
    Error, ImageBatch, ImageShape, Matrix, Mutants, Parametric, Part, Recipe, Result, RngKey,
};

/// Brings each genome within the family's bounds, and renders it from its seed.
pub(super) fn mutants(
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

pub(super) fn recipe(family: &impl Parametric, shape: ImageShape, genome: Vec<f32>) -> Recipe {
    let names: Vec<_> = present(family, shape, &genome).into_iter().map(|part| part.name).collect();
    let description = family.describe(shape, &genome);
    Recipe::new(genome, description).with_cause(names.join(" + "))
}

/// [`Parametric::pull_back`], with its answer's shape checked.
pub(super) fn pull_back(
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
pub(super) fn downhill(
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

pub(super) fn rms(values: &[f32]) -> f32 {
    (values.iter().map(|value| value * value).sum::<f32>() / values.len().max(1) as f32).sqrt()
}

pub(super) fn scaled(values: &[f32], factor: f32) -> Vec<f32> {
    values.iter().map(|value| value * factor).collect()
}

pub(super) fn replay(
    family: &impl Parametric,
    seeds: &ImageBatch,
    recipes: &[Recipe],
) -> Result<ImageBatch> {
    family.render(seeds, &genomes(family, seeds.shape(), recipes)?)
}

/// The recipes' genomes, with zeros for a seed's empty one.
pub(super) fn genomes(
    family: &impl Parametric,
    shape: ImageShape,
    recipes: &[Recipe],
) -> Result<Matrix> {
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

/// The parts that `genome` uses.
pub(super) fn present(family: &impl Parametric, shape: ImageShape, genome: &[f32]) -> Vec<Part> {
    let mut parts = family.parts(shape);
    parts.retain(|part| strength(genome, part) > 0.0);
    parts
}

pub(super) fn strength(genome: &[f32], part: &Part) -> f32 {
    genome
        .get(part.genes.clone())
        .unwrap_or_default()
        .iter()
        .fold(0.0, |most, gene| gene.abs().max(most))
}
