//! Each layer's k largest neurons, found as a cutoff so that no index is sorted.

use std::ops::Range;

use cagfuzz_core::{Activations, CellSet};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16};

use super::lanes::{LANES, Probe, first_lanes, load, low_bits};

/// Marks, for each row and layer, the `k` largest neurons. Ties go to the lower index.
pub(crate) fn mark_top(
    level: Level,
    batch: &Activations<'_>,
    k: usize,
    hits: &mut CellSet,
) -> bool {
    match k {
        1 => dispatch!(level, simd => mark::<_, 1>(simd, batch, k, hits)),
        2 => dispatch!(level, simd => mark::<_, 2>(simd, batch, k, hits)),
        3 => dispatch!(level, simd => mark::<_, 3>(simd, batch, k, hits)),
        _ => dispatch!(level, simd => mark::<_, 8>(simd, batch, k, hits)),
    }
}

/// Everything above `value` is among the largest, and so are the first `ties` that equal it.
struct Cutoff {
    value: f32,
    ties: usize,
}

#[inline(always)]
fn mark<S: Simd, const DEPTH: usize>(
    simd: S,
    batch: &Activations<'_>,
    k: usize,
    hits: &mut CellSet,
) -> bool {
    let mut probe = Probe::new(simd);
    for row in 0..batch.rows() {
        // The row runs on into the next, so that its last load needs no padding.
        let row = &batch.values()[row * batch.layout().neurons()..];
        for layer in batch.layout().layers() {
            let neurons = layer.neurons();
            let leaders = lane_leaders::<S, DEPTH>(simd, row, neurons.clone(), &mut probe);
            let cutoff = if k >= neurons.len() {
                Cutoff { value: f32::NEG_INFINITY, ties: 0 }
            } else if k <= DEPTH {
                pop_leaders(simd, leaders, k)
            } else {
                bisect(simd, row, neurons.clone(), k)
            };
            mark_from(simd, row, neurons, cutoff, hits);
        }
    }
    probe.all_finite()
}

/// The `DEPTH` largest values that fall in each lane, largest first.
#[inline(always)]
fn lane_leaders<S: Simd, const DEPTH: usize>(
    simd: S,
    row: &[f32],
    neurons: Range<usize>,
    probe: &mut Probe<S>,
) -> [f32x16<S>; DEPTH] {
    let lowest = f32x16::splat(simd, f32::NEG_INFINITY);
    let mut leaders = [lowest; DEPTH];
    let (blocks, tail) = row[neurons.clone()].as_chunks::<LANES>();
    if !tail.is_empty() {
        let values = load(simd, row, neurons.end - tail.len());
        probe.see(values);
        leaders[0] = first_lanes(simd, tail.len()).select(values, lowest);
    }
    for block in blocks {
        let mut values = f32x16::load_array_ref(simd, block);
        probe.see(values);
        for leader in &mut leaders {
            (*leader, values) = (leader.max(values), leader.min(values));
        }
    }
    leaders
}

/// Takes the largest value off its lane `k` times.
#[inline(always)]
fn pop_leaders<S: Simd, const DEPTH: usize>(
    simd: S,
    mut leaders: [f32x16<S>; DEPTH],
    k: usize,
) -> Cutoff {
    let mut cutoff = Cutoff { value: leaders[0].reduce_max(), ties: 1 };
    for _ in 1..k.min(DEPTH) {
        let holders = leaders[0].simd_eq(cutoff.value).to_bitmask();
        let lane = mask32x16::from_bitmask(simd, holders & holders.wrapping_neg());
        for depth in 1..DEPTH {
            leaders[depth - 1] = lane.select(leaders[depth], leaders[depth - 1]);
        }
        let value = leaders[0].reduce_max();
        cutoff = Cutoff { value, ties: usize::from(value == cutoff.value) * cutoff.ties + 1 };
    }
    cutoff
}

/// Halves the floats, in their order, until `k` values lie above one or it is the k-th itself.
#[inline(always)]
fn bisect<S: Simd>(simd: S, row: &[f32], neurons: Range<usize>, k: usize) -> Cutoff {
    let float = |rank: i64| f32::from_bits(rank.unsigned_abs() as u32).copysign(rank as f32);
    let infinity = i64::from(f32::INFINITY.to_bits());
    // More than k values lie above `low`, and fewer above `high`.
    let (mut low, mut high, mut above_high) = (-infinity, infinity, 0);
    while high - low > 1 {
        let middle = (low + high) >> 1;
        let (value, mut above) = (float(middle), 0);
        for at in neurons.clone().step_by(LANES) {
            let mask = load(simd, row, at).simd_gt(value).to_bitmask();
            above += (mask & low_bits(neurons.end - at)).count_ones() as usize;
        }
        match above.cmp(&k) {
            std::cmp::Ordering::Equal => return Cutoff { value, ties: 0 },
            std::cmp::Ordering::Greater => low = middle,
            std::cmp::Ordering::Less => (high, above_high) = (middle, above),
        }
    }
    Cutoff { value: float(high), ties: k - above_high }
}

#[inline(always)]
fn mark_from<S: Simd>(
    simd: S,
    row: &[f32],
    neurons: Range<usize>,
    Cutoff { value, mut ties }: Cutoff,
    hits: &mut CellSet,
) {
    let mut first = neurons.start;
    while first < neurons.end {
        let count = (neurons.end - first).min(64);
        let (mut above, mut equal, mut shift) = (0, 0, 0);
        while shift < count {
            let values = load(simd, row, first + shift);
            above |= values.simd_gt(value).to_bitmask() << shift;
            equal |= values.simd_eq(value).to_bitmask() << shift;
            shift += LANES;
        }
        equal &= low_bits(count);
        if equal.count_ones() as usize > ties {
            equal ^= (0..ties).fold(equal, |later, _| later & (later - 1));
        }
        ties -= equal.count_ones() as usize;
        hits.insert_mask(first, above & low_bits(count) | equal);
        first += 64;
    }
}
