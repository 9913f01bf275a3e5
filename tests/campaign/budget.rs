//! Where the queries go.

use std::sync::atomic::Ordering;

use cagfuzz::coverage::{NeuronCoverage, Scale, Tracker};
use cagfuzz::{
    Campaign, Gate, Generator, ImageBatch, Model, Mutants, Parents, RandomSearch, Recipe, Result,
};

use crate::parts::{Brighter, Drift, Nudge, Pixels, campaign, data};

/// Adds 10 to the second pixel on a parent's first visit, 20 on its second, and so on.
struct Ladder;

impl Generator for Ladder {
    fn name(&self) -> &str {
        "ladder"
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let rungs = parents.visits().iter().map(|visit| 10.0 * (visit.parent.visits + 1) as f32);
        let recipes: Vec<_> = rungs.map(|amount| Recipe::new(vec![amount], "")).collect();
        Mutants::new(self.replay(parents.seeds(), &recipes)?, recipes)
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        Drift("").replay(seeds, recipes)
    }
}

#[test]
fn the_budget_moves_to_the_generator_that_finds_and_leaves_the_other_a_floor() -> Result<()> {
    // Drifting only widens these seeds' lead.
    let (model, data) = (Brighter::default(), data(&[([100, 110], 1); 3000])?);
    let campaign = campaign(&model, &data, 0.5)?
        .generator(Drift("barren"))
        .generator(RandomSearch::new(Nudge));
    let results = campaign.seeds(3000).queries(4000).run(&mut |_| {})?;
    let [barren, fertile] = &results.summary().generators[..] else { panic!("two generators") };
    assert_eq!((barren.broken_seeds, barren.queries + fertile.queries), (0, 4000));
    assert!((600..900).contains(&barren.queries), "{barren:?}");
    Ok(())
}

#[test]
fn screening_runs_only_the_most_similar_and_counts_only_those() -> Result<()> {
    // The third rung is the first to fail.
    let (model, data) = (Brighter::default(), data(&[([100, 75], 0)])?);
    for (run, findings) in [(2, 0), (3, 1)] {
        model.0.store(0, Ordering::Relaxed);
        let campaign =
            Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.5)?).generator(Ladder);
        let results = campaign.screen(run, 5).queries(run).run(&mut |_| {})?;
        assert_eq!((results.summary().findings, results.summary().queries), (findings, run));
        assert_eq!(model.0.load(Ordering::Relaxed), 1 + run);
    }
    let message =
        campaign(&model, &data, 0.5)?.generator(Ladder).screen(3, 2).run(&mut |_| {}).unwrap_err();
    assert!(message.to_string().contains("not 3 of 2"));
    Ok(())
}

#[test]
fn watching_measures_coverage_and_changes_nothing_else() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([150, 20], 0), ([100, 90], 0)])?);
    let plain = || {
        Ok::<_, cagfuzz::Error>(
            campaign(&model, &data, 0.97)?.generator(RandomSearch::new(Nudge)).queries(300),
        )
    };
    let tracker = Tracker::new(NeuronCoverage::new(&model.layout()?, 0.6, Scale::Raw)?);
    let (alone, watched) = (plain()?.run(&mut |_| {})?, plain()?.watch(tracker).run(&mut |_| {})?);

    let mutants = |results: &cagfuzz::Results| {
        Vec::from_iter(results.findings().iter().map(|finding| finding.mutant.clone()))
    };
    assert_eq!(mutants(&alone), mutants(&watched));
    assert_eq!(alone.summary().generators[0].kept, watched.summary().generators[0].kept);
    let coverage = &watched.summary().guides[1];
    assert!(
        !coverage.steers && coverage.at_end.unwrap().value() > coverage.from_seeds.unwrap().value()
    );
    Ok(())
}
