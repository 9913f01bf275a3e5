//! Each kernel against a naive twin, on every SIMD level that this processor has.

use approx::assert_relative_eq;
use cagfuzz_core::{Activations, CellSet, Layout, Rng, RngKey};
use fearless_simd::Level;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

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
fn value(rng: &mut Rng) -> f32 {
    match rng.below(5) {
        0 => 0.0,
        1 => -0.0,
        2 | 3 => rng.below(17) as f32 / 4.0 - 2.0,
        _ => rng.uniform(-3.0, 3.0),
    }
}

/// Layers of widths around the lane counts, in which every seventh neuron is dead.
fn batch() -> impl Strategy<Value = Activations<'static>> {
    let width =
        prop_oneof![1usize..20, 60usize..70, Just(16), Just(128), 1usize..300, 1000usize..1100];
    (vec(width, 1..4), prop_oneof![1usize..3, 0usize..40], any::<u64>()).prop_map(
        |(widths, rows, seed)| {
            let layout = Layout::new(widths.into_iter().map(|width| ("layer", width))).unwrap();
            let (mut rng, width) = (RngKey::new(seed).rng(), layout.neurons());
            // Most rows are faint, or a few would cover everything and hide the faults of the rest.
            let faint = |at: usize, rng: &mut Rng| at % width % 7 == 6 || rng.below(rows) > 1;
            let values =
                (0..rows * width).map(|at| if faint(at, &mut rng) { 0.0 } else { value(&mut rng) });
            Activations::new(&layout, values.collect::<Vec<_>>()).unwrap()
        },
    )
}

/// Checks that `kernel` marks just `expected` on every level.
fn assert_marks(
    room: usize,
    expected: impl IntoIterator<Item = usize>,
    kernel: impl Fn(Level, &mut CellSet) -> bool,
) {
    let mut twin = CellSet::new(room);
    expected.into_iter().for_each(|cell| twin.insert(cell));
    for level in levels() {
        let mut hits = CellSet::new(room);
        assert!(kernel(level, &mut hits));
        assert_eq!(hits, twin, "{level:?}");
    }
}

/// The neurons for which `rule` holds in any row. It is given the neuron and its value.
fn neurons_where(batch: &Activations<'_>, rule: impl Fn(usize, f32) -> bool) -> Vec<usize> {
    let all = batch.iter().flat_map(|row| row.iter().copied().enumerate());
    all.filter(|&(neuron, value)| rule(neuron, value)).map(|(neuron, _)| neuron).collect()
}

fn assert_sections(k: usize, low: &[f32], high: &[f32], values: Vec<f32>, expected: &[usize]) {
    let batch = Activations::new(&Layout::new([("layer", low.len())]).unwrap(), values).unwrap();
    let (sections, room) = (Sections::new(k, low, high), low.len() * k);
    assert_marks(room, expected.to_vec(), |level, hits| sections.mark(level, &batch, hits));
    for level in levels() {
        let mut listed = Vec::new();
        sections.list(level, &batch, &mut |cells| listed.extend(cells.iter().map(|cell| cell.0)));
        assert_eq!(listed, expected);
    }
}

#[test]
fn a_value_too_near_an_edge_for_64_bits_is_still_placed() {
    let (low, high) = ([-1.0, -1.0, 1e-30, -1e-30], [1.0, 1.0, 2.0, 2.0]);
    assert_sections(2, &low, &high, vec![-1e-30, 1e-30, 1.0, 1.0], &[0, 3, 4, 7]);
    assert_sections(2, &[f32::MIN; 2], &[f32::MAX; 2], vec![-1.0, f32::MAX], &[0, 3]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_kernel_sees_a_nan_or_infinity_anywhere(
        batch in batch().prop_filter("has rows", |batch| batch.rows() > 0),
        place: prop::sample::Index,
        bad in prop::sample::select(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY][..]),
    ) {
        prop_assert!(levels().into_iter().all(|level| all_finite(level, batch.values())));
        let mut values = batch.values().to_vec();
        *place.get_mut(&mut values) = bad;
        let batch = Activations::new(batch.layout(), values).unwrap();
        let width = batch.layout().neurons();
        let (low, high, hits) = (vec![-1.0; width], vec![1.0; width], &mut CellSet::new(300 * width));
        for level in levels() {
            prop_assert!(!all_finite(level, batch.values()));
            prop_assert!(!mark_above(level, &batch, 0.0, hits));
            prop_assert!(!mark_scaled(level, &batch, None, 0.5, hits));
            prop_assert!(!mark_outside(level, &batch, Some(&low), &high, hits));
            prop_assert!(!mark_outside(level, &batch, None, &high, hits));
            for k in [1, 3, 9, 300] {
                prop_assert!(!mark_top(level, &batch, k, hits));
                prop_assert!(!Sections::new(k, &low, &high).mark(level, &batch, hits));
            }
        }
    }

    #[test]
    fn thresholds_match_a_plain_loop(batch in batch(), seed: u64) {
        let (width, rng) = (batch.layout().neurons(), &mut RngKey::new(seed).rng());
        let cutoff = value(rng);
        let (low, high): (Vec<_>, Vec<_>) = (0..width).map(|_| (value(rng), value(rng))).unzip();
        let above = neurons_where(&batch, |neuron, value| value > high[neuron]);
        let below = neurons_where(&batch, |neuron, value| value < low[neuron]);
        let outside = below.iter().map(|neuron| width + neuron).chain(above.clone());
        assert_marks(2 * width, outside, |level, hits| mark_outside(level, &batch, Some(&low), &high, hits));
        assert_marks(width, above, |level, hits| mark_outside(level, &batch, None, &high, hits));
        let expected = neurons_where(&batch, |_, value| value > cutoff);
        assert_marks(width, expected, |level, hits| mark_above(level, &batch, cutoff, hits));
    }

    #[test]
    fn scaling_matches_a_plain_loop(batch in batch(), eighths in 0u8..8, widen in prop::option::of(0u8..3)) {
        let (mut extremes, mut expected) = (Vec::new(), Vec::new());
        for (index, row) in batch.iter().enumerate() {
            for layer in batch.layout().layers() {
                let mut sorted = row[layer.neurons()].to_vec();
                sorted.sort_by(f32::total_cmp);
                let (low, high) = (sorted[0], sorted[sorted.len() - 1] + f32::from(widen.unwrap_or(0)) * (index % 3) as f32);
                extremes.push([low, high]);
                let cutoff = (f64::from(low) * f64::from(8 - eighths) + f64::from(high) * f64::from(eighths)) / 8.0;
                expected.extend(layer.neurons().filter(|&neuron| low < high && row[neuron] > cutoff as f32));
            }
        }
        let (extremes, threshold) = (widen.map(|_| &extremes[..]), f64::from(eighths) / 8.0);
        assert_marks(batch.layout().neurons(), expected, |level, hits| mark_scaled(level, &batch, extremes, threshold, hits));
    }

    #[test]
    fn the_top_matches_a_stable_sort(batch in batch(), k in prop_oneof![1usize..5, 1usize..20, 1usize..140]) {
        let top = |row: &[f32]| -> Vec<usize> {
            let of_layer = |layer: &cagfuzz_core::Layer| {
                let mut neurons = Vec::from_iter(layer.neurons());
                neurons.sort_by(|&a, &b| row[b].partial_cmp(&row[a]).unwrap());
                neurons.into_iter().take(k)
            };
            batch.layout().layers().iter().flat_map(of_layer).collect()
        };
        assert_marks(batch.layout().neurons(), batch.iter().flat_map(top), |level, hits| mark_top(level, &batch, k, hits));
    }

    /// Values are integers times a power of two, so integer arithmetic gives the exact section.
    #[test]
    fn sections_match_integer_arithmetic(
        ranges in vec((-4_000_000i64..4_000_000, prop_oneof![0i64..30, 0i64..8_000_000]), 1..150),
        copies in prop_oneof![9 => Just(1), 1 => Just(9)],
        k in prop_oneof![1i64..12, 1i64..300, 63i64..66, 127i64..130, Just(1000), Just(3_000_000), 4080i64..4100],
        rows in prop_oneof![4 => 1usize..4, 4 => 1usize..50, 1 => 250usize..300],
        exponent in prop_oneof![Just(-149), -30i32..10, Just(104)],
        seed: u64,
    ) {
        // Wide enough for several strips, unless the table would be slow to compare.
        let ranges = if k > 5000 { ranges[..1].to_vec() } else { ranges.repeat(copies) };
        let float = |integer: i64| (integer as f64 * 2f64.powi(exponent)) as f32;
        let (mut values, mut expected, mut rng) = (vec![], vec![], RngKey::new(seed).rng());
        for (neuron, &(start, span)) in ranges.iter().enumerate().cycle().take(rows * ranges.len()) {
            let near_an_edge = span * rng.below(k as usize + 1) as i64 / k + rng.below(3) as i64 - 1;
            let offset = if rng.below(2) == 0 { near_an_edge } else { rng.below(span as usize + 1) as i64 };
            values.push(float(start + offset));
            if span > 0 && (0..=span).contains(&offset) {
                expected.push(neuron * k as usize + (offset * k / span).min(k - 1) as usize);
            }
        }
        let (low, high): (Vec<_>, Vec<_>) = ranges.iter().map(|&(start, span)| (float(start), float(start + span))).unzip();
        assert_sections(k as usize, &low, &high, values, &expected);
    }

    /// Far from the origin, a 32-bit product cannot tell these points apart. Their distances are whole numbers.
    #[test]
    fn neighbours_match_a_full_scan(
        width in prop_oneof![4 => 1usize..40, 1 => Just(700)],
        (count, queries) in (0usize..150, 0usize..15),
        offset in prop::sample::select(&[0, 1000, 8_000_000][..]),
        exponent in prop::sample::select(&[-149, -75, 0, 0, 50, 100][..]),
        seed: u64,
    ) {
        let rng = &mut RngKey::new(seed).rng();
        let mut draw = |rows| -> Vec<Vec<usize>> { (0..rows).map(|_| (0..width).map(|_| rng.below(4)).collect()).collect() };
        let (known, asked) = (draw(count), draw(queries));
        let floats = |row: &Vec<usize>| Vec::from_iter(row.iter().map(|n| ((n + offset) as f64 * 2f64.powi(exponent)) as f32));
        let mut points = Points::new(width);
        known.iter().for_each(|row| points.push(&floats(row)));
        let among = rng.below(count / 3 + 1)..count - rng.below(count / 3 + 1);
        let searches: Vec<_> = asked.iter().map(|row| (floats(row), rng.below(count + 1)..rng.below(count + 1))).collect();
        for level in levels() {
            let found = points.nearest(level, among.clone(), searches.iter().map(|(row, skipped)| (&row[..], skipped.clone())));
            prop_assert_eq!(found.len(), queries);
            for ((query, (_, skipped)), found) in asked.iter().zip(&searches).zip(found) {
                let distance = |point: usize| known[point].iter().zip(query).map(|(a, b)| a.abs_diff(*b).pow(2)).sum::<usize>();
                match among.clone().filter(|point| !skipped.contains(point)).min_by_key(|&point| distance(point)) {
                    Some(point) => {
                        prop_assert_eq!(found.point, point);
                        assert_relative_eq!(found.squared_distance / 4f64.powi(exponent), distance(point) as f64);
                    }
                    None => prop_assert!(found.squared_distance.is_infinite()),
                }
            }
        }
    }
}
