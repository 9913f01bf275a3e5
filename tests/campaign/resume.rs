//! Checkpoints and shards, through the library.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use cagfuzz::coverage::{CriterionSpec, Profile};
use cagfuzz::{
    Campaign, ConditionSearch, DeepHunter, Event, EvolutionSearch, GradientSearch, LeastVisited,
    MemoryDataset, Model, RandomSearch, Result, Results, RunFolder, Setup, Shard, SurrogateSearch,
    Transforms,
};

use crate::parts::{Brighter, Nudge, campaign, data, scattered};

/// Between them, these use every built-in part that remembers anything.
fn variant<'a>(
    number: usize,
    model: &'a Brighter,
    data: &'a MemoryDataset,
) -> Result<Campaign<'a>> {
    let criterion =
        |spec: &str| spec.parse::<CriterionSpec>()?.build(&Profile::new(&model.layout()?));
    let campaign = campaign(model, data, 0.98)?.queries(900).random_seed(number as u64);
    Ok(match number {
        0 => campaign
            .generator(GradientSearch::new(Nudge, model))
            .generator(EvolutionSearch::new(Transforms::standard()))
            .watch(criterion("nlc")?),
        1 => campaign
            .generator(SurrogateSearch::new(Nudge, model, vec![model])?)
            .guide(criterion("tknp:k=1")?)
            .screen(1, 2),
        2 => campaign.generator(ConditionSearch::new(
            "gaussian_noise,brightness,contrast,shadow,impulse_noise".parse()?,
            3.0,
        )?),
        _ => campaign
            .generator(DeepHunter::default())
            .generator(RandomSearch::new(Nudge))
            .guide(criterion("nlc")?)
            .scheduler(LeastVisited::default()),
    })
}

/// All that a run reports, but for how long it took.
fn essence(results: &Results) -> String {
    let mut summary = results.summary().clone();
    (summary.search_seconds, summary.time) = Default::default();
    format!("{summary:?} {:?}", results.findings())
}

#[test]
fn a_run_stopped_after_every_round_ends_as_an_unbroken_one() -> Result<()> {
    let (model, data) = (Brighter::default(), scattered(60)?);
    for number in 0..4 {
        let unbroken = variant(number, &model, &data)?.run(&mut |_| {})?;
        let temporary = tempfile::tempdir().unwrap();
        let mut stops = 0;
        let resumed = loop {
            let (stop, folder) = (
                AtomicBool::new(false),
                RunFolder::create_or_resume(temporary.path(), Setup::new())?,
            );
            let on_event = &mut |event: Event<'_>| {
                stop.store(matches!(event, Event::Round(_)), Ordering::Relaxed)
            };
            let results =
                variant(number, &model, &data)?.stop_when(&stop).run_in(&folder, on_event)?;
            if results.summary().finished {
                break results;
            }
            stops += 1;
        };
        assert!(stops >= 3 && unbroken.findings().len() > 5, "{stops} stops in variant {number}");
        assert_eq!(essence(&resumed), essence(&unbroken));
        assert_eq!(essence(&RunFolder::read(temporary.path())?.1), essence(&unbroken));
    }
    Ok(())
}

fn shard(folder: &Path, shard: &str, data: &MemoryDataset, queries: usize) -> Result<Results> {
    let (model, shard) = (Brighter::default(), shard.parse::<Shard>()?);
    let above = "nc:threshold=0.8,scale=raw"
        .parse::<CriterionSpec>()?
        .build(&Profile::new(&model.layout()?))?;
    let campaign =
        campaign(&model, data, 0.9)?.generator(RandomSearch::new(Nudge)).watch(above).shard(shard);
    campaign
        .queries(queries)
        .run_in(&RunFolder::create_or_resume(folder, Setup::new())?, &mut |_| {})
}

#[test]
fn shards_split_seeds_and_budget_and_merging_joins_findings_and_coverage() -> Result<()> {
    // Each shard gets a seed that breaks and one that can take one pixel above 0.8; the last gets none of those.
    let data = data(&[([190, 0], 0), ([0, 190], 1), ([60, 50], 0), ([50, 60], 1), ([70, 60], 0)])?;
    let temporary = tempfile::tempdir().unwrap();
    let paths = ["a", "b", "c"].map(|name| temporary.path().join(name));
    let parts =
        [0, 1, 2].map(|index| shard(&paths[index], &format!("{index}/3"), &data, 902).unwrap());
    assert_eq!(parts.each_ref().map(|part| part.summary().seeds), [2, 2, 1]);
    assert_eq!([parts[0].summary().queries, parts[1].summary().queries], [301, 301]);
    let covered = |results: &Results| results.summary().guides[1].at_end.unwrap().to_string();
    assert_eq!(parts.each_ref().map(covered), ["1 of 2", "1 of 2", "0 of 2"]);

    let merge = |order: [usize; 3], out: &str| {
        RunFolder::merge(&order.map(|index| &paths[index]), temporary.path().join(out))
            .map(|(_, merged)| merged)
    };
    let merged = merge([2, 0, 1], "all")?;
    assert_eq!(
        (merged.summary().seeds, merged.summary().broken_seeds, covered(&merged)),
        (5, 3, "2 of 2".into())
    );
    assert_eq!(
        merged.summary().queries,
        parts.iter().map(|part| part.summary().queries).sum::<usize>()
    );
    assert_eq!(merge([0, 1, 2], "all")?.summary().digest, merged.summary().digest);
    assert!(merge([0, 1, 2], "a").unwrap_err().to_string().contains("other settings"));
    Ok(())
}

#[test]
fn a_shard_with_no_seeds_is_an_empty_part_and_no_error() -> Result<()> {
    let (data, temporary) = (data(&[([60, 50], 0)])?, tempfile::tempdir().unwrap());
    let paths = ["0", "1"].map(|name| temporary.path().join(name));
    shard(&paths[0], "0/2", &data, 100)?;
    assert_eq!(shard(&paths[1], "1/2", &data, 100)?.summary().seeds, 0);
    assert_eq!(RunFolder::merge(&paths, temporary.path().join("all"))?.1.summary().broken_seeds, 1);
    Ok(())
}

#[test]
fn one_changed_pixel_among_many_images_is_noticed() -> Result<()> {
    let (mut rows, temporary) = (vec![([200, 0], 0); 200], tempfile::tempdir().unwrap());
    shard(temporary.path(), "0/1", &data(&rows)?, 10)?;
    rows[101].0[0] = 201;
    let refusal = shard(temporary.path(), "0/1", &data(&rows)?, 20).unwrap_err();
    assert!(refusal.to_string().contains("data, every image"), "{refusal}");
    Ok(())
}
