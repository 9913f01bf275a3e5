//! The general AEG on another framework than libtorch.

use std::sync::Arc;

use cagfuzz_core::{ImageBatch, ImageShape, Matrix, Parameters, Parametric, Result, Rng};

use crate::genome::{self, Genomes};

/// Runs the networks whose weights are [`GENERAL`](crate::GENERAL).
pub trait Networks: Send + Sync {
    /// The mutants' pixels or, given `gradients` with respect to those, the gradients with respect to the genomes.
    fn run(&self, offsets: &Offsets<'_>, gradients: Option<&Matrix>) -> Result<Matrix>;
}

/// Seeds, and how their latents are to be moved.
#[derive(Debug)]
#[non_exhaustive]
pub struct Offsets<'a> {
    /// The seeds.
    pub seeds: &'a ImageBatch,
    /// A row for each, laid out as `grid` says.
    pub genomes: &'a Matrix,
    /// A genome's height, width and channels.
    pub grid: [usize; 3],
    /// What a whitened genome is multiplied by.
    pub scale: f32,
    /// Whether flat parts of a seed are spared.
    pub spares_flat: bool,
}

/// The general AEG, for a program that cannot link libtorch and lends it [`Networks`].
#[derive(Clone)]
pub struct LentAeg {
    networks: Arc<dyn Networks>,
    genomes: Genomes,
}

impl LentAeg {
    /// One whose offsets have an RMS of at most `limit`. With `in_detail`, its genomes suit a search by surrogates.
    pub fn new(networks: Arc<dyn Networks>, limit: f32, in_detail: bool) -> Result<Self> {
        Ok(Self {
            networks,
            genomes: Genomes { in_detail, ..Genomes::default() }.with_limit(limit)?,
        })
    }

    fn run(
        &self,
        seeds: &ImageBatch,
        genomes: &Matrix,
        gradients: Option<&Matrix>,
    ) -> Result<Matrix> {
        self.check_genomes(seeds, genomes)?;
        let shape = seeds.shape();
        let (grid, scale) = (self.genomes.grid(shape), self.genomes.limit * genome::reach(shape));
        self.networks.run(
            &Offsets { seeds, genomes, grid, scale, spares_flat: !shape.is_photograph() },
            gradients,
        )
    }
}

impl Parametric for LentAeg {
    fn name(&self) -> &str {
        "aeg"
    }

    fn genes(&self, shape: ImageShape) -> usize {
        self.genomes.grid(shape).iter().product()
    }

    fn sample(&self, shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        self.genomes.sample(shape, rng)
    }

    fn project(&self, genome: &mut [f32]) {
        genome::project(genome);
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        ImageBatch::from_pixels(seeds.shape(), self.run(seeds, genomes, None)?.values())
    }

    fn pull_back(
        &self,
        seeds: &ImageBatch,
        genomes: &Matrix,
        gradients: &Matrix,
    ) -> Result<Matrix> {
        self.run(seeds, genomes, Some(gradients))
    }

    fn describe(&self, _: ImageShape, genome: &[f32]) -> String {
        self.genomes.describe(genome)
    }

    fn parameters(&self, _: ImageShape, genome: &[f32]) -> Parameters {
        self.genomes.parameters(genome)
    }
}
