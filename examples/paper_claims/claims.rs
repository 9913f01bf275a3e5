//! More coverage, more errors found, and better accuracy after retraining.

use cagfuzz::aeg::PairedAeg;
use cagfuzz::coverage::{NeuronCoverage, Scale, Tracker};
use cagfuzz::harden::{CurrentModel, Hardener};
use cagfuzz::torch::Network;
use cagfuzz::{
    Campaign, Dataset, DeepHunter, EvolutionSearch, Gate, GradientSearch, ImageBatch, LeastVisited,
    MarginGuide, Model, Recency, Result, Results, Transforms,
};

use crate::Bench;
use crate::fgsm::Fgsm;

/// Gentle, because a short retraining at a high rate loses more than any mutants could gain.
const LEARNING_RATE: f64 = 3e-4;
const BATCH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
enum SetUp {
    Published,
    Default,
    Fgsm,
    DeepHunter,
}

/// Prints a row for each set-up, and returns the published one's results. FGSM meets the `open` gate, as in the paper.
pub(crate) fn report(
    bench: &Bench<'_>,
    model: &Network,
    gate: &Gate,
    open: &Gate,
) -> Result<Results> {
    let fuzz = |set_up, data| {
        campaign(bench, set_up, model, data, if set_up == SetUp::Fgsm { open } else { gate })
    };
    let accuracy = |model: &Network| {
        Ok::<_, cagfuzz::Error>(
            100.0
                * cagfuzz::accuracy(model, bench.test.as_ref(), &mut |_| {})?
                    .ratio()
                    .unwrap_or(0.0),
        )
    };
    let current = CurrentModel::new(model);
    let hardener = || {
        Hardener::new(&current, bench.train.as_ref(), bench.test.as_ref())
            .steps(bench.size.steps)
            .batch(BATCH)
            .learning_rate(LEARNING_RATE)
    };
    println!(
        "accuracy: {:.2}%, and {:.2}% after retraining with no mutants",
        accuracy(model)?,
        accuracy(&hardener().run(&mut |_| {})?)?
    );

    println!(
        "| set-up | NC, from the seeds alone | NC | seeds broken | findings confirmed | gate rejected | accuracy after retraining |"
    );
    let row = |set_up| {
        let results = fuzz(set_up, bench.test.as_ref())?.run(&mut |_| {})?;
        let retrained = if set_up == SetUp::Default {
            let searching = hardener().generator(GradientSearch::new(bench.aeg.clone(), &current));
            Some(
                searching
                    .generator(EvolutionSearch::new(Transforms::standard()))
                    .run(&mut |_| {})?,
            )
        } else {
            let found = fuzz(set_up, bench.train.as_ref())?.run(&mut |_| {})?;
            (!found.findings().is_empty())
                .then(|| hardener().findings(&found).run(&mut |_| {}))
                .transpose()?
        };
        let retrained = retrained.map_or(Ok("no findings".into()), |model| {
            accuracy(&model).map(|percent| format!("{percent:.2}%"))
        })?;
        let summary = results.summary();
        let rejected: usize = summary.generators.iter().map(|own| own.rejected).sum();
        let neurons = summary
            .guides
            .iter()
            .find_map(|guide| Some(format!("{} | {}", guide.from_seeds?, guide.at_end?)));
        println!(
            "| {set_up:?} | {} | {} of {} | {} | {rejected} | {retrained} |",
            neurons.unwrap_or_default(),
            summary.broken_seeds,
            summary.seeds,
            confirmed(bench, &results)?
        );
        Ok::<_, cagfuzz::Error>(results)
    };
    let published = row(SetUp::Published)?;
    [SetUp::Default, SetUp::Fgsm, SetUp::DeepHunter]
        .into_iter()
        .try_for_each(|set_up| row(set_up).map(drop))?;
    Ok(published)
}

/// The witness's verdict on findings from all through a campaign, of those whose seeds it gets right.
fn confirmed(bench: &Bench<'_>, results: &Results) -> Result<String> {
    let (all, [mut seeds, mut mutants]) =
        (results.findings(), [(); 2].map(|()| ImageBatch::empty(results.shape())));
    let mut labels = Vec::new();
    for finding in all.iter().step_by(all.len().div_ceil(bench.size.judged.get()).max(1)) {
        seeds.push(finding.seed.image())?;
        mutants.push(&finding.mutant)?;
        labels.push(finding.seed.label());
    }
    let scores = bench
        .witness
        .scores(&seeds, &labels)?
        .into_iter()
        .zip(bench.witness.scores(&mutants, &labels)?);
    let verdicts =
        Vec::from_iter(scores.filter(|&(seed, _)| seed > 0.0).map(|(_, mutant)| mutant > 0.0));
    Ok(format!("{} of {}", verdicts.iter().filter(|&&yes| yes).count(), verdicts.len()))
}

fn campaign<'a>(
    bench: &Bench<'_>,
    set_up: SetUp,
    model: &'a Network,
    data: &'a dyn Dataset,
    gate: &Gate,
) -> Result<Campaign<'a>> {
    let neurons = Tracker::new(NeuronCoverage::new(&model.layout()?, 0.1, Scale::Layer)?);
    let campaign = Campaign::new(model, data, gate.clone())
        .seeds(bench.size.seeds)
        .queries(bench.size.queries)
        .shrink(false);
    Ok(match set_up {
        SetUp::Published => {
            let screened = campaign
                .generator(bench.paired.clone())
                .screen(PairedAeg::CHECKPOINTS / 2, PairedAeg::CHECKPOINTS);
            screened.guide(neurons).scheduler(Recency::default())
        }
        SetUp::Default => {
            let both = campaign
                .generator(GradientSearch::new(bench.aeg.clone(), model))
                .generator(EvolutionSearch::new(Transforms::standard()));
            both.guide(MarginGuide::default()).watch(neurons)
        }
        SetUp::Fgsm => campaign
            .generator(Fgsm { model, eps: bench.eps })
            .watch(neurons)
            .scheduler(LeastVisited::default()),
        SetUp::DeepHunter => campaign
            .generator(DeepHunter::default())
            .guide(neurons)
            .scheduler(LeastVisited::default()),
    })
}
