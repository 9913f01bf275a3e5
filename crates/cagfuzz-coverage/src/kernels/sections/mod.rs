//! Which of k equal sections of its neuron's range a value lies in.
//!
//! Setting one bit a value in a large table is slow, so a deep batch is gathered first: for a small
//! k in registers (`words`), for a larger one in bytes that stay in the nearest cache (`flags`).

mod block;
mod flags;
mod rows;
mod table;
mod words;

use cagfuzz_core::{Activations, CellSet, OnCells};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::lanes::{LANES, Probe, load};
use block::Block;
pub(crate) use table::Sections;

impl Sections {
    /// `k` is at most 2^24.
    pub(crate) fn new(k: usize, low: &[f32], high: &[f32]) -> Self {
        let ranges = low.chunks(LANES).zip(high.chunks(LANES));
        Self { k, blocks: ranges.map(|(low, high)| Block::new(k, low, high)).collect() }
    }

    /// Marks the section of each value that lies within its neuron's range.
    pub(crate) fn mark(&self, level: Level, batch: &Activations<'_>, hits: &mut CellSet) -> bool {
        let deep = batch.rows() >= 4 + self.k / 128;
        match self.k {
            ..=64 if deep => dispatch!(level, simd => words::mark::<_, 2>(simd, self, batch, hits)),
            ..=128 if deep => {
                dispatch!(level, simd => words::mark::<_, 4>(simd, self, batch, hits))
            }
            ..=flags::MAX_SECTIONS if deep => {
                dispatch!(level, simd => flags::mark(simd, self, batch, hits))
            }
            _ => self.list(level, batch, &mut |cells| {
                cells.iter().for_each(|&(cell, _)| hits.insert(cell))
            }),
        }
    }

    /// Calls `visit` with the cells of each row.
    pub(crate) fn list(
        &self,
        level: Level,
        batch: &Activations<'_>,
        visit: &mut OnCells<'_>,
    ) -> bool {
        let width = batch.layout().neurons();
        let mut cells = vec![(0, 1); width + LANES];
        dispatch!(level, simd => {
            let mut probe = Probe::new(simd);
            for row in 0..batch.rows() {
                let mut count = 0;
                for (index, block) in self.blocks.iter().enumerate() {
                    let values = load(simd, batch.values(), row * width + index * LANES);
                    probe.see(values);
                    let sections = block.place(values, self.k);
                    for (lane, section) in sections.to_array().into_iter().enumerate() {
                        cells[count].0 = (index * LANES + lane) * self.k + section as usize;
                        count += usize::from((section as usize) < self.k);
                    }
                }
                visit(&cells[..count]);
            }
            probe.all_finite()
        })
    }
}
