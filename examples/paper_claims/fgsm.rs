//! FGSM as a generator, so that its examples are counted, covered and trained on as any others are.

use cagfuzz::robustness::{Attack, Method, Norm};
use cagfuzz::{Generator, ImageBatch, Model, Mutants, Parents, Recipe, Result, RngKey};

pub(crate) struct Fgsm<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) eps: f32,
}

impl Generator for Fgsm<'_> {
    fn name(&self) -> &str {
        "fgsm"
    }

    fn queries_per_mutant(&self) -> usize {
        2
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let recipes = Vec::from_iter(
            parents.visits().iter().map(|visit| Recipe::new(vec![visit.label as f32], "one step")),
        );
        Mutants::new(self.replay(parents.seeds(), &recipes)?, recipes)
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        let labels =
            Vec::from_iter(recipes.iter().flat_map(Recipe::genome).map(|&label| label as usize));
        Ok(Attack::new(Method::Fgsm, Norm::Linf, self.eps)?
            .run(self.model, seeds, &labels, RngKey::new(0))?
            .images()
            .clone())
    }
}
