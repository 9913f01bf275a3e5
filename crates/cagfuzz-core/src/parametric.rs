use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Error, ImageBatch, ImageShape, Matrix, Result, Rng};

/// The most genes that the default [`Parametric::pull_back`] takes, at two renderings each.
const MAX_PROBED_GENES: usize = 64;
/// How far a gene is moved to see its effect. Less would drown in the rounding to 8 bits.
const PROBE: f32 = 0.2;

/// The amounts of a mutant's changes by name, such as `rotate_degrees`.
pub type Parameters = BTreeMap<String, f32>;

/// A family of changes, set by a bounded genome whose zero is the seed itself.
///
/// A mutant is always rendered from its seed, so no chain of mutations can leave the bounds.
pub trait Parametric: Send + Sync {
    /// The name that its findings are reported under.
    fn name(&self) -> &str;

    /// The length of a genome for images of this shape, at least 1.
    fn genes(&self, shape: ImageShape) -> usize;

    /// The changes that shrinking may drop or lessen one by one. By default the whole genome is one.
    ///
    /// A gene in no part, such as a position, is left as it is.
    fn parts(&self, shape: ImageShape) -> Vec<Part> {
        vec![Part::new(self.name(), 0..self.genes(shape))]
    }

    /// A random genome within the bounds. By default each gene is uniform on `[-1, 1]`.
    fn sample(&self, shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        (0..self.genes(shape)).map(|_| rng.uniform(-1.0, 1.0)).collect()
    }

    /// Moves a genome to the nearest one within the bounds: by default, `[-1, 1]` for each gene.
    /// Searches take genes to be of about that size.
    fn project(&self, genome: &mut [f32]) {
        for gene in genome {
            *gene = gene.clamp(-1.0, 1.0);
        }
    }

    /// Applies each row of `genomes` to the seed in the same row.
    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch>;

    /// Turns gradients with respect to the rendered pixels into gradients with respect to the genomes,
    /// passing straight through the rounding to 8 bits.
    ///
    /// The default takes finite differences, and refuses more than 64 genes.
    fn pull_back(
        &self,
        seeds: &ImageBatch,
        genomes: &Matrix,
        gradients: &Matrix,
    ) -> Result<Matrix> {
        self.check_genomes(seeds, genomes)?;
        let genes = genomes.columns();
        if genes > MAX_PROBED_GENES {
            return Err(Error::Unsupported(format!(
                "`{}` has no gradients of its own, and {genes} genes are too many for finite differences",
                self.name()
            )));
        }
        let mut slopes = vec![0.0; genomes.values().len()];
        for gene in 0..genes {
            let [low, high] =
                [-PROBE, PROBE].map(|step| probe(self, seeds, genomes, gradients, gene, step));
            for (row, (low, high)) in low?.into_iter().zip(high?).enumerate() {
                if high.0 > low.0 {
                    slopes[row * genes + gene] = (high.1 - low.1) / (high.0 - low.0);
                }
            }
        }
        Matrix::new(genes, slopes)
    }

    /// Checks that `genomes` holds one finite genome for each seed. [`render`](Self::render) starts with this.
    fn check_genomes(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<()> {
        let genes = self.genes(seeds.shape());
        if (genomes.rows(), genomes.columns()) != (seeds.len(), genes) {
            return Err(Error::invalid(format!(
                "`{}` needs {} genomes of {genes} genes, not {} of {}",
                self.name(),
                seeds.len(),
                genomes.rows(),
                genomes.columns()
            )));
        }
        if genomes.values().iter().any(|gene| !gene.is_finite()) {
            return Err(Error::invalid(format!(
                "a genome for `{}` holds a NaN or infinity",
                self.name()
            )));
        }
        Ok(())
    }

    /// What a genome does to an image of this shape, in a few words.
    fn describe(&self, shape: ImageShape, genome: &[f32]) -> String;

    /// The same as numbers. By default, each part in use has its gene, or the RMS of several.
    fn parameters(&self, shape: ImageShape, genome: &[f32]) -> Parameters {
        let amount = |Part { name, genes }| match genome.get(genes)? {
            genes if genes.iter().all(|&gene| gene == 0.0) => None,
            &[gene] => Some((name, gene)),
            genes => {
                let squares: f32 = genes.iter().map(|gene| gene * gene).sum();
                Some((format!("{name}_rms"), (squares / genes.len() as f32).sqrt()))
            }
        };
        self.parts(shape).into_iter().filter_map(amount).collect()
    }
}

/// Moves one gene of every row by `step`, within the bounds. Gives each row's new gene, and the
/// product of its new pixels with its gradient.
fn probe(
    family: &(impl Parametric + ?Sized),
    seeds: &ImageBatch,
    genomes: &Matrix,
    gradients: &Matrix,
    gene: usize,
    step: f32,
) -> Result<Vec<(f32, f32)>> {
    let mut moved = genomes.values().to_vec();
    for genome in moved.chunks_mut(genomes.columns()) {
        genome[gene] += step;
        family.project(genome);
    }
    let moved = Matrix::new(genomes.columns(), moved)?;
    let pixels = family.render(seeds, &moved)?.to_pixels();
    if (pixels.rows(), pixels.columns()) != (gradients.rows(), gradients.columns()) {
        return Err(Error::invalid(format!("these are not gradients of {seeds:?}")));
    }
    let products = pixels.iter().zip(gradients.iter()).map(|(pixels, slopes)| {
        pixels.iter().zip(slopes).map(|(&pixel, &slope)| f64::from(pixel * slope)).sum::<f64>()
            as f32
    });
    Ok(moved.iter().map(|genome| genome[gene]).zip(products).collect())
}

/// One change within a genome, which is absent when its genes are 0.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// What findings that need it are grouped under, such as `rotate`.
    pub name: String,
    /// Its genes' positions.
    pub genes: Range<usize>,
}

impl Part {
    /// A part with the given fields.
    pub fn new(name: impl Into<String>, genes: Range<usize>) -> Self {
        Self { name: name.into(), genes }
    }
}
