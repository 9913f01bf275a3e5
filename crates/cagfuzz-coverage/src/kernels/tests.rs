use approx::assert_abs_diff_eq;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Every level that this processor has.
fn levels() -> Vec<Level> {
    let best = Level::new();
    let mut levels = vec![best, Level::baseline()];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    levels.extend(
        [best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)].iter().flatten(),
    );
    levels
}

/// Mostly values from a coarse grid, so that zeros, ties and range edges are common.
fn value() -> impl Strategy<Value = f32> {
    prop_oneof![Just(0.0), Just(-0.0), (-8i8..=8).prop_map(|n| f32::from(n) / 4.0), -3f32..3.0]
}

fn cells(room: usize, members: impl Iterator<Item = usize>) -> CellSet {
    let mut set = CellSet::new(room);
    members.for_each(|cell| set.insert(cell));
    set
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_nan_or_infinity_is_seen_anywhere(
        mut values in vec(value(), 1..100),
        place: prop::sample::Index,
        bad in prop::sample::select(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY][..]),
    ) {
        prop_assert!(levels().into_iter().all(|level| all_finite(level, &values)));
        *place.get_mut(&mut values) = bad;
        prop_assert!(!levels().into_iter().any(|level| all_finite(level, &values)));
    }

    #[test]
    fn extremes_are_the_ends_of_the_sorted_values(values in vec(value(), 1..100)) {
        let mut sorted = values.clone();
        sorted.sort_by(f32::total_cmp);
        for level in levels() {
            assert_abs_diff_eq!(&extremes(level, &values)[..], &[sorted[0], sorted[sorted.len() - 1]][..]);
        }
    }

    #[test]
    fn widening_matches_min_and_max(pairs in vec((value(), value()), 0..100)) {
        let (old, new): (Vec<f32>, Vec<f32>) = pairs.iter().copied().unzip();
        for level in levels() {
            let (mut low, mut high) = (old.clone(), old.clone());
            widen(level, &new, &mut low, &mut high);
            for (i, (old, new)) in pairs.iter().enumerate() {
                assert_abs_diff_eq!(&[low[i], high[i]][..], &[old.min(*new), old.max(*new)][..]);
            }
        }
    }

    #[test]
    fn comparisons_match_a_plain_loop(pairs in vec((value(), value()), 0..200), cutoff in value(), first in 0usize..70) {
        let (left, right): (Vec<f32>, Vec<f32>) = pairs.into_iter().unzip();
        let room = first + left.len();
        for level in levels() {
            let (mut above, mut greater) = (CellSet::new(room), CellSet::new(room));
            mark_above(level, &left, cutoff, first, &mut above);
            mark_greater(level, &left, &right, first, &mut greater);
            prop_assert_eq!(above, cells(room, (first..room).filter(|i| left[i - first] > cutoff)));
            prop_assert_eq!(greater, cells(room, (first..room).filter(|i| left[i - first] > right[i - first])));
        }
    }

    /// Values are integers times a power of two, so integer arithmetic gives the exact section.
    #[test]
    fn sections_match_integer_arithmetic(
        neurons in vec((-4_000_000i64..4_000_000, prop_oneof![0i64..30, 0i64..8_000_000], -1i64..=1001, -1i64..=1), 1..70),
        k in prop_oneof![1i64..12, Just(100), Just(1000)],
        exponent in prop_oneof![Just(-149), -30i32..10, Just(104)],
    ) {
        let float = |integer: i64| (integer as f64 * 2f64.powi(exponent)) as f32;
        let (mut low, mut high, mut values, mut expected) = (vec![], vec![], vec![], vec![]);
        for (neuron, &(start, span, edge, nudge)) in neurons.iter().enumerate() {
            let offset = span * (edge % (k + 1)) / k + nudge;
            low.push(float(start));
            high.push(float(start + span));
            values.push(float(start + offset));
            if span > 0 && (0..=span).contains(&offset) {
                expected.push(neuron * k as usize + (offset * k / span).min(k - 1) as usize);
            }
        }
        let room = neurons.len() * k as usize;
        for level in levels() {
            let mut hits = CellSet::new(room);
            Sections::new(k as usize, &low, &high).mark(level, &values, &mut hits);
            prop_assert_eq!(hits, cells(room, expected.iter().copied()));
        }
    }
}
