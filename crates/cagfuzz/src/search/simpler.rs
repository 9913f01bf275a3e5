//! The smaller recipes that shrinking tries: fewer changes first, then less of each.

use cagfuzz_core::{ImageShape, Parametric, Part, Recipe};

use super::genomes::{self, present, strength};

/// What is left of a change in each try at lessening it.
const SHARES: [f32; 4] = [0.5, 0.75, 0.875, 0.9375];
/// A change this faint is dropped or kept, not lessened further.
const FAINT: f32 = 0.01;

pub(super) fn simpler(family: &impl Parametric, shape: ImageShape, recipe: &Recipe) -> Vec<Recipe> {
    let genome = recipe.genome();
    let parts = present(family, shape, genome);
    let with = |factor: &dyn Fn(&Part) -> f32| {
        let mut changed = genome.to_vec();
        for part in &parts {
            let factor = factor(part);
            // Adding 0 turns -0 into 0, so that equal genomes are equal bit for bit.
            changed[part.genes.clone()].iter_mut().for_each(|gene| *gene = *gene * factor + 0.0);
        }
        family.project(&mut changed);
        genomes::recipe(family, shape, changed)
    };
    let stretch = |part: &Part| 1.0 / strength(genome, part);
    let mut weakest_first: Vec<_> = parts.iter().collect();
    weakest_first.sort_by(|a, b| strength(genome, a).total_cmp(&strength(genome, b)));

    let mut recipes = Vec::new();
    if parts.len() > 1 {
        // One change at its limit is simpler than two slight ones, and can be lessened later.
        for &only in weakest_first.iter().rev() {
            recipes.push(with(&|part| if part == only { stretch(part) } else { 0.0 }));
        }
        for &dropped in &weakest_first {
            recipes.push(with(&|part| f32::from(part != dropped)));
        }
    }
    for share in SHARES {
        for &lessened in weakest_first.iter().filter(|part| strength(genome, part) > FAINT) {
            recipes.push(with(&|part| if part == lessened { share } else { 1.0 }));
        }
    }
    recipes
}
