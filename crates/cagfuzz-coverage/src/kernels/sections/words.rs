//! Sections gathered as 32-bit words, a lane a neuron, so that no value leaves the vector unit.

use cagfuzz_core::{Activations, CellSet};
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::rows::{GROUP, Rows, STRIP};
use super::table::Sections;
use crate::kernels::lanes::{LANES, low_bits};

/// `WORDS` is 2 for up to 64 sections, and 4 for up to 128.
#[inline(always)]
pub(super) fn mark<S: Simd, const WORDS: usize>(
    simd: S,
    sections: &Sections,
    batch: &Activations<'_>,
    hits: &mut CellSet,
) -> bool {
    let (k, blocks) = (sections.k, sections.blocks.len());
    let (mut rows, mut table) = (Rows::new(simd, sections, batch), Vec::new());
    for start in (0..blocks).step_by(STRIP) {
        let strip = start..blocks.min(start + STRIP);
        table.resize(strip.len(), [u32x16::splat(simd, 0); WORDS]);
        for first in (0..batch.rows()).step_by(GROUP) {
            rows.place(
                first,
                strip.clone(),
                &mut table,
                #[inline(always)]
                |stored, group| {
                    let mut words = *stored;
                    for section in group {
                        let bit = u32x16::splat(simd, 1) << (section & 31);
                        for (place, word) in words.iter_mut().enumerate() {
                            *word = (section >> 5).simd_eq(place as u32).select(*word | bit, *word);
                        }
                    }
                    *stored = words;
                },
            );
        }
        for (index, words) in strip.zip(table.drain(..)) {
            for (pair, [low, high]) in words.as_chunks().0.iter().enumerate() {
                for (lane, (low, high)) in low.iter().zip(high.iter()).enumerate() {
                    let mask = (u64::from(*low) | u64::from(*high) << 32) & low_bits(k - 64 * pair);
                    hits.insert_mask((index * LANES + lane) * k + 64 * pair, mask);
                }
            }
        }
    }
    rows.probe.all_finite()
}
