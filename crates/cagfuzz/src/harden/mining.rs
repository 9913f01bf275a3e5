//! A short search for each training image's hardest mutant.

use cagfuzz_core::{
    Candidate, Generator, ImageBatch, Model, NO_ANSWER, Outcome, Parents, Recipe, Result, RngKey,
    Verdict, Visit, answer, margin,
};

use crate::campaign::check_mutants;
use crate::measure::run_model;
use crate::search::rival;

/// For each seed, the first mutant to fail, or else the nearest to it, among `tries` queries' worth.
pub(super) fn hardest(
    generator: &mut dyn Generator,
    model: &dyn Model,
    seeds: &ImageBatch,
    labels: &[usize],
    tries: usize,
    key: RngKey,
) -> Result<ImageBatch> {
    let mutants_each = tries.div_ceil(generator.queries_per_mutant().saturating_add(1));
    // Nothing can be learnt from a NaN, so such a mutant has no margin.
    let judge = |images: &ImageBatch| -> Result<Vec<(Option<f32>, usize)>> {
        let outputs = run_model(model, images, false)?;
        Ok(outputs
            .logits()
            .iter()
            .zip(labels)
            .map(|(logits, &label)| {
                let margin = (answer(logits) != NO_ANSWER).then(|| margin(logits, label));
                (margin, rival(logits, label, &[]))
            })
            .collect())
    };
    // With one mutant there is nothing to choose between, so the seeds' margins are not needed.
    let margins = if mutants_each == 1 { vec![(None, 0); labels.len()] } else { judge(seeds)? };
    let start = |(row, (margin, _)): (usize, (Option<f32>, usize))| {
        (
            seeds.image(row).to_vec(),
            Recipe::default(),
            Candidate::new(row, 0, margin.unwrap_or(0.0)),
        )
    };
    let mut best: Vec<_> = margins.into_iter().enumerate().map(start).collect();
    for attempt in 0..mutants_each {
        let mut parents = Parents::new(seeds.shape());
        for (row, (image, recipe, candidate)) in best.iter_mut().enumerate() {
            parents.push(
                seeds.image(row),
                image,
                recipe.clone(),
                Visit::new(*candidate, labels[row], key.index(row).index(attempt)),
            )?;
            candidate.visits += 1;
            candidate.seed_visits += 1;
        }
        let mutants = generator.mutate(&parents)?;
        check_mutants(generator, seeds, &mutants)?;
        let mut verdicts = Vec::new();
        for (row, (margin, rival)) in judge(mutants.images())?.into_iter().enumerate() {
            let (image, recipe, candidate) = &mut best[row];
            // Going on past the first failure would buy little, and cost clean accuracy.
            let is_harder = margin.is_some_and(|margin| {
                attempt == 0 || (margin < candidate.margin && candidate.margin >= 0.0)
            });
            let margin = margin.unwrap_or(candidate.margin);
            if is_harder {
                (*image, *recipe) =
                    (mutants.images().image(row).into(), mutants.recipes()[row].clone());
                (candidate.margin, candidate.joined, candidate.visits) = (margin, attempt + 1, 0);
            }
            verdicts.push(Verdict::new(
                if is_harder { Outcome::Kept } else { Outcome::Dull },
                margin,
                rival,
            ));
        }
        generator.observe(&parents, &mutants, &verdicts);
    }
    ImageBatch::new(seeds.shape(), best.into_iter().flat_map(|(image, ..)| image).collect())
}
