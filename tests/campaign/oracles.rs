//! What counts as a failure, during a run and when its findings are run again.

use approx::assert_abs_diff_eq;
use cagfuzz::{Comparison, DisagreementOracle, PredictionOracle, Result, replay, transfer};

use crate::parts::{Biased, Drift, campaign, data};

#[test]
fn a_change_of_prediction_needs_no_right_label() -> Result<()> {
    let (model, data) = (Biased(0.0), data(&[([100, 75], 7)])?);
    let results = campaign(&model, &data, 0.9)?
        .generator(Drift("drift"))
        .oracle(PredictionOracle::default())
        .run(&mut |_| {})?;
    let finding = &results.findings()[0];
    assert_eq!(
        (finding.seed.label(), finding.predicted, &finding.mutant[..]),
        (0, 1, &[100, 105][..])
    );
    // A model that calls both seed and mutant class 1 does not change its mind.
    let fails_on = |bias| replay(&results, &Biased(bias)).map(|replay| replay.findings[0].fails);
    assert_eq!([fails_on(0.0)?, fails_on(50.0)?, fails_on(-50.0)?], [true, false, false]);
    Ok(())
}

#[test]
fn disagreement_is_found_where_either_model_turns_first() -> Result<()> {
    // The second image lies between the two boundaries already, for a bias of 25.
    let (model, data) = (Biased(0.0), data(&[([100, 52], 0), ([100, 90], 0)])?);
    for (bias, seeds, second_pixel, answers) in [(25.0, 1, 82, (0, 1)), (-25.0, 2, 102, (1, 0))] {
        let other = Biased(bias);
        let oracle = DisagreementOracle::new(&model, vec![&other])?;
        let results = campaign(&model, &data, 0.9)?
            .generator(Drift("drift"))
            .oracle(oracle)
            .queries(50)
            .run(&mut |_| {})?;
        let finding = results.findings().iter().find(|finding| finding.seed.index() == 0).unwrap();
        assert_eq!((results.summary().seeds, finding.mutant[1]), (seeds, second_pixel));
        assert_eq!((finding.predicted, finding.others[0]), answers);
        assert_eq!(results.summary().confusions[0].predicted, 1);
        assert!(replay(&results, &model)?.findings.iter().all(|now| now.fails));
        // A model that gives every finding its seed's class passes, whatever the two said.
        assert!(replay(&results, &Biased(-60.0))?.findings.iter().all(|now| !now.fails));
    }
    assert!(DisagreementOracle::new(&model, Vec::new()).is_err());
    Ok(())
}

#[test]
fn transfer_counts_only_findings_whose_seed_the_other_model_gets_right() -> Result<()> {
    // The findings have second pixels of 102, 108 and 105.
    let (model, data) = (Biased(0.0), data(&[([100, 52], 0), ([100, 58], 0), ([100, 95], 0)])?);
    let results = campaign(&model, &data, 0.9)?.generator(Drift("drift")).run(&mut |_| {})?;
    for (bias, eligible, fooled) in [(-4.0, 3, 2), (6.0, 2, 2), (-9.0, 3, 0)] {
        let all = &transfer(&results, &Biased(bias))?[0];
        assert_eq!((all.findings, all.eligible, all.fooled), (3, eligible, fooled));
    }

    let mut comparison = Comparison::default();
    for bias in [-4.0, -9.0] {
        comparison.add(&results, &[&Biased(bias)])?;
    }
    assert_abs_diff_eq!(comparison.transfer[0].as_ref().unwrap().mean, 1.0 / 3.0);
    assert_abs_diff_eq!(comparison.median_l2.unwrap().mean, 50.0 / 255.0, epsilon = 1e-9);
    assert_abs_diff_eq!(&comparison.class_pairs.unwrap().values[..], &[1.0, 1.0][..]);
    Ok(())
}
