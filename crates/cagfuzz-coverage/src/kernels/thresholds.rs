//! Comparisons with a threshold, for NC, NBC and SNAC.
//!
//! Several rows are reduced in registers before a mask is taken, so reading them is the main cost.

use std::ops::Range;

use cagfuzz_core::{Activations, CellSet};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::lanes::{LANES, Probe, first_lanes, load, low_bits};

const GROUP: usize = 8;

/// Marks cell `i` wherever neuron `i` is above `cutoff`.
pub(crate) fn mark_above(
    level: Level,
    batch: &Activations<'_>,
    cutoff: f32,
    hits: &mut CellSet,
) -> bool {
    dispatch!(level, simd => mark(simd, batch, &Above(cutoff), hits))
}

/// Marks cell `i` wherever neuron `i` is above `high[i]`, and `N + i` wherever it is below `low[i]`.
pub(crate) fn mark_outside(
    level: Level,
    batch: &Activations<'_>,
    low: Option<&[f32]>,
    high: &[f32],
    hits: &mut CellSet,
) -> bool {
    match low {
        Some(low) => dispatch!(level, simd => mark(simd, batch, &Outside::<true>(low, high), hits)),
        None => dispatch!(level, simd => mark(simd, batch, &Outside::<false>(&[], high), hits)),
    }
}

/// Marks cell `i` wherever neuron `i` lies more than `threshold` of the way up its layer's range:
/// that in `extremes`, or else that of the layer's neurons.
pub(crate) fn mark_scaled(
    level: Level,
    batch: &Activations<'_>,
    extremes: Option<&[[f32; 2]]>,
    threshold: f64,
    hits: &mut CellSet,
) -> bool {
    dispatch!(level, simd => mark(simd, batch, &Scaled { batch, extremes, threshold }, hits))
}

trait Rule {
    fn mark<S: Simd, const ROWS: usize>(&self, rows: &mut Rows<'_, S, ROWS>, hits: &mut CellSet);
}

#[inline(always)]
fn mark<S: Simd>(simd: S, batch: &Activations<'_>, rule: &impl Rule, hits: &mut CellSet) -> bool {
    let (count, mut finite) = (batch.rows(), true);
    let grouped = count - count % GROUP;
    for first in (0..grouped).step_by(GROUP) {
        let mut rows = Rows::<S, GROUP>::new(simd, batch, first);
        rule.mark(&mut rows, hits);
        finite &= rows.probe.all_finite();
    }
    for first in grouped..count {
        let mut rows = Rows::<S, 1>::new(simd, batch, first);
        rule.mark(&mut rows, hits);
        finite &= rows.probe.all_finite();
    }
    finite
}

/// Consecutive rows, each running on into the next so that its last load needs no padding.
struct Rows<'a, S: Simd, const ROWS: usize> {
    simd: S,
    rows: [&'a [f32]; ROWS],
    first: usize,
    width: usize,
    probe: Probe<S>,
}

impl<'a, S: Simd, const ROWS: usize> Rows<'a, S, ROWS> {
    #[inline(always)]
    fn new(simd: S, batch: &'a Activations<'_>, first: usize) -> Self {
        let width = batch.layout().neurons();
        let values = &batch.values()[first * width..];
        let length = (values.len() - (ROWS - 1) * width).min(width + LANES);
        let mut rows = [values; ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = &values[index * width..][..length];
        }
        Self { simd, rows, first, width, probe: Probe::new(simd) }
    }

    #[inline(always)]
    fn load(&mut self, row: usize, at: usize) -> f32x16<S> {
        let values = load(self.simd, self.rows[row], at);
        self.probe.see(values);
        values
    }

    /// The least and the greatest over the rows, for the 16 neurons from `at` on.
    #[inline(always)]
    fn column_extremes(&mut self, at: usize) -> [f32x16<S>; 2] {
        let mut extremes = [self.load(0, at); 2];
        for row in 1..ROWS {
            let values = self.load(row, at);
            extremes = [extremes[0].min(values), extremes[1].max(values)];
        }
        extremes
    }

    /// The least and the greatest of `neurons`, for each row.
    #[inline(always)]
    fn row_extremes(&self, neurons: Range<usize>) -> [[f32; 2]; ROWS] {
        let splat = |value| [f32x16::splat(self.simd, value); ROWS];
        let (mut low, mut high) = (splat(f32::INFINITY), splat(f32::NEG_INFINITY));
        for at in neurons.clone().step_by(LANES) {
            let within = first_lanes(self.simd, neurons.end - at);
            for row in 0..ROWS {
                let values = load(self.simd, self.rows[row], at);
                low[row] = within.select(low[row].min(values), low[row]);
                high[row] = within.select(high[row].max(values), high[row]);
            }
        }
        let mut extremes = [[0.0; 2]; ROWS];
        for row in 0..ROWS {
            extremes[row] = [low[row].reduce_min(), high[row].reduce_max()];
        }
        extremes
    }
}

/// Gathers the 16-bit masks that `compare` gives for `neurons`, and marks each kind from its offset.
#[inline(always)]
fn sweep<const KINDS: usize>(
    neurons: Range<usize>,
    offsets: [usize; KINDS],
    hits: &mut CellSet,
    mut compare: impl FnMut(usize) -> [u64; KINDS],
) {
    let mut first = neurons.start;
    while first < neurons.end {
        let count = (neurons.end - first).min(64);
        let (mut masks, mut shift) = ([0; KINDS], 0);
        while shift < count {
            for (mask, part) in masks.iter_mut().zip(compare(first + shift)) {
                *mask |= part << shift;
            }
            shift += LANES;
        }
        for (mask, offset) in masks.into_iter().zip(offsets) {
            hits.insert_mask(offset + first, mask & low_bits(count));
        }
        first += 64;
    }
}

struct Above(f32);

impl Rule for Above {
    #[inline(always)]
    fn mark<S: Simd, const ROWS: usize>(&self, rows: &mut Rows<'_, S, ROWS>, hits: &mut CellSet) {
        sweep(
            0..rows.width,
            [0],
            hits,
            #[inline(always)]
            |at| [rows.column_extremes(at)[1].simd_gt(self.0).to_bitmask()],
        );
    }
}

struct Outside<'a, const BELOW: bool>(&'a [f32], &'a [f32]);

impl<const BELOW: bool> Rule for Outside<'_, BELOW> {
    #[inline(always)]
    fn mark<S: Simd, const ROWS: usize>(&self, rows: &mut Rows<'_, S, ROWS>, hits: &mut CellSet) {
        let (&Self(low, high), simd, width) = (self, rows.simd, rows.width);
        if BELOW {
            sweep(
                0..width,
                [0, width],
                hits,
                #[inline(always)]
                |at| {
                    let [least, greatest] = rows.column_extremes(at);
                    let above = greatest.simd_gt(load(simd, high, at));
                    [above.to_bitmask(), least.simd_lt(load(simd, low, at)).to_bitmask()]
                },
            );
        } else {
            sweep(
                0..width,
                [0],
                hits,
                #[inline(always)]
                |at| [rows.column_extremes(at)[1].simd_gt(load(simd, high, at)).to_bitmask()],
            );
        }
    }
}

struct Scaled<'a> {
    batch: &'a Activations<'a>,
    extremes: Option<&'a [[f32; 2]]>,
    threshold: f64,
}

impl Rule for Scaled<'_> {
    #[inline(always)]
    fn mark<S: Simd, const ROWS: usize>(&self, rows: &mut Rows<'_, S, ROWS>, hits: &mut CellSet) {
        let layers = self.batch.layout().layers();
        for (index, layer) in layers.iter().enumerate() {
            let extremes: [[f32; 2]; ROWS] = match self.extremes {
                Some(all) => {
                    std::array::from_fn(|row| all[(rows.first + row) * layers.len() + index])
                }
                None => rows.row_extremes(layer.neurons()),
            };
            let mut cutoffs = [0.0; ROWS];
            for (cutoff, [low, high]) in cutoffs.iter_mut().zip(extremes) {
                let (low, high) = (f64::from(low), f64::from(high));
                let within = (low + self.threshold * (high - low)) as f32;
                *cutoff = if low < high { within } else { f32::INFINITY };
            }
            sweep(
                layer.neurons(),
                [0],
                hits,
                #[inline(always)]
                |at| {
                    let mut excess = rows.load(0, at) - cutoffs[0];
                    for (row, &cutoff) in cutoffs.iter().enumerate().skip(1) {
                        excess = excess.max(rows.load(row, at) - cutoff);
                    }
                    [excess.simd_gt(0.0).to_bitmask()]
                },
            );
        }
    }
}
