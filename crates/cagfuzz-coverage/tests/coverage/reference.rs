//! What dnn-tip 0.1.1 computes from the activations in `reference/coverage.json`.

use approx::assert_abs_diff_eq;
use cagfuzz_coverage::{Activations, Layout, Profile, Result, Surprise, SurpriseKind};
use serde_json::{Value, from_value, json};

use crate::support::tracker;

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn counts_and_scores_match_dnn_tip() -> Result<()> {
    let folder = std::env::var("CAGFUZZ_TEST_DATA").expect("CAGFUZZ_TEST_DATA is not set");
    let text = std::fs::read_to_string(format!("{folder}/reference/coverage.json")).unwrap();
    let reference: Value = serde_json::from_str(&text).unwrap();
    let widths: Vec<usize> = from_value(reference["layer_widths"].clone()).unwrap();
    let layout = Layout::new(widths.iter().enumerate().map(|(i, &width)| (i.to_string(), width)))?;
    let batch = |name: &str| {
        let rows: Vec<Vec<f32>> = from_value(reference[name].clone()).unwrap();
        let classes: Vec<usize> =
            from_value(reference[format!("{name}_predicted")].clone()).unwrap();
        Activations::new(&layout, rows.concat())?.with_predicted(classes)
    };
    let (train, test, expected) = (batch("train")?, batch("test")?, &reference["expected"]);
    for (key, spec) in [
        ("nc_raw_threshold_2.5", "nc:threshold=2.5,scale=raw"),
        ("kmnc_k10", "kmnc:k=10"),
        ("kmnc_k100", "kmnc:k=100"),
        ("nbc", "nbc"),
        ("snac", "snac"),
        ("tknc_k1", "tknc:k=1"),
        ("tknc_k3", "tknc:k=3"),
    ] {
        let mut tracker = tracker(spec, &train)?;
        tracker.add(&test)?;
        assert_eq!(json!(tracker.coverage()), expected[key], "{spec}");
    }
    let mut profile = Profile::new(&layout).keeping("2")?;
    profile.add(&train)?;
    for (key, kind, power) in [
        ("dsa_last_layer", SurpriseKind::Distance, 1),
        ("lsa_last_layer_per_class", SurpriseKind::Likelihood, 1),
        ("squared_mahalanobis_last_layer_per_class", SurpriseKind::Mahalanobis, 2),
    ] {
        let scores = Surprise::new(&profile, kind, "2")?.scores(&test)?;
        let scores: Vec<_> = scores.iter().map(|score| score.powi(power)).collect();
        let expected: Vec<f64> = from_value(expected[key].clone()).unwrap();
        assert_abs_diff_eq!(&scores[..], &expected[..], epsilon = 1e-4);
    }
    Ok(())
}
