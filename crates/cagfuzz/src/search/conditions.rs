//! A search among combinations of conditions, which learns across seeds which of them pay.

use cagfuzz_core::{
    Error, Fate, Generator, ImageBatch, ImageShape, Motion, Mutants, Outcome, Parameters, Parents,
    Recipe, Result, Rng, RngKey, State, Visit,
};
use cagfuzz_transforms::{Conditions, MAX_SEVERITY};
use rayon::prelude::*;

const MOST_AT_ONCE: usize = 3;
/// The share of choices that are blind, since a seed may have a weakness that others lack.
const BLIND: f64 = 0.3;
/// What is left of a severity in each try at lessening it.
const SHARES: [f32; 3] = [0.5, 0.75, 0.875];
/// Shrinking goes in steps of one over this, as a share of the greatest severity.
const STEPS: f32 = 20.0;

/// One condition of a recipe, as its three genes: the condition's position, its severity, and the number that its random parts derive from.
type Dose = [f32; 3];

/// Searches combinations of up to three [`Conditions`]. It needs no gradients.
///
/// A mutant adds a condition to its parent's, or swaps one, and favours those that have lowered margins
/// most on all seeds. With [`MarginGuide`](crate::MarginGuide), this is hill climbing.
#[derive(Debug, Clone)]
pub struct ConditionSearch {
    conditions: Conditions,
    max_severity: f32,
    learns: bool,
    any_severity: bool,
    /// For each condition: its tries, and the sum of what they took from the margin, and of the squares of that.
    record: Vec<[f64; 3]>,
}

fn doses(recipe: &Recipe) -> &[Dose] {
    recipe.genome().as_chunks().0
}

fn key(condition: &str, draw: f32) -> RngKey {
    RngKey::new(draw as u64).purpose(condition)
}

impl ConditionSearch {
    /// A search in which no condition exceeds `max_severity`.
    pub fn new(conditions: Conditions, max_severity: f32) -> Result<Self> {
        if !(max_severity > 0.0 && max_severity <= MAX_SEVERITY) {
            return Err(Error::invalid(format!(
                "the greatest severity is above 0 and at most 5, not {max_severity}"
            )));
        } else if conditions.all().is_empty() {
            return Err(Error::invalid("name at least one condition"));
        }
        let record = vec![[0.0; 3]; conditions.all().len()];
        Ok(Self {
            conditions: conditions.in_physical_order(),
            max_severity,
            learns: true,
            any_severity: false,
            record,
        })
    }

    /// Makes every choice blind, as a control.
    #[must_use]
    pub fn blind(self) -> Self {
        Self { learns: false, ..self }
    }

    /// Draws each severity evenly up to the greatest, as suits a training. A search otherwise takes the greatest.
    #[must_use]
    pub fn at_any_severity(self) -> Self {
        Self { any_severity: true, ..self }
    }

    /// By Thompson's sampling, among the conditions that `taken` lacks.
    fn choose(&self, taken: &[Dose], rng: &mut Rng) -> Option<Dose> {
        let [tries, _, squares] =
            [0, 1, 2].map(|at| self.record.iter().map(|own| own[at]).sum::<f64>());
        let (spread, is_blind) = (((squares + 1.0) / (tries + 1.0)).sqrt(), rng.unit() < BLIND);
        let free =
            (0..self.record.len()).filter(|&at| taken.iter().all(|dose| dose[0] != at as f32));
        let hopes = free.map(|at| {
            let [tries, gain, _] = if is_blind { [0.0; 3] } else { self.record[at] };
            (gain / (tries + 1.0) + f64::from(rng.normal()) * spread / (tries + 1.0).sqrt(), at)
        });
        let (_, best) = hopes.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let draw = rng.below(1 << 24) as f32;
        let share = if self.any_severity { rng.uniform(1.0 / STEPS, 1.0) } else { 1.0 };
        Some([best as f32, share * self.max_severity, draw])
    }

    fn recipe(&self, shape: ImageShape, mut doses: Vec<Dose>) -> Recipe {
        doses.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let all = || doses.iter().map(|dose| (&self.conditions.all()[dose[0] as usize], dose[1]));
        let phrases = all().map(|(own, severity)| {
            format!("{} ({})", own.name().replace('_', " "), own.amount(shape, severity))
        });
        let cause = Vec::from_iter(all().map(|(own, _)| own.name())).join(" + ");
        Recipe::new(doses.concat(), Vec::from_iter(phrases).join(" + ")).with_cause(cause)
    }

    /// The greatest step that is no more than `share` of `severity`, but at least the first.
    fn lessened(&self, severity: f32, share: f32) -> f32 {
        let steps = (share * severity / self.max_severity * STEPS + 1e-3).floor().max(1.0);
        self.max_severity * steps / STEPS
    }
}

impl Generator for ConditionSearch {
    fn name(&self) -> &str {
        "conditions"
    }

    fn max_severity(&self) -> Option<f32> {
        Some(self.max_severity)
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let most = MOST_AT_ONCE.min(self.record.len());
        let step = |(parent, visit): (&Recipe, &Visit)| {
            let (mut rng, mut doses) = (visit.key.rng(), doses(parent).to_vec());
            if doses.len() >= most {
                doses.remove(rng.below(doses.len()));
            }
            // With no guide there are no parents but seeds, which must still meet combinations.
            let added = if doses.is_empty() && (!self.learns || visit.parent.visits > 0) {
                1 + rng.below(most)
            } else {
                1
            };
            for _ in 0..added {
                doses.extend(self.choose(&doses, &mut rng));
            }
            self.recipe(parents.seeds().shape(), doses)
        };
        let recipes = Vec::from_iter(parents.recipes().iter().zip(parents.visits()).map(step));
        Mutants::new(self.replay(parents.seeds(), &recipes)?, recipes)
    }

    fn observe(&mut self, parents: &Parents, mutants: &Mutants, fates: &[Fate]) {
        for (row, fate) in fates.iter().enumerate().filter(|_| self.learns) {
            let (before, own) =
                (parents.visits()[row].parent.margin, doses(&mutants.recipes()[row]));
            let new = Vec::from_iter(
                own.iter().filter(|dose| !doses(&parents.recipes()[row]).contains(dose)),
            );
            // Going past the failure is worth no more than reaching it, and what the gate turns away is worth nothing.
            let gain = if fate.outcome == Outcome::Rejected {
                0.0
            } else {
                (before - fate.margin.max(0.0)).max(0.0)
            };
            let gain = f64::from(gain) / new.len() as f64;
            for dose in new {
                let [tries, sum, squares] = &mut self.record[dose[0] as usize];
                (*tries, *sum, *squares) = (*tries + 1.0, *sum + gain, *squares + gain * gain);
            }
        }
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        let (shape, mut bytes) = (seeds.shape(), seeds.bytes().to_vec());
        if recipes.len() != seeds.len() {
            return Err(Error::invalid(format!(
                "{} seeds came with {} recipes",
                seeds.len(),
                recipes.len()
            )));
        }
        bytes.par_chunks_mut(shape.values()).zip(recipes).try_for_each(|(image, recipe)| {
            doses(recipe).iter().try_for_each(|&[at, severity, draw]| {
                let own = self
                    .conditions
                    .all()
                    .get(at as usize)
                    .ok_or_else(|| Error::invalid("the recipe is of other conditions"))?;
                own.apply(shape, image, severity, key(own.name(), draw))
            })
        })?;
        ImageBatch::new(shape, bytes)
    }

    fn motions(&self, shape: ImageShape, seed: &[u8], recipe: &Recipe) -> Option<Vec<Motion>> {
        let motion = |&[at, severity, draw]: &Dose| {
            let own = self.conditions.all().get(at as usize)?;
            own.motion(shape, seed, severity, key(own.name(), draw))
        };
        Some(doses(recipe).iter().filter_map(motion).collect())
    }

    fn parameters(&self, _: ImageShape, recipe: &Recipe) -> Parameters {
        let named = doses(recipe).iter().filter_map(|dose| {
            Some((self.conditions.all().get(dose[0] as usize)?.name().into(), dose[1]))
        });
        let greatest = doses(recipe).iter().map(|dose| dose[1]).fold(0.0, f32::max);
        named.chain([("severity".into(), greatest)]).collect()
    }

    /// Fewer conditions first, then less of all of them, then less of each.
    fn simpler(&self, shape: ImageShape, recipe: &Recipe) -> Vec<Recipe> {
        let own = doses(recipe);
        let with = |share: &dyn Fn(usize) -> f32| {
            let kept = own.iter().enumerate().filter(|&(place, _)| share(place) > 0.0);
            Vec::from_iter(kept.map(|(place, &[at, severity, draw])| {
                [at, self.lessened(severity, share(place)), draw]
            }))
        };
        let places = || 0..own.len();
        let mut tries =
            Vec::from_iter(places().map(|only| with(&|place| f32::from(place == only))));
        tries.extend(places().map(|dropped| with(&|place| f32::from(place != dropped))));
        tries.extend(SHARES.map(|share| with(&|_| share)));
        tries.extend(places().map(|halved| with(&|place| if place == halved { 0.5 } else { 1.0 })));
        tries
            .into_iter()
            .filter(|doses| !doses.is_empty() && doses != own)
            .map(|doses| self.recipe(shape, doses))
            .collect()
    }

    fn save(&self) -> Result<State> {
        State::of(&self.record)
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let record: Vec<_> = state.read()?;
        if record.len() != self.record.len() {
            return Err(Error::invalid("the checkpoint is of a search among other conditions"));
        }
        self.record = record;
        Ok(())
    }
}
