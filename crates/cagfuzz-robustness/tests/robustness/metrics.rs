//! Expected values come from NumPy 2, SciPy 1.18 and scikit-image 0.26.

use std::time::Duration;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_core::{ImageBatch, Matrix, Model, predicted_class};
use cagfuzz_robustness::{AttackMetrics, DefenceMetrics, Mean};

use crate::models::{Linear, assert_refused};

#[track_caller]
fn assert_mean(mean: Mean, value: f64, count: usize) {
    assert_eq!(mean.count, count);
    assert_relative_eq!(mean.value.unwrap(), value, max_relative = 1e-5);
}

/// Measures one example from four attacked inputs, in 3 seconds.
fn measure(model: &Linear, original: Vec<u8>, example: Vec<u8>, label: usize) -> AttackMetrics {
    let [original, example] =
        [original, example].map(|bytes| ImageBatch::new(model.shape, bytes).unwrap());
    AttackMetrics::of_examples(model, &original, &example, &[label], 4, Duration::from_secs(3))
        .unwrap()
}

#[test]
fn distortions_match_numpy_and_scikit_image() {
    // The top five rows are flat, where PSD's floor applies.
    let original = |at: i32| if at < 165 { 40 } else { (at * at * 7 + at * 3) % 256 };
    let example = |at: i32| original(at) + if at % 7 < 2 { at * 5 % 21 - 10 } else { 0 };
    let bytes = |value: &dyn Fn(i32) -> i32| {
        Vec::from_iter((0..297).map(|at| value(at).clamp(0, 255) as u8))
    };
    let model = Linear::random([3, 9, 11], 2, 0);
    let logits = model.logits(&ImageBatch::new(model.shape, bytes(&example)).unwrap()).unwrap();

    let metrics =
        measure(&model, bytes(&original), bytes(&example), 1 - predicted_class(logits.row(0)));

    assert_mean(metrics.mr, 0.25, 4);
    assert_mean(metrics.cc, 3.0, 1);
    assert_mean(metrics.ald_0, 57.0 / 99.0, 1);
    assert_mean(metrics.ald_1, 0.021_961_326, 1);
    assert_mean(metrics.ald_2, 0.034_895_729, 1);
    assert_mean(metrics.ald_inf, 0.04, 1);
    assert_mean(metrics.ass, 0.998_428_015, 1);
    assert_mean(metrics.psd, 119.974_067, 1);
}

#[test]
fn confidences_are_softmax_probabilities_and_a_black_original_has_no_relative_distortion() {
    let mut model = Linear::random([1, 1, 1], 3, 0);
    model.weights = vec![vec![0.0], vec![4.0], vec![2.0]];
    let metrics = measure(&model, vec![0], vec![255], 0);
    assert_mean(metrics.acac, 0.665_240_96, 1);
    assert_mean(metrics.actc, 0.090_030_57, 1);
    assert_mean(metrics.nte, 0.665_240_96 - 0.244_728_47, 1);
    assert_eq!((metrics.ald_2.value, metrics.ald_2.count), (None, 0));

    let harmless = measure(&model, vec![0], vec![10], 0);
    assert_mean(harmless.mr, 0.0, 4);
    assert_eq!([harmless.acac.value, harmless.rgb.value, harmless.cc.value], [None; 3]);
}

#[test]
fn blur_undoes_a_speck_and_jpeg_a_faint_one_but_neither_a_broad_change() {
    // Class 1 if one pixel is above one half.
    let mut model = Linear::random([1, 8, 8], 2, 0);
    model.weights = vec![vec![0.0; 64]; 2];
    model.weights[1][27] = 1.0;
    let speck = |ground: u8, value: u8| {
        Vec::from_iter((0..64).map(|at| if at == 27 { value } else { ground }))
    };
    for (example, expected) in
        [(speck(0, 160), [0.0, 1.0]), (speck(127, 128), [1.0, 0.0]), (vec![200; 64], [1.0, 1.0])]
    {
        let metrics = measure(&model, vec![100; 64], example, 0);
        assert_eq!([metrics.rgb.value, metrics.ric.value], expected.map(Some));
    }
}

#[test]
fn defence_metrics_count_changes_over_all_inputs_and_drift_over_those_right_twice() {
    let (right, wrong) = ([9.0, 0.0, 0.0], [0.0, 9.0, 0.0]);
    let before = Matrix::new(3, [[2.0, 0.0, 1.0], wrong, wrong, right, wrong].concat()).unwrap();
    let after = Matrix::new(3, [[3.0, 2.0, 0.0], right, right, wrong, wrong].concat()).unwrap();
    let metrics = DefenceMetrics::new(&before, &after, &[0; 5]).unwrap();
    assert_mean(metrics.crr, 0.4, 5);
    assert_mean(metrics.csr, 0.2, 5);
    assert_mean(metrics.cav, 0.2, 5);
    assert_mean(metrics.ccv, 0.040_143_557, 1);
    assert_mean(metrics.cos, 0.065_861_186, 1);

    let certain = Matrix::new(2, vec![5000.0, 0.0]).unwrap();
    assert_abs_diff_eq!(
        DefenceMetrics::new(&certain, &certain, &[0]).unwrap().cos.value.unwrap(),
        0.0
    );
    assert_refused(DefenceMetrics::new(&before, &certain, &[0]), "5 by 3 logits");
    assert_refused(DefenceMetrics::new(&certain, &certain, &[2]), "label 2");
}
