use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{
    Fate, Generator, ImageBatch, ImageShape, Mutants, Outcome, Parameters, Parametric, Parents,
    Recipe, Result, Rng, State, Visit,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::forecast::{Forecast, Sample};
use super::genomes::{self, scaled};

/// With more genes than this, a few dozen tries forecast nothing, and children go unscreened.
const MAX_FORECAST_GENES: usize = 64;
/// Children bred for each mutant, of which only the most promising costs a query.
const BROOD: usize = 48;
/// The tries that are remembered for a seed, and for a class.
const SEED_MEMORY: usize = 48;
const CLASS_MEMORY: usize = 128;
/// Long genomes are dear to hold, and only a class's findings are then of use.
const LONG_GENOME_MEMORY: usize = 4;
const SEED_NOISE: f32 = 0.05;
const CLASS_NOISE: f32 = 1.0;
/// Margins below this are all alike easy to close, in logits.
const MARGIN_FLOOR: f32 = 3.0;
const REDRAWN_SHARE: f64 = 0.25;
const JITTER: f32 = 0.15;

/// Searches a [`Parametric`] family by margins alone, with no gradients.
///
/// For each mutant it breeds a brood of genomes, some fresh and some near the parent's, and renders the
/// one that is forecast to come nearest to failing. The forecast learns from the seed's earlier
/// tries and from those on other seeds of its class. A mutant that the gate rejects counts as no
/// progress at all, which steers the search back.
#[derive(Debug, Clone)]
pub struct EvolutionSearch<P> {
    family: P,
    memory: Memory,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Memory {
    seeds: BTreeMap<usize, SeedMemory>,
    classes: BTreeMap<usize, Vec<Sample>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SeedMemory {
    /// The seed's own margin. A score is the change from it, as a share of the way to failing.
    margin: f32,
    tries: Vec<Sample>,
    /// Its last mutant's genome, if that failed and the gate rejected it.
    too_far: Option<Vec<f32>>,
}

impl<P: Parametric> EvolutionSearch<P> {
    /// A search of `family`.
    pub fn new(family: P) -> Self {
        Self { family, memory: Memory::default() }
    }

    fn fresh(&self, shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        let (one, other) = (self.family.sample(shape, rng), self.family.sample(shape, rng));
        // Failures lie mostly at the limits. A step from one draw away from another reaches either of them alike.
        let mut genome: Vec<_> =
            one.iter().zip(other).map(|(one, other)| one + (one - other)).collect();
        self.family.project(&mut genome);
        genome
    }

    fn near(&self, shape: ImageShape, parent: &[f32], rng: &mut Rng) -> Vec<f32> {
        let mut genome = self.fresh(shape, rng);
        for (gene, inherited) in genome.iter_mut().zip(parent) {
            if rng.unit() >= REDRAWN_SHARE {
                *gene = inherited + JITTER * rng.normal();
            }
        }
        self.family.project(&mut genome);
        genome
    }

    fn best_of_brood(
        &self,
        shape: ImageShape,
        parent: &[f32],
        visit: &Visit,
        class: Option<&Forecast>,
    ) -> Vec<f32> {
        let usual = |genome: &[f32]| class.map_or(0.0, |class| class.expected(genome));
        let itself = Sample { genome: vec![0.0; self.family.genes(shape)], score: 0.0 };
        let tries = self.memory.seeds.get(&visit.parent.seed).map_or(&[][..], |seed| &seed.tries);
        let surprises = std::iter::once(&itself).chain(tries);
        let surprises = surprises.map(|Sample { genome, score }| Sample {
            genome: genome.clone(),
            score: score - usual(genome),
        });
        let own = Forecast::fit(&Vec::from_iter(surprises), SEED_NOISE);

        let mut rng = visit.key.rng();
        let brood = (0..BROOD).map(|child| {
            let genome = if child % 2 == 0 {
                self.fresh(shape, &mut rng)
            } else {
                self.near(shape, parent, &mut rng)
            };
            let hope = own.as_ref().map_or(0.0, |own| own.hoped(&genome));
            (usual(&genome) + hope, genome)
        });
        brood.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(itself.genome, |(_, genome)| genome)
    }

    /// One child: a retreat from a rejected failure, or a step from the parent, at random or
    /// towards what broke another seed of the class.
    fn only_child(&self, shape: ImageShape, parent: &[f32], visit: &Visit) -> Vec<f32> {
        let mut rng = visit.key.rng();
        if let Some(too_far) =
            self.memory.seeds.get(&visit.parent.seed).and_then(|seed| seed.too_far.as_ref())
        {
            return scaled(too_far, rng.uniform(0.6, 0.9));
        }
        let mut genome = match self.memory.classes.get(&visit.label) {
            Some(findings) if rng.unit() < REDRAWN_SHARE => {
                findings[rng.below(findings.len())].genome.clone()
            }
            _ => self.family.sample(shape, &mut rng),
        };
        let length = rng.uniform(0.3, 1.0);
        for (gene, inherited) in genome.iter_mut().zip(parent) {
            *gene = inherited + length * *gene;
        }
        genome
    }
}

impl<P: Parametric> Generator for EvolutionSearch<P> {
    fn name(&self) -> &str {
        self.family.name()
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let shape = parents.seeds().shape();
        let rows = parents.recipes().par_iter().map(Recipe::genome).zip(parents.visits());
        let genomes: Vec<_> = if self.family.genes(shape) > MAX_FORECAST_GENES {
            rows.map(|(parent, visit)| self.only_child(shape, parent, visit)).collect()
        } else {
            let labels: BTreeSet<_> = parents.visits().iter().map(|visit| visit.label).collect();
            let fit = |label| {
                Some((label, Forecast::fit(self.memory.classes.get(&label)?, CLASS_NOISE)?))
            };
            let classes: BTreeMap<_, _> = labels.into_par_iter().filter_map(fit).collect();
            rows.map(|(parent, visit)| {
                self.best_of_brood(shape, parent, visit, classes.get(&visit.label))
            })
            .collect()
        };
        genomes::mutants(&self.family, parents.seeds(), genomes.into_iter())
    }

    fn observe(&mut self, parents: &Parents, mutants: &Mutants, fates: &[Fate]) {
        let Memory { seeds, classes } = &mut self.memory;
        let rows = || parents.visits().iter().zip(mutants.recipes()).zip(fates);
        for ((visit, recipe), fate) in rows() {
            let first =
                SeedMemory { margin: visit.parent.margin, tries: Vec::new(), too_far: None };
            let seed = seeds.entry(visit.parent.seed).or_insert(first);
            let rejected = fate.outcome == Outcome::Rejected;
            let change = if rejected { 0.0 } else { fate.margin - seed.margin };
            let sample = Sample {
                genome: recipe.genome().into(),
                score: change / (seed.margin.max(0.0) + MARGIN_FLOOR),
            };
            if sample.genome.len() <= MAX_FORECAST_GENES {
                remember(classes.entry(visit.label).or_default(), sample.clone(), CLASS_MEMORY);
                remember(&mut seed.tries, sample, SEED_MEMORY);
            } else if fate.outcome == Outcome::Found {
                remember(classes.entry(visit.label).or_default(), sample, LONG_GENOME_MEMORY);
            } else {
                seed.too_far = (rejected && fate.margin < 0.0).then_some(sample.genome);
            }
        }
        for ((visit, _), _) in rows().filter(|(_, fate)| fate.outcome == Outcome::Found) {
            seeds.remove(&visit.parent.seed);
        }
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        genomes::replay(&self.family, seeds, recipes)
    }

    fn parameters(&self, shape: ImageShape, recipe: &Recipe) -> Parameters {
        self.family.parameters(shape, recipe.genome())
    }

    fn simpler(&self, shape: ImageShape, recipe: &Recipe) -> Vec<Recipe> {
        super::simpler::simpler(&self.family, shape, recipe)
    }

    fn save(&self) -> Result<State> {
        State::of(&self.memory)
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.memory = state.read()?;
        Ok(())
    }
}

fn remember(samples: &mut Vec<Sample>, sample: Sample, most: usize) {
    if samples.len() >= most {
        samples.remove(0);
    }
    samples.push(sample);
}
