//! The criteria and the tracker, against cases worked by hand and against a peer's counts.

use cagfuzz_core::RngKey;
use cagfuzz_coverage::{Activations, CriterionSpec, Layout, Profile, Result, Tracker};

fn tracker(spec: &str, layout: &Layout, train: &[f32]) -> Result<Tracker> {
    let mut profile = Profile::new(layout);
    profile.add(&Activations::new(layout, train)?)?;
    Ok(spec.parse::<CriterionSpec>()?.build(&profile)?.into())
}

fn covered(tracker: &Tracker) -> Vec<usize> {
    (0..tracker.criterion().cells()).filter(|&cell| tracker.covered().contains(cell)).collect()
}

fn noise(seed: u64, count: usize) -> Vec<f32> {
    let mut rng = RngKey::new(seed).rng();
    (0..count).map(|_| rng.normal().max(0.0)).collect()
}

#[test]
fn the_three_scalings_differ_as_defined() -> Result<()> {
    let layout = Layout::new([("conv", 4), ("constant", 2)])?;
    let row = Activations::new(&layout, vec![0.0, 7.0, 8.0, 10.0, 3.0, 3.0])?;
    let row = row.with_extremes(vec![[0.0, 12.0], [3.0, 3.0]])?;
    for (scale, expected) in [("raw", &[1, 2, 3, 4, 5][..]), ("pooled", &[2, 3]), ("layer", &[3])] {
        let mut tracker = tracker(&format!("nc:scale={scale},threshold=0.7"), &layout, &[])?;
        tracker.add(&row)?;
        assert_eq!(covered(&tracker), expected, "{scale}");
    }
    Ok(())
}

#[test]
fn layer_scaling_is_refused_without_extremes() -> Result<()> {
    let layout = Layout::new([("conv", 2)])?;
    let error = tracker("nc", &layout, &[])?.add(&Activations::new(&layout, vec![0.0, 1.0])?);
    assert!(error.unwrap_err().to_string().contains("scale=pooled"));
    Ok(())
}

#[test]
fn range_edges_belong_to_sections_and_not_to_the_boundary() -> Result<()> {
    let layout = Layout::new([("live", 1), ("dead", 1)])?;
    let train = [0.0, 0.0, 4.0, 0.0];
    let on_edges = Activations::new(&layout, vec![0.0, 0.0, 2.0, 0.0, 4.0, 0.0])?;
    let outside = Activations::new(&layout, vec![-0.1, 0.1])?;
    let cases =
        [("kmnc:k=4", &[0, 2, 3][..], &[0, 2, 3][..]), ("nbc", &[], &[1, 2]), ("snac", &[], &[1])];
    for (spec, after_edges, after_outside) in cases {
        let mut tracker = tracker(spec, &layout, &train)?;
        tracker.add(&on_edges)?;
        assert_eq!(covered(&tracker), after_edges, "{spec}");
        tracker.add(&outside)?;
        assert_eq!(covered(&tracker), after_outside, "{spec}");
    }
    Ok(())
}

#[test]
fn two_rows_can_claim_one_cell_but_only_the_first_gets_it() -> Result<()> {
    let layout = Layout::new([("dense", 3)])?;
    let mut tracker = tracker("nc:scale=raw,threshold=0", &layout, &[])?;
    let rows = Activations::new(&layout, vec![1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0])?;
    assert_eq!(tracker.gains(&rows)?, [1, 2, 1]);
    assert_eq!(covered(&tracker), [0; 0]);
    assert_eq!(tracker.commit(&rows)?, [1, 1, 0]);
    assert_eq!(tracker.gains(&rows)?, [0, 0, 0]);
    Ok(())
}

#[test]
fn a_batch_large_enough_for_threads_equals_its_rows_one_by_one() -> Result<()> {
    let layout = Layout::new([("a", 1000), ("b", 37)])?;
    let train = noise(1, 1037 * 600);
    let test = Activations::new(&layout, noise(2, 1037 * 801))?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for spec in ["nc:scale=pooled,threshold=0.9", "kmnc:k=50", "nbc"] {
        let (mut at_once, mut singly) =
            (tracker(spec, &layout, &train)?, tracker(spec, &layout, &train)?);
        let gains = pool.install(|| at_once.gains(&test))?;
        for row in [0, 266, 267, 800] {
            assert_eq!(singly.gains(&test.slice(row..row + 1))?, [gains[row]], "{spec}");
        }
        let added = pool.install(|| at_once.add(&test))?;
        assert_eq!(added, singly.commit(&test)?.iter().sum::<usize>(), "{spec}");
        assert_eq!(at_once.covered(), singly.covered(), "{spec}");
        assert!(0 < added && added < at_once.criterion().cells(), "{spec}");
    }
    Ok(())
}

#[test]
fn a_nan_is_located_and_changes_nothing() -> Result<()> {
    let layout = Layout::new([("a", 3000), ("b", 37)])?;
    let mut values = noise(3, 3037 * 10);
    values[3037 * 9 + 3001] = f32::NAN;
    let bad = Activations::new(&layout, values)?;
    let mut tracker = tracker("nc:scale=raw", &layout, &[])?;
    let mut profile = Profile::new(&layout);
    for error in [tracker.add(&bad).err(), tracker.commit(&bad).err(), profile.add(&bad).err()] {
        assert_eq!(error.unwrap().to_string(), "layer `b` holds a NaN or infinity in row 9");
    }
    assert_eq!(covered(&tracker), [0; 0]);
    assert!(profile.ranges().is_err());
    Ok(())
}

#[test]
fn another_models_activations_are_refused() -> Result<()> {
    let mut tracker = tracker("nc:scale=raw", &Layout::new([("a", 1), ("b", 2)])?, &[])?;
    let other = Activations::new(&Layout::new([("a", 1), ("c", 2)])?, vec![1.0; 3])?;
    let message = tracker.add(&other).unwrap_err().to_string();
    assert!(message.contains("`c` with 2 neurons, where `b` with 2 neurons"), "{message}");
    Ok(())
}

#[test]
fn bad_specs_name_their_fault() -> Result<()> {
    let layout = Layout::new([("dense", 2)])?;
    for (spec, fault) in [
        ("ncc", "not a criterion"),
        ("nc:treshold=0.5", "`treshold=0.5` is not a setting"),
        ("nc:threshold=2", "below 1"),
        ("nc:threshold=nan,scale=raw", "finite"),
        ("nc:scale=big", "layer, pooled and raw"),
        ("kmnc:k=0", "`k=0`"),
        ("kmnc:k=3,k=4", "given twice"),
        ("kmnc:k=99999999999", "the limit is"),
        ("nbc", "the profile is empty"),
    ] {
        let message = tracker(spec, &layout, &[]).unwrap_err().to_string();
        assert!(message.contains(fault), "{spec}: {message}");
    }
    Ok(())
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn counts_match_dnn_tip() -> Result<()> {
    let folder = std::env::var("CAGFUZZ_TEST_DATA").expect("CAGFUZZ_TEST_DATA is not set");
    let text = std::fs::read_to_string(format!("{folder}/reference/coverage.json")).unwrap();
    let reference: serde_json::Value = serde_json::from_str(&text).unwrap();
    let values = |key: &str| {
        serde_json::from_value::<Vec<Vec<f32>>>(reference[key].clone()).unwrap().concat()
    };
    let widths: Vec<usize> = serde_json::from_value(reference["layer_widths"].clone()).unwrap();
    let layout = Layout::new(widths.iter().enumerate().map(|(i, &width)| (i.to_string(), width)))?;
    for (key, spec) in [
        ("nc_raw_threshold_2.5", "nc:threshold=2.5,scale=raw"),
        ("kmnc_k10", "kmnc:k=10"),
        ("kmnc_k100", "kmnc:k=100"),
        ("nbc", "nbc"),
        ("snac", "snac"),
    ] {
        let mut tracker = tracker(spec, &layout, &values("train"))?;
        tracker.add(&Activations::new(&layout, values("test"))?)?;
        assert_eq!(serde_json::json!(tracker.coverage()), reference["expected"][key], "{spec}");
    }
    Ok(())
}
