//! Comparisons with a fixed threshold, for raw NC, NBC and SNAC.
//!
//! Several rows are reduced in registers before a mask is taken, so reading them is the main cost.

use cagfuzz_core::{Activations, CellSet};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::lanes::{LANES, Probe, load, low_bits, prefetch};

/// Neurons that are reduced together: one mask's worth.
const SPAN: usize = 64;
/// Short rows are reduced together until they hold this many values.
const TILE_VALUES: usize = 1 << 13;
/// Long rows are reduced this many at a time.
const STREAMS: usize = 8;
/// How many values ahead in a long row memory is asked for.
const AHEAD: usize = 256;

/// Marks cell `i` wherever neuron `i` is above `cutoff`.
pub(crate) fn mark_above(
    level: Level,
    batch: &Activations<'_>,
    cutoff: f32,
    hits: &mut CellSet,
) -> bool {
    dispatch!(level, simd => sweep(simd, batch, [0], hits, #[inline(always)] |_, [_, greatest]| {
        [greatest.simd_gt(cutoff).to_bitmask()]
    }))
}

/// Marks cell `i` wherever neuron `i` is above `high[i]`, and `N + i` wherever it is below `low[i]`.
pub(crate) fn mark_outside(
    level: Level,
    batch: &Activations<'_>,
    low: Option<&[f32]>,
    high: &[f32],
    hits: &mut CellSet,
) -> bool {
    let Some(low) = low else {
        return dispatch!(level, simd => sweep(simd, batch, [0], hits, #[inline(always)] |at, [_, greatest]| {
            [greatest.simd_gt(load(simd, high, at)).to_bitmask()]
        }));
    };
    dispatch!(level, simd => sweep(simd, batch, [0, high.len()], hits, #[inline(always)] |at, [least, greatest]| {
        [greatest.simd_gt(load(simd, high, at)).to_bitmask(), least.simd_lt(load(simd, low, at)).to_bitmask()]
    }))
}

/// Gives `compare` a position and the extremes of the 16 neurons there over some rows, and marks
/// each of the masks that it returns from that one's offset.
#[inline(always)]
fn sweep<S: Simd, const KINDS: usize>(
    simd: S,
    batch: &Activations<'_>,
    offsets: [usize; KINDS],
    hits: &mut CellSet,
    compare: impl Fn(usize, [f32x16<S>; 2]) -> [u64; KINDS],
) -> bool {
    let (width, values) = (batch.layout().neurons(), batch.values());
    let tile = (TILE_VALUES / width).max(STREAMS) * width;
    let mut probe = Probe::new(simd);
    for top in (0..values.len()).step_by(tile) {
        for first in (0..width).step_by(SPAN) {
            // The last span overlaps the one before it, which only marks some cells twice.
            let first = first.min(width.saturating_sub(SPAN));
            let end = values.len().min(top + tile);
            let mut extremes = Extremes::new(simd);
            if width >= SPAN && end - top == STREAMS * width {
                // With a load of its own for each row, the processor sees steady strides and reads ahead.
                let rows = &values[top + first..];
                let mut spans = [&[0.0; SPAN]; STREAMS];
                for (row, span) in spans.iter_mut().enumerate() {
                    *span = &rows[row * width..].as_chunks().0[0];
                }
                for part in 0..SPAN / LANES {
                    for span in spans {
                        prefetch(span.as_ptr().wrapping_add(AHEAD + part * LANES));
                        extremes.see_part(part, span, &mut probe);
                    }
                }
            } else {
                for start in (top + first..end).step_by(width) {
                    extremes.see(&values[start..], &mut probe);
                }
            }
            let mut masks = [0; KINDS];
            for (part, extremes) in extremes.0.into_iter().enumerate() {
                for (mask, bits) in
                    masks.iter_mut().zip(compare(width.min(first + part * LANES), extremes))
                {
                    *mask |= bits << (part * LANES);
                }
            }
            for (mask, offset) in masks.into_iter().zip(offsets) {
                hits.insert_mask(offset + first, mask & low_bits(width));
            }
        }
    }
    probe.all_finite()
}

/// The least and the greatest value so far at each place of a span.
struct Extremes<S: Simd>([[f32x16<S>; 2]; SPAN / LANES]);

impl<S: Simd> Extremes<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([[f32x16::splat(simd, f32::INFINITY), f32x16::splat(simd, f32::NEG_INFINITY)]; _])
    }

    /// Takes in the span at the start of `values`, with zeros past their end.
    #[inline(always)]
    fn see(&mut self, values: &[f32], probe: &mut Probe<S>) {
        let mut padded;
        let span = match values.first_chunk() {
            Some(span) => span,
            None => {
                padded = [0.0; SPAN];
                padded.iter_mut().zip(values).for_each(|(padded, value)| *padded = *value);
                &padded
            }
        };
        for part in 0..SPAN / LANES {
            self.see_part(part, span, probe);
        }
    }

    #[inline(always)]
    fn see_part(&mut self, part: usize, span: &[f32; SPAN], probe: &mut Probe<S>) {
        let [least, greatest] = self.0[part];
        let values = f32x16::load_array_ref(least.simd, &span.as_chunks().0[part]);
        probe.see(values);
        self.0[part] = [least.min(values), greatest.max(values)];
    }
}
