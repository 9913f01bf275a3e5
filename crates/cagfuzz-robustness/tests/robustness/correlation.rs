use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_robustness::{Correlation, Correlator, holm};
use proptest::prelude::*;

use crate::models::{assert_refused, key, seeded};

const XS: [f64; 10] = [1.0, 2.0, 2.0, 3.0, 5.0, 5.0, 5.0, 8.0, 13.0, 21.0];
const YS: [f64; 10] = [2.0, 1.0, 4.0, 4.0, 3.0, 9.0, 7.0, 7.0, 30.0, 6.0];

fn plain(xs: &[f64], ys: &[f64]) -> Correlation {
    Correlator::new(key()).resamples(0).correlate(xs, ys).unwrap()
}

#[test]
fn each_coefficient_and_its_own_p_value_match_scipy_at_any_scale() {
    let expected = [
        [0.547_774_334, 0.034_622_092],
        [0.721_393_345, 0.018_529_389],
        [0.465_424_125, 0.175_242_407],
    ];
    for scale in [1.0, 1e300, 1e-300] {
        let found = plain(&XS.map(|x| x * scale), &YS);
        for (found, [value, p]) in
            [found.kendall, found.spearman, found.pearson].iter().zip(expected)
        {
            assert_relative_eq!(found.unwrap().value, value, max_relative = 1e-7);
            assert_relative_eq!(found.unwrap().p, p, max_relative = 1e-7);
        }
    }
}

#[test]
fn missing_values_drop_their_rows_and_too_little_is_undefined() {
    let padded =
        plain(&[&XS[..], &[f64::NAN, 1.0]].concat(), &[&YS[..], &[1.0, f64::NAN]].concat());
    assert_eq!(padded, plain(&XS, &YS));
    for undefined in [plain(&XS, &[0.1; 10]), plain(&XS[..2], &YS[..2]), plain(&[], &[])] {
        assert_eq!([undefined.kendall, undefined.spearman, undefined.pearson], [None; 3]);
    }
    assert_refused(Correlator::new(key()).correlate(&XS, &YS[1..]), "10 and 9 values");
    assert_refused(Correlator::new(key()).correlate(&[f64::INFINITY], &[1.0]), "infinity");
}

#[test]
fn intervals_match_fishers_and_copies_of_a_model_do_not_narrow_them() {
    let mut rng = key().rng();
    let xs: Vec<f64> = (0..300).map(|_| rng.normal().into()).collect();
    let ys: Vec<f64> = xs.iter().map(|x| x + f64::from(rng.normal())).collect();
    let pearson = |correlator: Correlator, copies: usize| {
        correlator.correlate(&xs.repeat(copies), &ys.repeat(copies)).unwrap().pearson.unwrap()
    };
    let single = pearson(Correlator::new(key()), 1);
    let fisher = [-1.96, 1.96].map(|z| (single.value.atanh() + z / 297f64.sqrt()).tanh());
    assert_abs_diff_eq!(&single.interval.unwrap()[..], &fisher[..], epsilon = 0.015);

    let related = pearson(Correlator::new(key()).families((0..1200).map(|row| row % 300)), 4);
    assert_abs_diff_eq!(
        &related.interval.unwrap()[..],
        &single.interval.unwrap()[..],
        epsilon = 1e-9
    );
    let [low, high] = pearson(Correlator::new(key()), 4).interval.unwrap();
    assert_relative_eq!(high - low, (fisher[1] - fisher[0]) / 2.0, max_relative = 0.2);
    assert_eq!(
        pearson(Correlator::new(key()).families((0..300).map(|row| row % 4)), 1).interval,
        None
    );
}

#[test]
fn holm_steps_down_and_counts_only_the_tests_that_were_made() {
    let adjusted = holm(&[Some(0.01), Some(0.04), None, Some(0.03), Some(0.005)]);
    assert_eq!(adjusted[2], None);
    let made: Vec<f64> = adjusted.into_iter().flatten().collect();
    assert_abs_diff_eq!(&made[..], &[0.03, 0.06, 0.06, 0.02][..], epsilon = 1e-12);
    assert_eq!(holm(&[Some(0.7), Some(0.6)]), [Some(1.0); 2]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn kendall_is_what_counting_every_pair_gives(points in prop::collection::vec((-3i8..3, -9i8..9), 3..40)) {
        let signs = points.iter().flat_map(|a| points.iter().map(move |b| [a.0 - b.0, a.1 - b.1].map(i8::signum)));
        let sum = |[first, second]: [usize; 2]| signs.clone().map(|pair| f64::from(pair[first] * pair[second])).sum::<f64>();
        let naive = sum([0, 1]) / (sum([0, 0]) * sum([1, 1])).sqrt();
        let (xs, ys): (Vec<f64>, Vec<f64>) = points.iter().map(|&(x, y)| (f64::from(x), f64::from(y))).unzip();
        match plain(&xs, &ys).kendall {
            Some(tau) => assert_abs_diff_eq!(tau.value, naive, epsilon = 1e-12),
            None => prop_assert!(naive.is_nan()),
        }
    }
}
