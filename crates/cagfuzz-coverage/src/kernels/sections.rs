//! Which of k equal sections of its neuron's range a value lies in.

use cagfuzz_core::{Activations, CellSet, OnCells};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16, u8x64};

use super::lanes::{LANES, Probe, load, set_bits};

/// Room for a byte a cell of 16 neurons. A `u16` indexes it with no bounds check.
const FLAGS: usize = 1 << 16;
/// Rows whose sections are all worked out before any is flagged, so that their loads overlap.
const TILE_ROWS: usize = 64;

/// Each neuron's range, cut into `k` equal sections. Cell `neuron * k + section`.
#[derive(Debug, Clone)]
pub(crate) struct Sections {
    k: usize,
    blocks: Vec<Block>,
}

/// The ranges of 16 neurons. That of a constant or absent neuron is empty.
#[derive(Debug, Clone)]
#[repr(align(64))]
struct Block {
    low: [f32; LANES],
    high: [f32; LANES],
    /// A little under and a little over the sections in a unit of value, or NaN if that is no normal float.
    density: [[f32; LANES]; 2],
}

impl Sections {
    /// `k` is at most 2^24.
    pub(crate) fn new(k: usize, low: &[f32], high: &[f32]) -> Self {
        // An estimate of a position goes through five roundings of 2^-24 each.
        const SLACK: f32 = 4.0 * f32::EPSILON;
        let block = |(low, high): (&[f32], &[f32])| {
            let nothing = [f32::NAN; LANES];
            let mut block = Block { low: nothing, high: nothing, density: [nothing; 2] };
            for (lane, (&low, &high)) in low.iter().zip(high).enumerate() {
                if low < high {
                    (block.low[lane], block.high[lane]) = (low, high);
                }
                let bounds = [1.0 - SLACK, 1.0 + SLACK].map(|by| k as f32 / (high - low) * by);
                if bounds.iter().all(|bound| bound.is_normal()) {
                    [block.density[0][lane], block.density[1][lane]] = bounds;
                }
            }
            block
        };
        Self { k, blocks: low.chunks(LANES).zip(high.chunks(LANES)).map(block).collect() }
    }

    /// Marks the section of each value that lies within its neuron's range.
    pub(crate) fn mark(&self, level: Level, batch: &Activations<'_>, hits: &mut CellSet) -> bool {
        // Flags are packed 64 at a time, which pays once there are enough rows to set them.
        if self.k * LANES < FLAGS - 64 && batch.rows() >= 8 + self.k / 64 {
            return dispatch!(level, simd => self.mark_through_flags(simd, batch, hits));
        }
        self.list(level, batch, &mut |cells| cells.iter().for_each(|&(cell, _)| hits.insert(cell)))
    }

    /// Calls `visit` with the cells of each row.
    pub(crate) fn list(
        &self,
        level: Level,
        batch: &Activations<'_>,
        visit: &mut OnCells<'_>,
    ) -> bool {
        let width = batch.layout().neurons();
        let mut cells = Vec::with_capacity(width);
        dispatch!(level, simd => {
            let mut probe = Probe::new(simd);
            for row in 0..batch.rows() {
                cells.clear();
                for (index, block) in self.blocks.iter().enumerate() {
                    let values = load(simd, batch.values(), row * width + index * LANES);
                    probe.see(values);
                    let sections = block.place(values, self.k);
                    for lane in set_bits(sections.simd_ge(0).to_bitmask()) {
                        cells.push(((index * LANES + lane) * self.k + sections[lane] as usize, 1));
                    }
                }
                visit(&cells);
            }
            probe.all_finite()
        })
    }

    /// Setting a bit must first load its word; setting a byte is one store. So 16 neurons at a time
    /// get a byte a cell, which stays in the nearest cache while all rows go by.
    #[inline(always)]
    fn mark_through_flags<S: Simd>(
        &self,
        simd: S,
        batch: &Activations<'_>,
        hits: &mut CellSet,
    ) -> bool {
        let (width, rows, values) = (batch.layout().neurons(), batch.rows(), batch.values());
        let mut probe = Probe::new(simd);
        let mut flags = [0u8; FLAGS];
        let mut places = [[0i32; LANES]; TILE_ROWS];
        let starts = i32x16::from_fn(simd, |lane| (lane * self.k) as i32);
        for (index, block) in self.blocks.iter().enumerate() {
            for first in (0..rows).step_by(TILE_ROWS) {
                let places = &mut places[..TILE_ROWS.min(rows - first)];
                for (row, places) in places.iter_mut().enumerate() {
                    let values = load(simd, values, (first + row) * width + index * LANES);
                    probe.see(values);
                    let sections = block.place(values, self.k);
                    // A value in no section sets the last flag, which is never read.
                    sections.simd_ge(0).select(sections + starts, sections).store_array(places);
                }
                for places in &*places {
                    for &place in places {
                        flags[usize::from(place as u16)] = u8::MAX;
                    }
                }
            }
            let words =
                flags.as_chunks_mut::<64>().0.iter_mut().take((LANES * self.k).div_ceil(64));
            for (word, flags) in words.enumerate() {
                let mask = u8x64::load_array_ref(simd, flags).simd_eq(u8::MAX).to_bitmask();
                hits.insert_mask(index * LANES * self.k + word * 64, mask);
                *flags = [0; 64];
            }
        }
        probe.all_finite()
    }
}

impl Block {
    /// The section of each value, or -1.
    #[inline(always)]
    fn place<S: Simd>(&self, values: f32x16<S>, k: usize) -> i32x16<S> {
        let simd = values.simd;
        let low = f32x16::load_array_ref(simd, &self.low);
        let inside = values.simd_ge(low) & values.simd_le(f32x16::load_array_ref(simd, &self.high));
        let under = (values - low) * f32x16::load_array_ref(simd, &self.density[0]);
        let section = ((values - low) * f32x16::load_array_ref(simd, &self.density[1])).floor();
        let sections = inside.select(section.to_int::<i32x16<S>>(), i32x16::splat(simd, -1));
        let near_an_edge = (inside & !under.simd_ge(section)).to_bitmask();
        if near_an_edge == 0 {
            return sections;
        }
        i32x16::load_array(
            simd,
            self.settle(values.to_array(), sections.to_array(), near_an_edge, k),
        )
    }

    #[cold]
    fn settle(
        &self,
        values: [f32; LANES],
        mut sections: [i32; LANES],
        lanes: u64,
        k: usize,
    ) -> [i32; LANES] {
        for lane in set_bits(lanes) {
            sections[lane] = exact_section(self.low[lane], self.high[lane], values[lane], k);
        }
        sections
    }
}

/// The section of a value within `[low, high]`, with no rounding.
fn exact_section(low: f32, high: f32, value: f32, k: usize) -> i32 {
    let ([low, high, value], k) = ([low, high, value].map(f64::from), k as f64);
    let edge = ((value - low) / (high - low) * k + 0.5) as i32;
    // Is k * value below (k - edge) * low + edge * high? Each product fits in 53 bits, and what
    // their sum loses is recovered by Knuth's two-sum.
    let (left, right) = ((k - f64::from(edge)) * low, f64::from(edge) * high);
    let sum = left + right;
    let lost = (left - (sum - (sum - left))) + (right - (sum - left));
    let below = k * value < sum || (k * value == sum && lost > 0.0);
    (edge - i32::from(below)).min(k as i32 - 1)
}
