use std::cmp::Reverse;

use cagfuzz_coverage::{Activations, CriterionSpec, Layout, Ranked, Result, Suite};

use crate::support::{EVERY_CRITERION, assert_refused, counts, noise, tracker, untrained};

fn rank(spec: &str, train: &Activations<'_>, test: &Activations<'_>) -> Result<Vec<Ranked>> {
    let spec: CriterionSpec = spec.parse()?;
    let mut profile = CriterionSpec::profile([&spec], train.layout())?;
    profile.add(train)?;
    let mut suite = spec.suite(&profile)?;
    suite.add(&test.slice(0..7))?;
    suite.add(&test.slice(7..test.rows()))?;
    Ok(suite.rank())
}

#[test]
fn the_order_is_that_of_a_plain_greedy_search() -> Result<()> {
    let layout = Layout::new([("a", 70), ("b", 5)])?;
    let (train, test) = (noise(&layout, 20, 1), noise(&layout, 60, 2));
    for spec in ["nc:scale=raw,threshold=1.5", "kmnc:k=5", "nbc", "tknc"] {
        let mut tracker = tracker(spec, &train)?;
        let (alone, mut left) = (counts(tracker.gains(&test)?), Vec::from_iter(0..60));
        for entry in rank(spec, &train, &test)? {
            let gains = counts(tracker.gains(&test)?);
            let best =
                *left.iter().max_by_key(|&&row| (gains[row], alone[row], Reverse(row))).unwrap();
            assert_eq!((entry.input, entry.gain), (best, gains[best]), "{spec}");
            tracker.add(&test.slice(best..best + 1))?;
            left.retain(|&row| row != best);
        }
        assert!(left.is_empty(), "{spec}");
    }
    Ok(())
}

#[test]
fn the_kept_inputs_cover_all_and_none_can_be_spared() -> Result<()> {
    let layout = Layout::new([("a", 12), ("b", 3)])?;
    let (train, test) = (noise(&layout, 90, 1), noise(&layout, 120, 2));
    for spec in EVERY_CRITERION.into_iter().filter(|&spec| spec != "nlc") {
        let coverage = |rows: &[usize]| {
            let mut tracker = tracker(spec, &train).unwrap();
            tracker.add(&test.select(rows)).unwrap();
            tracker.coverage().value() as usize
        };
        let (ranking, all) = (rank(spec, &train, &test)?, coverage(&Vec::from_iter(0..120)));
        let kept =
            Vec::from_iter(ranking.iter().filter(|entry| entry.keep).map(|entry| entry.input));
        assert_eq!(ranking.iter().map(|entry| entry.gain).sum::<usize>(), all, "{spec}");
        assert!(coverage(&kept) == all && (1..120).contains(&kept.len()), "{spec}");
        for spared in 0..kept.len() {
            assert!(coverage(&[&kept[..spared], &kept[spared + 1..]].concat()) < all, "{spec}");
        }
    }
    assert_refused(rank("nlc", &train, &test), "ranks no inputs");
    Ok(())
}

#[test]
fn surprise_puts_the_strangest_first() -> Result<()> {
    let layout = Layout::new([("last", 1)])?;
    let train = Activations::new(&layout, vec![0.0, -1.0])?.with_predicted(vec![0, 1])?;
    let test = Activations::new(&layout, vec![1.0, 9.0, 0.0, 3.0, 3.0, 2.0, 5.0, 0.0])?;
    let ranking =
        rank("dsc:low=0,high=4", &train, &test.with_predicted(vec![0, 0, 0, 0, 0, 0, 0, 2])?)?;
    assert_eq!(Vec::from_iter(ranking.iter().map(|entry| entry.input)), [7, 1, 6, 3, 4, 5, 0, 2]);
    assert!(ranking[0].surprise.unwrap().is_infinite());
    Ok(())
}

#[test]
fn what_is_covered_already_and_a_refused_batch_count_for_nothing() -> Result<()> {
    let layout = Layout::new([("a", 2)])?;
    let mut tracker = untrained("nc:scale=raw", &layout)?;
    tracker.add(&Activations::new(&layout, vec![1.0, 0.0])?)?;
    let mut suite = Suite::new(tracker)?;
    assert_refused(suite.add(&Activations::new(&layout, vec![1.0, 1.0, 0.0, f32::NAN])?), "row 1");
    suite.add(&Activations::new(&layout, vec![1.0, 0.0, 0.0, 1.0])?)?;
    let ranking = Vec::from_iter(suite.rank().iter().map(|entry| (entry.input, entry.keep)));
    assert_eq!(ranking, [(1, true), (0, false)]);
    Ok(())
}
