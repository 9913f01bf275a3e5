//! A batch read a strip of neurons at a time, and a few rows side by side.

use std::ops::Range;

use cagfuzz_core::Activations;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

use super::table::Sections;
use crate::kernels::lanes::{LANES, Probe, prefetch};

/// Rows that are read side by side.
pub(super) const GROUP: usize = 4;
/// Blocks in a strip: few enough that their ranges and results stay in cache.
pub(super) const STRIP: usize = 32;
/// How many groups ahead memory is asked for.
const AHEAD: usize = 2;

pub(super) struct Rows<'a, S: Simd> {
    simd: S,
    sections: &'a Sections,
    width: usize,
    count: usize,
    /// A row's last block runs on into the next row.
    values: &'a [f32],
    /// A padded copy of the values from `end_start` on, for blocks that would run past them all.
    end: Vec<f32>,
    end_start: usize,
    pub(super) probe: Probe<S>,
}

impl<'a, S: Simd> Rows<'a, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, sections: &'a Sections, batch: &'a Activations<'_>) -> Self {
        let (values, width) = (batch.values(), batch.layout().neurons());
        let end_start = values.len().saturating_sub(STRIP * LANES);
        let end = [&values[end_start..], &[0.0; LANES]].concat();
        Self {
            simd,
            sections,
            width,
            count: batch.rows(),
            values,
            end,
            end_start,
            probe: Probe::new(simd),
        }
    }

    /// For each block of `strip`, gives `record` one of `targets` and the sections, or k, in the
    /// group of rows from `first` on. Past the batch's end, its last row is repeated.
    #[inline(always)]
    pub(super) fn place<T>(
        &mut self,
        first: usize,
        strip: Range<usize>,
        targets: &mut [T],
        mut record: impl FnMut(&mut T, [u32x16<S>; GROUP]),
    ) {
        let (simd, length) = (self.simd, strip.len());
        let mut rows = [&[][..]; GROUP];
        for (row, blocks) in rows.iter_mut().enumerate() {
            let start = (first + row).min(self.count - 1) * self.width + strip.start * LANES;
            let values = match self.values.get(start..start + length * LANES) {
                Some(values) => values,
                None => &self.end[start - self.end_start..],
            };
            *blocks = &values.as_chunks::<LANES>().0[..length];
        }
        let (blocks, targets) = (&self.sections.blocks[strip], &mut targets[..length]);
        let mut probe = Probe::new(simd);
        for index in 0..length {
            let mut doubts = u32x16::splat(simd, 0);
            let mut sections = [doubts; GROUP];
            for (sections, row) in sections.iter_mut().zip(rows) {
                prefetch(row[index].as_ptr().wrapping_add(AHEAD * GROUP * self.width));
                let values = f32x16::load_array_ref(simd, &row[index]);
                probe.see(values);
                let [estimate, doubt] = blocks[index].estimate(values);
                (*sections, doubts) = (estimate, doubts | doubt);
            }
            if doubts.simd_gt(0).any_true() {
                for (sections, row) in sections.iter_mut().zip(rows) {
                    *sections = blocks[index]
                        .place(f32x16::load_array_ref(simd, &row[index]), self.sections.k);
                }
            }
            record(&mut targets[index], sections);
        }
        self.probe.join(probe);
    }
}
