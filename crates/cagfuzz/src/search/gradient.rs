use cagfuzz_core::{
    Error, Generator, ImageBatch, Matrix, Model, Mutants, Parametric, Parents, Recipe, Result,
    predicted_class,
};

/// The range of a step's RMS. It varies, so that a parent whose mutant was not kept makes another.
const STEP: (f32, f32) = (0.1, 0.35);

/// Searches a [`Parametric`] family down the gradient of the margin, one step a mutant.
///
/// The family must implement [`pull_back`](Parametric::pull_back). A mutant costs three queries:
/// a forward and a backward pass at its parent, and its own forward pass.
pub struct GradientSearch<'a, P> {
    family: P,
    model: &'a dyn Model,
}

impl<'a, P: Parametric> GradientSearch<'a, P> {
    /// A search of `family` that takes its gradients from `model`, the one under test.
    pub fn new(family: P, model: &'a dyn Model) -> Self {
        Self { family, model }
    }
}

impl<P: Parametric> Generator for GradientSearch<'_, P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn queries_per_mutant(&self) -> usize {
        2
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let seeds = parents.seeds();
        let genomes = super::genomes(&self.family, seeds.shape(), parents.recipes())?;
        let by_pixel = self.model.gradient(&parents.images().to_pixels(), &mut |logits| {
            margin_cotangent(logits, parents.labels())
        })?;
        let by_gene = self.family.pull_back(seeds, &genomes, &by_pixel)?;
        if (by_gene.rows(), by_gene.columns()) != (genomes.rows(), genomes.columns()) {
            return Err(Error::invalid(format!(
                "`{}` pulled gradients back to another shape than its genomes'",
                self.name()
            )));
        }
        let stepped = genomes.iter().zip(by_gene.iter()).zip(parents.keys()).map(
            |((genome, slopes), key)| {
                let mut rng = key.rng();
                let length = rng.uniform(STEP.0, STEP.1);
                let rms = (slopes.iter().map(|slope| slope * slope).sum::<f32>()
                    / slopes.len() as f32)
                    .sqrt();
                // Where the model is flat or its gradient overflows, any direction is as good as another.
                let direction = if rms.is_normal() {
                    slopes.iter().map(|slope| -slope / rms).collect()
                } else {
                    self.family.sample(seeds.shape(), &mut rng)
                };
                genome
                    .iter()
                    .zip(direction)
                    .map(|(gene, towards)| gene + length * towards)
                    .collect()
            },
        );
        super::mutants(&self.family, seeds, stepped)
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        super::replay(&self.family, seeds, recipes)
    }
}

/// The gradient of each row's margin with respect to its logits: 1 at the label, -1 at its best rival.
fn margin_cotangent(logits: &Matrix, labels: &[usize]) -> Result<Matrix> {
    let classes = logits.columns();
    let mut cotangent = Vec::with_capacity(logits.values().len());
    for (logits, &label) in logits.iter().zip(labels) {
        let others = logits
            .iter()
            .enumerate()
            .map(|(class, &logit)| if class == label { f32::NEG_INFINITY } else { logit });
        let rival = predicted_class(&others.collect::<Vec<_>>());
        cotangent.extend(
            (0..classes).map(|class| f32::from(class == label) - f32::from(class == rival)),
        );
    }
    Matrix::new(classes, cotangent)
}
