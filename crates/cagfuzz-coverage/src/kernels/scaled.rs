//! Comparisons with a threshold that each row and layer scales for itself, for NC.

use std::ops::Range;

use cagfuzz_core::{Activations, CellSet};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::lanes::{LANES, Probe, first_lanes, load, low_bits};

/// Rows that are reduced in registers before a mask is taken.
const GROUP: usize = 8;

/// Marks cell `i` wherever neuron `i` lies more than `threshold` of the way up its layer's range:
/// that in `extremes`, or else that of the layer's neurons.
pub(crate) fn mark_scaled(
    level: Level,
    batch: &Activations<'_>,
    extremes: Option<&[[f32; 2]]>,
    threshold: f64,
    hits: &mut CellSet,
) -> bool {
    let (rows, mut finite) = (batch.rows(), true);
    let grouped = rows - rows % GROUP;
    dispatch!(level, simd => {
        for first in (0..grouped).step_by(GROUP) {
            finite &= Rows::<_, GROUP>::new(simd, batch, first).mark(extremes, threshold, hits);
        }
        for first in grouped..rows {
            finite &= Rows::<_, 1>::new(simd, batch, first).mark(extremes, threshold, hits);
        }
    });
    finite
}

/// Consecutive rows, each running on into the next so that its last load needs no padding.
struct Rows<'a, S: Simd, const ROWS: usize> {
    simd: S,
    batch: &'a Activations<'a>,
    first: usize,
    rows: [&'a [f32]; ROWS],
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
        Self { simd, batch, first, rows }
    }

    #[inline(always)]
    fn mark(&self, given: Option<&[[f32; 2]]>, threshold: f64, hits: &mut CellSet) -> bool {
        let (layers, mut probe) = (self.batch.layout().layers(), Probe::new(self.simd));
        for (index, layer) in layers.iter().enumerate() {
            let extremes: [[f32; 2]; ROWS] = match given {
                Some(all) => {
                    std::array::from_fn(|row| all[(self.first + row) * layers.len() + index])
                }
                None => self.extremes(layer.neurons()),
            };
            let mut cutoffs = [0.0; ROWS];
            for (cutoff, [low, high]) in cutoffs.iter_mut().zip(extremes) {
                let (low, high) = (f64::from(low), f64::from(high));
                let within = (low + threshold * (high - low)) as f32;
                *cutoff = if low < high { within } else { f32::INFINITY };
            }
            for first in layer.neurons().step_by(64) {
                let (count, mut mask, mut shift) = ((layer.neurons().end - first).min(64), 0, 0);
                while shift < count {
                    let mut excess = f32x16::splat(self.simd, 0.0);
                    for (row, cutoff) in self.rows.iter().zip(cutoffs) {
                        let values = load(self.simd, row, first + shift);
                        probe.see(values);
                        excess = excess.max(values - cutoff);
                    }
                    mask |= excess.simd_gt(0.0).to_bitmask() << shift;
                    shift += LANES;
                }
                hits.insert_mask(first, mask & low_bits(count));
            }
        }
        probe.all_finite()
    }

    /// The least and the greatest of `neurons`, for each row.
    #[inline(always)]
    fn extremes(&self, neurons: Range<usize>) -> [[f32; 2]; ROWS] {
        let mut low = [f32x16::splat(self.simd, f32::INFINITY); ROWS];
        let mut high = [f32x16::splat(self.simd, f32::NEG_INFINITY); ROWS];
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
