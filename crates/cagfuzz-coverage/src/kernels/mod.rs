//! The inner loops, compiled for each SIMD level. `tests` holds a naive twin of each.

use cagfuzz_core::CellSet;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

#[cfg(test)]
mod tests;

const LANES: usize = 16;

/// Whether no value is a NaN or an infinity.
pub(crate) fn all_finite(level: Level, values: &[f32]) -> bool {
    dispatch!(level, simd => {
        let (blocks, tail) = values.as_chunks::<LANES>();
        let mut finite = f32x16::splat(simd, 0.0).is_finite();
        for block in blocks {
            finite &= f32x16::load_array_ref(simd, block).is_finite();
        }
        finite.all_true() && tail.iter().all(|value| value.is_finite())
    })
}

/// The least and greatest of finite values.
pub(crate) fn extremes(level: Level, values: &[f32]) -> [f32; 2] {
    dispatch!(level, simd => {
        let (blocks, tail) = values.as_chunks::<LANES>();
        let mut low = f32x16::splat(simd, f32::INFINITY);
        let mut high = f32x16::splat(simd, f32::NEG_INFINITY);
        for block in blocks {
            let block = f32x16::load_array_ref(simd, block);
            (low, high) = (low.min(block), high.max(block));
        }
        let start = [low.reduce_min(), high.reduce_max()];
        tail.iter().fold(start, |[low, high], &value| [low.min(value), high.max(value)])
    })
}

/// Widens each neuron's range to take in its finite value.
pub(crate) fn widen(level: Level, values: &[f32], low: &mut [f32], high: &mut [f32]) {
    dispatch!(level, _ => {
        for ((&value, low), high) in values.iter().zip(low).zip(high) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
    });
}

/// Marks cell `first + i` wherever `values[i] > cutoff`.
pub(crate) fn mark_above(
    level: Level,
    values: &[f32],
    cutoff: f32,
    first: usize,
    hits: &mut CellSet,
) {
    dispatch!(level, simd => {
        for (word, values) in values.chunks(64).enumerate() {
            let (blocks, tail) = values.as_chunks::<LANES>();
            let mut mask = tail.iter().rfold(0, |mask, &value| mask << 1 | u64::from(value > cutoff));
            for block in blocks.iter().rev() {
                mask = mask << LANES | f32x16::load_array_ref(simd, block).simd_gt(cutoff).to_bitmask();
            }
            hits.insert_mask(first + word * 64, mask);
        }
    });
}

/// Marks cell `first + i` wherever `left[i] > right[i]`.
pub(crate) fn mark_greater(
    level: Level,
    left: &[f32],
    right: &[f32],
    first: usize,
    hits: &mut CellSet,
) {
    dispatch!(level, simd => {
        for (word, (left, right)) in left.chunks(64).zip(right.chunks(64)).enumerate() {
            let (left, left_tail) = left.as_chunks::<LANES>();
            let (right, right_tail) = right.as_chunks::<LANES>();
            let tail = left_tail.iter().zip(right_tail);
            let mut mask = tail.rfold(0, |mask, (left, right)| mask << 1 | u64::from(left > right));
            for (left, right) in left.iter().zip(right).rev() {
                let greater = f32x16::load_array_ref(simd, left).simd_gt(f32x16::load_array_ref(simd, right));
                mask = mask << LANES | greater.to_bitmask();
            }
            hits.insert_mask(first + word * 64, mask);
        }
    });
}

/// Each neuron's range, cut into `k` equal sections.
#[derive(Debug, Clone)]
pub(crate) struct Sections {
    k: usize,
    low: Vec<f32>,
    high: Vec<f32>,
    /// Sections in a unit of value; NaN where 32 bits cannot hold that to full precision.
    density: Vec<f32>,
}

impl Sections {
    pub(crate) fn new(k: usize, low: &[f32], high: &[f32]) -> Self {
        let density = low.iter().zip(high).map(|(low, high)| {
            let density = k as f32 / (high - low);
            if density.is_normal() { density } else { f32::NAN }
        });
        Self { k, low: low.to_vec(), high: high.to_vec(), density: density.collect() }
    }

    /// Marks cell `neuron * k + section` for each value that lies within its neuron's range.
    pub(crate) fn mark(&self, level: Level, values: &[f32], hits: &mut CellSet) {
        // Four roundings of 2^-24 each go into an estimate, and one more into each bound on it.
        const SLACK: f32 = 4.0 * f32::EPSILON;
        let (blocks, tail) = values.as_chunks::<LANES>();
        dispatch!(level, simd => {
            for (block, lanes) in blocks.iter().enumerate() {
                let first = block * LANES;
                let value = f32x16::load_array_ref(simd, lanes);
                let low = f32x16::from_slice(simd, &self.low[first..][..LANES]);
                let high = f32x16::from_slice(simd, &self.high[first..][..LANES]);
                let density = f32x16::from_slice(simd, &self.density[first..][..LANES]);
                let inside = value.simd_ge(low) & value.simd_le(high) & low.simd_lt(high);
                let estimate = (value - low) * density;
                let floor = (estimate * (1.0 - SLACK)).floor();
                // Only values next to a section's edge need 64 bits to be placed.
                let clear = (estimate * (1.0 + SLACK)).simd_lt(floor + 1.0);
                let sections = floor.to_int::<i32x16<_>>().to_array();
                for lane in set_bits((inside & clear).to_bitmask()) {
                    hits.insert((first + lane) * self.k + sections[lane] as usize);
                }
                for lane in set_bits((inside & !clear).to_bitmask()) {
                    self.mark_precisely(first + lane, lanes[lane], hits);
                }
            }
        });
        for (offset, &value) in tail.iter().enumerate() {
            self.mark_precisely(blocks.len() * LANES + offset, value, hits);
        }
    }

    fn mark_precisely(&self, neuron: usize, value: f32, hits: &mut CellSet) {
        let [low, high, value] = [self.low[neuron], self.high[neuron], value].map(f64::from);
        if low < high && (low..=high).contains(&value) {
            let section = ((value - low) * self.k as f64 / (high - low)) as usize;
            hits.insert(neuron * self.k + section.min(self.k - 1));
        }
    }
}

#[inline(always)]
fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
