//! A short search for each training image's hardest mutant.

use cagfuzz_core::{
    Candidate, Generator, ImageBatch, Model, Mutants, NO_ANSWER, Outcome, Parents, Recipe, Result,
    RngKey, Visit,
};

use crate::LabelOracle;
use crate::clock::Clock;
use crate::engine::{Examined, Examiner, Keeper, step};

/// Each seed's hardest mutant so far, which is the parent of its next.
struct Hardest {
    rows: Vec<(Vec<u8>, Recipe, Candidate)>,
    attempt: usize,
}

impl Keeper for Hardest {
    fn record(
        &mut self,
        _: &Parents,
        mutants: &Mutants,
        examined: &Examined,
    ) -> Result<Vec<Outcome>> {
        let keep = |(row, (image, recipe, best)): (usize, &mut (Vec<u8>, Recipe, Candidate))| {
            let margin = examined.judgements[row].margin;
            let is_harder = self.attempt == 0 || margin < best.margin;
            // Nothing can be learnt from a NaN.
            if !is_harder || examined.readings[row].class == NO_ANSWER {
                return Outcome::Dull;
            }
            (*image, *recipe) =
                (mutants.images().image(row).into(), mutants.recipes()[row].clone());
            (best.margin, best.joined, best.visits) = (margin, self.attempt + 1, 0);
            Outcome::Kept
        };
        Ok(self.rows.iter_mut().enumerate().map(keep).collect())
    }
}

/// For each seed, the mutant with the lowest margin among `tries` queries' worth. `margins` are the seeds' own.
pub(super) fn hardest(
    generator: &mut dyn Generator,
    model: &dyn Model,
    seeds: &ImageBatch,
    (labels, margins): (&[usize], Vec<f32>),
    tries: usize,
    key: RngKey,
) -> Result<ImageBatch> {
    let examiner =
        Examiner { model, oracle: &LabelOracle::default(), clock: &Clock::start(), tapped: false };
    let mutants_each = tries.div_ceil(generator.queries_per_mutant().saturating_add(1));
    let start = |(row, margin)| {
        (seeds.image(row).to_vec(), Recipe::default(), Candidate::new(row, 0, margin))
    };
    let mut hardest =
        Hardest { rows: margins.into_iter().enumerate().map(start).collect(), attempt: 0 };
    while hardest.attempt < mutants_each {
        let mut parents = Parents::new(seeds.shape());
        for (row, (image, recipe, best)) in hardest.rows.iter_mut().enumerate() {
            let visit = Visit::new(*best, labels[row], key.index(row).index(hardest.attempt));
            parents.push(seeds.image(row), image, recipe.clone(), visit)?;
            (best.visits, best.seed_visits) = (best.visits + 1, best.seed_visits + 1);
        }
        step(examiner, (0, generator), parents, &mut hardest)?;
        hardest.attempt += 1;
    }
    ImageBatch::new(seeds.shape(), hardest.rows.into_iter().flat_map(|(image, ..)| image).collect())
}
