use std::sync::atomic::Ordering;
use std::time::Duration;

use approx::assert_abs_diff_eq;
use cagfuzz::coverage::{NeuronCoverage, Scale, Tracker};
use cagfuzz::{
    Campaign, Gate, Generator, GradientSearch, MarginGuide, Model, RandomSearch, Recency, Result,
    Results, Transforms,
};

use crate::parts::{Brighter, Drift, Nudge, Pixels, data, images, scattered};

/// Drifts the seed (100, 50), which first fails at (100, 110), with a cosine of 0.932.
fn drift(threshold: f32) -> Result<Results> {
    let (model, data) = (Brighter::default(), data(&[([100, 50], 0)])?);
    let bright_second_pixel = NeuronCoverage::new(&model.layout()?, 0.42, Scale::Raw)?;
    Campaign::new(&model, &data, Gate::new(Pixels::default(), threshold)?)
        .generator(Drift("drift"))
        .guide(MarginGuide::default())
        .guide(Tracker::new(bright_second_pixel))
        .queries(60)
        .run(&mut |_| {})
}

#[test]
fn margin_climbs_to_the_first_real_failure_and_the_seed_retires() -> Result<()> {
    let results = drift(0.9)?;
    let [finding] = results.findings() else { panic!("{:?}", results.findings()) };
    assert_eq!((&finding.mutant[..], finding.predicted), (&[100, 110][..], 1));
    assert_abs_diff_eq!(
        finding.similarity,
        15_500.0 / (12_500f32 * 22_100.0).sqrt(),
        epsilon = 1e-6
    );
    let margins: Vec<_> = finding.lineage.iter().map(|step| step.margin * 255.0).collect();
    assert_abs_diff_eq!(&margins[..], &[50.0, 40.0, 30.0, 20.0, 10.0, 0.0][..], epsilon = 1e-3);
    assert_eq!(results.summary().queries, 6);
    assert_eq!(
        results.summary().guides[1].at_end.map(|coverage| coverage.value() as usize),
        Some(1)
    );
    Ok(())
}

#[test]
fn drift_cannot_add_up_and_what_the_gate_rejects_is_neither_finding_nor_coverage() -> Result<()> {
    // Each step has a cosine above 0.996 with its parent.
    let results = drift(0.94)?;
    let summary = results.summary();
    assert_eq!((summary.findings, summary.queries), (0, 60));
    assert!(summary.generators[0].rejected > 0);
    assert_eq!(summary.guides[1].at_end.map(|coverage| coverage.value() as usize), Some(0));
    Ok(())
}

#[test]
fn coverage_alone_can_lead_to_a_finding_that_no_guide_misses() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([100, 85], 0)])?);
    let extractor = Pixels::default();
    let campaign = || {
        Ok(Campaign::new(&model, &data, Gate::new(extractor.clone(), 0.9)?)
            .generator(Drift("drift"))
            .queries(20))
    };

    assert_eq!(campaign()?.run(&mut |_| {})?.summary().findings, 0);
    assert_eq!(extractor.0.load(Ordering::Relaxed), 1, "only the seed was worth gating");

    let above_ninety =
        Tracker::new(NeuronCoverage::new(&model.layout()?, 90.0 / 255.0, Scale::Raw)?);
    let guided = campaign()?.guide(above_ninety).run(&mut |_| {})?;
    assert_eq!(guided.findings()[0].mutant, [100, 105]);
    Ok(())
}

#[test]
fn a_seed_retires_for_each_generator_apart_and_is_counted_once() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([100, 95], 0), ([250, 0], 0)])?);
    let campaign = Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.9)?);
    let results =
        campaign.generator(Drift("a")).generator(Drift("b")).queries(11).run(&mut |_| {})?;
    let summary = results.summary();
    assert_eq!(
        (summary.findings, summary.broken_seeds, summary.queries, summary.seed_queries),
        (2, 1, 11, 2)
    );
    assert_eq!(model.0.load(Ordering::Relaxed), 13);
    Ok(())
}

#[test]
fn gradient_steps_break_exactly_the_seeds_within_reach_and_every_pass_is_a_query() -> Result<()> {
    // Two nudges of 51 levels close a gap of up to 102.
    let data = data(&[([160, 60], 0), ([60, 160], 1), ([170, 60], 0)])?;
    let model = Brighter::default();
    let campaign = Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.0)?)
        .guide(MarginGuide::default());
    let results =
        campaign.generator(GradientSearch::new(Nudge, &model)).queries(200).run(&mut |_| {})?;

    let mut broken: Vec<_> =
        results.findings().iter().map(|finding| finding.seed.index()).collect();
    broken.sort_unstable();
    assert_eq!(broken, [0, 1]);
    assert_eq!(results.summary().queries, 198);
    assert_eq!(
        model.0.load(Ordering::Relaxed),
        198 + results.summary().seed_queries + results.summary().shrink_queries
    );
    Ok(())
}

#[test]
fn a_budget_that_reaches_few_seeds_is_not_passed_off_as_robustness() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([250, 0], 0); 50])?);
    for (queries, tried, warnings) in [(7, 7, 1), (500, 50, 0)] {
        let campaign = Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.9)?);
        let results = campaign.generator(Drift("a")).queries(queries).run(&mut |_| {})?;
        assert_eq!(
            (results.summary().tried_seeds, results.summary().warnings.len()),
            (tried, warnings)
        );
    }
    Ok(())
}

#[test]
fn with_no_time_left_the_first_round_is_one_pick() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([250, 0], 0); 5])?);
    let campaign =
        Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.9)?).generator(Drift("a"));
    assert_eq!(campaign.time(Duration::ZERO).run(&mut |_| {})?.summary().queries, 1);
    Ok(())
}

fn random_campaign(seed: u64, threads: usize, recency: bool) -> Result<Results> {
    let (model, data) = (Brighter::default(), scattered(300)?);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads start");
    pool.install(|| {
        let campaign = Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.98)?)
            .generator(RandomSearch::new(Transforms::standard()))
            .guide(MarginGuide::default())
            .queries(1500)
            .random_seed(seed);
        if recency { campaign.scheduler(Recency::default()) } else { campaign }.run(&mut |_| {})
    })
}

#[test]
fn every_finding_fails_passes_the_gate_and_replays_from_its_recipe() -> Result<()> {
    for seed in 0..4 {
        let results = random_campaign(seed, 1, seed % 2 == 0)?;
        assert!(results.findings().len() > 5);
        assert_eq!(results.summary().broken_seeds, results.findings().len());
        for finding in results.findings() {
            let (seed, mutant, label) =
                (finding.seed.image(), &finding.mutant, finding.seed.label());
            assert!(seed[label] >= seed[1 - label] && mutant[label] < mutant[1 - label]);
            let angle = |pixels: &[u8]| f32::from(pixels[0]).atan2(f32::from(pixels[1]));
            assert!((angle(seed) - angle(mutant)).cos() > 0.9799);
            assert!(finding.recipe.genome().iter().all(|gene| gene.abs() <= 1.0));
            let search = RandomSearch::new(Transforms::standard());
            let replayed = search
                .replay(&images(&[[seed[0], seed[1]]])?, std::slice::from_ref(&finding.recipe))?;
            assert_eq!(replayed.bytes(), mutant);
        }
    }
    Ok(())
}

#[test]
fn the_digest_follows_the_seed_and_not_the_threads() -> Result<()> {
    let digest = |seed, threads| {
        random_campaign(seed, threads, false).map(|results| results.summary().digest.clone())
    };
    assert_eq!(digest(1, 1)?, digest(1, 3)?);
    assert_ne!(digest(1, 1)?, digest(2, 1)?);
    Ok(())
}
