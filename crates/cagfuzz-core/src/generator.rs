use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Candidate, Error, ImageBatch, ImageShape, Motion, Oracle, Outcome, Parameters, Result, RngKey,
    State, Trial,
};

/// Makes mutants of seeds.
///
/// Most generators are better written as [`Parametric`](crate::Parametric), which brings search and shrinking with it.
pub trait Generator: Send + Sync {
    /// The name that its findings are reported under.
    fn name(&self) -> &str;

    /// One mutant a row, of the seeds' shape. A row's key is its only source of randomness.
    fn mutate(&self, parents: &Parents) -> Result<Mutants>;

    /// As [`mutate`](Self::mutate), for a generator that asks the `oracle` which way failure lies. Campaigns call this.
    fn mutate_against(&self, parents: &Parents, _oracle: &dyn Oracle) -> Result<Mutants> {
        self.mutate(parents)
    }

    /// Learns what became of the mutants that were run, which are in the same rows as their parents.
    fn observe(&mut self, _parents: &Parents, _mutants: &Mutants, _fates: &[Fate]) {}

    /// The passes through the model under test that making one mutant takes. A campaign counts them as queries.
    fn queries_per_mutant(&self) -> usize {
        0
    }

    /// The passes through surrogate models that making one mutant takes.
    fn surrogate_passes_per_mutant(&self) -> usize {
        0
    }

    /// Makes mutants again from their seeds and recipes.
    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch>;

    /// The amounts of a recipe's changes by name, for people and their scripts to read.
    fn parameters(&self, _shape: ImageShape, _recipe: &Recipe) -> Parameters {
        Parameters::new()
    }

    /// What a recipe does to the places in its `seed`, which a detector's boxes must follow. One that does not say cannot test a detector.
    fn motions(&self, _shape: ImageShape, _seed: &[u8], _recipe: &Recipe) -> Option<Vec<Motion>> {
        None
    }

    /// The greatest severity that it searches, if its recipes have one. That is then their parameter `severity`.
    fn max_severity(&self) -> Option<f32> {
        None
    }

    /// Smaller recipes than `recipe`, the smallest first. Shrinking takes the first that still fails, and asks again.
    fn simpler(&self, _shape: ImageShape, _recipe: &Recipe) -> Vec<Recipe> {
        Vec::new()
    }

    /// All that it has learnt, for a checkpoint. One that learns nothing need not implement this.
    fn save(&self) -> Result<State> {
        Ok(State::default())
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&mut self, _state: &State) -> Result<()> {
        Ok(())
    }
}

impl<G: Generator + ?Sized> Generator for Box<G> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        (**self).mutate(parents)
    }

    fn mutate_against(&self, parents: &Parents, oracle: &dyn Oracle) -> Result<Mutants> {
        (**self).mutate_against(parents, oracle)
    }

    fn parameters(&self, shape: ImageShape, recipe: &Recipe) -> Parameters {
        (**self).parameters(shape, recipe)
    }

    fn motions(&self, shape: ImageShape, seed: &[u8], recipe: &Recipe) -> Option<Vec<Motion>> {
        (**self).motions(shape, seed, recipe)
    }

    fn max_severity(&self) -> Option<f32> {
        (**self).max_severity()
    }

    fn observe(&mut self, parents: &Parents, mutants: &Mutants, fates: &[Fate]) {
        (**self).observe(parents, mutants, fates);
    }

    fn queries_per_mutant(&self) -> usize {
        (**self).queries_per_mutant()
    }

    fn surrogate_passes_per_mutant(&self) -> usize {
        (**self).surrogate_passes_per_mutant()
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        (**self).replay(seeds, recipes)
    }

    fn simpler(&self, shape: ImageShape, recipe: &Recipe) -> Vec<Recipe> {
        (**self).simpler(shape, recipe)
    }

    fn save(&self) -> Result<State> {
        (**self).save()
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        (**self).restore(state)
    }
}

/// What became of one mutant, as its generator hears it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Fate {
    /// What the campaign did with it.
    pub outcome: Outcome,
    /// How far it was from failing: below 0 if it failed.
    pub margin: f32,
    /// Its nearest way to fail: see [`Reading::rival`](crate::Reading::rival).
    pub rival: usize,
}

impl Fate {
    /// A fate with the given fields.
    pub fn new(outcome: Outcome, margin: f32, rival: usize) -> Self {
        Self { outcome, margin, rival }
    }
}

/// How to make a mutant from its seed. The default, with no genes, stands for the seed itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    genome: Vec<f32>,
    description: String,
    cause: Option<String>,
}

impl Recipe {
    /// `genome` is for [`Generator::replay`], `description` for people.
    pub fn new(genome: Vec<f32>, description: impl Into<String>) -> Self {
        Self { genome, description: description.into(), cause: None }
    }

    /// Names its kinds of change without their amounts, such as `rotate + blur`.
    #[must_use]
    pub fn with_cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// The numbers that its generator replays it from.
    pub fn genome(&self) -> &[f32] {
        &self.genome
    }

    /// Its kinds of change, if its generator tells them apart.
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }
}

/// Writes the description.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.description)
    }
}

/// One use of a parent to make a mutant.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Visit {
    /// The parent as it stood in the queue: its seed, its margin and its visits before this one.
    pub parent: Candidate,
    /// Its seed's class.
    pub label: usize,
    /// The key for this mutant's random choices.
    pub key: RngKey,
}

impl Visit {
    /// A visit with the given fields.
    pub fn new(parent: Candidate, label: usize, key: RngKey) -> Self {
        Self { parent, label, key }
    }

    /// Its seed and label, to ask an oracle with.
    pub fn trial(&self) -> Trial {
        Trial::new(self.parent.seed, self.label, None)
    }
}

/// What a generator starts from: for each row, a parent, its recipe, its seed and the visit.
#[derive(Debug, Clone)]
pub struct Parents {
    seeds: ImageBatch,
    images: ImageBatch,
    recipes: Vec<Recipe>,
    visits: Vec<Visit>,
}

impl Parents {
    /// No rows yet.
    pub fn new(shape: ImageShape) -> Self {
        let none = ImageBatch::empty(shape);
        Self { seeds: none.clone(), images: none, recipes: Vec::new(), visits: Vec::new() }
    }

    /// Adds a row: `image` is what `recipe` made of `seed`.
    pub fn push(&mut self, seed: &[u8], image: &[u8], recipe: Recipe, visit: Visit) -> Result<()> {
        if seed.len() != image.len() {
            return Err(Error::invalid("a parent must have the shape of its seed"));
        }
        self.seeds.push(seed)?;
        self.images.push(image)?;
        self.recipes.push(recipe);
        self.visits.push(visit);
        Ok(())
    }

    /// The seed that each parent descends from.
    pub fn seeds(&self) -> &ImageBatch {
        &self.seeds
    }

    /// The parents.
    pub fn images(&self) -> &ImageBatch {
        &self.images
    }

    /// How each parent was made from its seed.
    pub fn recipes(&self) -> &[Recipe] {
        &self.recipes
    }

    /// Each row's seed, label and key.
    pub fn visits(&self) -> &[Visit] {
        &self.visits
    }

    /// A copy of the given rows. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            seeds: self.seeds.select(rows),
            images: self.images.select(rows),
            recipes: rows.iter().map(|&row| self.recipes[row].clone()).collect(),
            visits: rows.iter().map(|&row| self.visits[row]).collect(),
        }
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

    /// A copy of the given rows. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        let recipes = rows.iter().map(|&row| self.recipes[row].clone()).collect();
        Self { images: self.images.select(rows), recipes }
    }
}
