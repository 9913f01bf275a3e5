use std::fmt;

use crate::{Error, ImageBatch, ImageShape, Matrix, Result, Rng, RngKey};

/// Makes mutants of seeds.
///
/// Most generators are better written as [`Parametric`], which brings search with it.
pub trait Generator: Send + Sync {
    /// The name that its findings are reported under.
    fn name(&self) -> &str;

    /// One mutant a row, of the seeds' shape. A row's key is its only source of randomness.
    fn mutate(&self, parents: &Parents) -> Result<Mutants>;

    /// The passes through the model under test that making one mutant takes. A campaign counts them as queries.
    fn queries_per_mutant(&self) -> usize {
        0
    }

    /// Makes mutants again from their seeds and recipes.
    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch>;
}

/// A family of changes, set by a bounded genome whose zero is the seed itself.
///
/// A mutant is always rendered from its seed, so no chain of mutations can leave the bounds.
pub trait Parametric: Send + Sync {
    /// The name that its findings are reported under.
    fn name(&self) -> &str;

    /// The length of a genome for images of this shape, at least 1.
    fn genes(&self, shape: ImageShape) -> usize;

    /// A random genome within the bounds. By default each gene is uniform on `[-1, 1]`.
    fn sample(&self, shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        (0..self.genes(shape)).map(|_| rng.uniform(-1.0, 1.0)).collect()
    }

    /// Moves a genome to the nearest one within the bounds: by default, `[-1, 1]` for each gene.
    fn project(&self, genome: &mut [f32]) {
        for gene in genome {
            *gene = gene.clamp(-1.0, 1.0);
        }
    }

    /// Applies each row of `genomes` to the seed in the same row.
    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch>;

    /// Turns gradients with respect to the rendered pixels into gradients with respect to the genomes,
    /// passing straight through the rounding to 8 bits.
    fn pull_back(
        &self,
        _seeds: &ImageBatch,
        _genomes: &Matrix,
        _gradients: &Matrix,
    ) -> Result<Matrix> {
        Err(Error::Unsupported(format!("`{}` has no gradients", self.name())))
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
}

/// How to make a mutant from its seed. The default, with no genes, stands for the seed itself.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recipe {
    genome: Vec<f32>,
    description: String,
}

impl Recipe {
    /// `genome` is for [`Generator::replay`], `description` for people.
    pub fn new(genome: Vec<f32>, description: impl Into<String>) -> Self {
        Self { genome, description: description.into() }
    }

    /// The numbers that its generator replays it from.
    pub fn genome(&self) -> &[f32] {
        &self.genome
    }
}

/// Writes the description.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.description)
    }
}

/// What a generator starts from: for each row, a parent, its recipe, its seed and label, and an RNG key.
#[derive(Debug, Clone)]
pub struct Parents {
    seeds: ImageBatch,
    labels: Vec<usize>,
    images: ImageBatch,
    recipes: Vec<Recipe>,
    keys: Vec<RngKey>,
}

impl Parents {
    /// No rows yet.
    pub fn new(shape: ImageShape) -> Self {
        Self {
            seeds: ImageBatch::empty(shape),
            labels: Vec::new(),
            images: ImageBatch::empty(shape),
            recipes: Vec::new(),
            keys: Vec::new(),
        }
    }

    /// Adds a row: `image` is what `recipe` made of `seed`.
    pub fn push(
        &mut self,
        seed: &[u8],
        label: usize,
        image: &[u8],
        recipe: Recipe,
        key: RngKey,
    ) -> Result<()> {
        if seed.len() != image.len() {
            return Err(Error::invalid("a parent must have the shape of its seed"));
        }
        self.seeds.push(seed)?;
        self.images.push(image)?;
        self.labels.push(label);
        self.recipes.push(recipe);
        self.keys.push(key);
        Ok(())
    }

    /// The seed that each parent descends from.
    pub fn seeds(&self) -> &ImageBatch {
        &self.seeds
    }

    /// The class of each seed.
    pub fn labels(&self) -> &[usize] {
        &self.labels
    }

    /// The parents.
    pub fn images(&self) -> &ImageBatch {
        &self.images
    }

    /// How each parent was made from its seed.
    pub fn recipes(&self) -> &[Recipe] {
        &self.recipes
    }

    /// The key for each row's random choices.
    pub fn keys(&self) -> &[RngKey] {
        &self.keys
    }
}

/// Mutants, each with its recipe.
#[derive(Debug, Clone)]
pub struct Mutants {
    images: ImageBatch,
    recipes: Vec<Recipe>,
}

impl Mutants {
    /// Pairs images with as many recipes.
    pub fn new(images: ImageBatch, recipes: Vec<Recipe>) -> Result<Self> {
        if images.len() != recipes.len() {
            return Err(Error::invalid(format!(
                "{} mutants came with {} recipes",
                images.len(),
                recipes.len()
            )));
        }
        Ok(Self { images, recipes })
    }

    /// The mutants.
    pub fn images(&self) -> &ImageBatch {
        &self.images
    }

    /// How each was made from its seed.
    pub fn recipes(&self) -> &[Recipe] {
        &self.recipes
    }
}
