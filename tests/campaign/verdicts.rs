//! What a run may be said to show, and what becomes of a NaN.

use approx::assert_abs_diff_eq;
use cagfuzz::{
    Fingerprint, ImageBatch, ImageShape, Matrix, Model, NO_ANSWER, PredictionOracle, Result, replay,
};

use crate::parts::{Biased, Drift, campaign, data};

#[test]
fn untried_seeds_count_neither_as_broken_nor_as_survivors() -> Result<()> {
    let (model, data) = (Biased(0.0), data(&[([100, 95], 0); 100])?);
    let results =
        campaign(&model, &data, 0.9)?.generator(Drift("a")).queries(10).run(&mut |_| {})?;
    let summary = results.summary();
    assert_eq!((summary.seeds, summary.tried_seeds, summary.broken_seeds), (100, 10, 10));
    // Wilson's bound for n of n is n / (n + z^2).
    assert_abs_diff_eq!(&summary.broken_interval[..], &[10.0 / 13.8415, 1.0][..], epsilon = 1e-4);
    assert!(summary.why_above(0.5).unwrap().contains("90 seeds were not tried"));
    assert_eq!(summary.why_above(1.0), None);
    Ok(())
}

#[test]
fn a_gate_that_turns_every_failure_away_passes_no_run() -> Result<()> {
    let model = Biased(0.0);
    let verdict = |seed, threshold| {
        let data = data(&[(seed, 0); 4])?;
        let campaign = campaign(&model, &data, threshold)?.generator(Drift("a")).queries(16);
        Ok(campaign.run(&mut |_| {})?.summary().why_above(0.0))
    };
    assert!(verdict([100, 95], 0.9999)?.unwrap().contains("the gate kept 4 seeds"));
    assert_eq!(verdict([250, 0], 0.5)?, None);
    Ok(())
}

#[test]
fn a_constant_model_fails_a_replay_that_a_right_one_passes() -> Result<()> {
    let (model, data) = (Biased(0.0), data(&[([100, 95], 0), ([10, 200], 1)])?);
    let campaign = campaign(&model, &data, 0.9)?.generator(Drift("a")).queries(4);
    let results = campaign.oracle(PredictionOracle::default()).run(&mut |_| {})?;
    for (bias, passed, cases) in [(-50.0, true, 1), (-500.0, false, 2), (500.0, false, 2)] {
        let replay = replay(&results, &Biased(bias))?;
        assert_eq!(replay.passed(), passed, "{bias}");
        assert_eq!(replay.junit(&results).matches("<testcase ").count(), cases);
    }
    Ok(())
}

/// Gives a NaN once the second pixel is above 60.
struct Brittle;

impl Model for Brittle {
    fn input_shape(&self) -> ImageShape {
        Biased(0.0).input_shape()
    }

    fn classes(&self) -> usize {
        2
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("brittle")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        let logits = |pixels: &[u8]| [99.0, (60.0 - f32::from(pixels[1])).sqrt()];
        Matrix::new(2, images.iter().flat_map(logits).collect())
    }
}

#[test]
#[cfg(feature = "store")]
fn a_nan_is_a_finding_that_needs_no_gate_and_blocks_no_resume() -> Result<()> {
    use cagfuzz::{RunFolder, Setup};

    let (data, folder) = (data(&[([9, 55], 0), ([9, 70], 0)])?, tempfile::tempdir().unwrap());
    for queries in [1, 5] {
        let run = RunFolder::create_or_resume(folder.path(), Setup::new())?;
        let campaign = campaign(&Brittle, &data, 1.0)?.generator(Drift("a")).queries(queries);
        let results = campaign.run_in(&run, &mut |_| {})?;
        let (summary, finding) = (results.summary(), &results.findings()[0]);
        assert_eq!((summary.seeds, summary.misclassified, summary.nan_findings), (1, 1, 1));
        assert_eq!((finding.predicted, &finding.mutant[..]), (NO_ANSWER, &[9, 65][..]));
        assert!(summary.confusions.is_empty());
        assert!(
            !replay(&results, &Brittle)?.passed() && replay(&results, &Biased(-99.0))?.passed()
        );
        assert!(folder.path().join("findings/00000-seed0-0-as-NaN.png").is_file());
    }
    Ok(())
}

#[test]
fn a_run_passes_neither_on_two_queries_a_seed_nor_on_a_model_with_one_answer() -> Result<()> {
    let data = data(&[([250, 0], 0); 40])?;
    let why = |model: &Biased, queries, labelled| {
        let campaign = campaign(model, &data, 0.5)?.generator(Drift("a")).queries(queries);
        let campaign =
            if labelled { campaign } else { campaign.oracle(PredictionOracle::default()) };
        Ok::<_, cagfuzz::Error>(campaign.run(&mut |_| {})?.summary().why_above(0.0))
    };
    assert!(why(&Biased(0.0), 80, true)?.unwrap().contains("too few"));
    assert_eq!(why(&Biased(0.0), 120, true)?, None);
    assert!(why(&Biased(999.0), 120, false)?.unwrap().contains("one class"));
    Ok(())
}
