//! Sections gathered as a byte a cell. Setting a bit must first load its word; a byte is one store.

use cagfuzz_core::{Activations, CellSet};
use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u16x32};

use super::rows::{GROUP, Rows, STRIP};
use super::table::Sections;
use crate::kernels::lanes::LANES;

/// Room for the cells of 16 neurons. A `u16` indexes it with no bounds check.
const FLAGS: usize = 1 << 16;
/// The last flag is set by values in no section, and is never read.
pub(super) const MAX_SECTIONS: usize = (FLAGS - 64) / LANES;
/// Rows that are read before their cells are flagged, a block at a time.
const DEPTH: usize = 256;

#[repr(align(64))]
struct Flags([u8; FLAGS]);

/// The flags that rows will set for one block, two rows to an entry. The spare entry keeps
/// neighbouring queues in different cache sets.
#[derive(Clone)]
#[repr(align(64))]
struct Queue([[u16; 2 * LANES]; DEPTH / 2 + 1]);

#[inline(always)]
pub(super) fn mark<S: Simd>(
    simd: S,
    sections: &Sections,
    batch: &Activations<'_>,
    hits: &mut CellSet,
) -> bool {
    let (k, blocks) = (sections.k, sections.blocks.len());
    let (mut rows, mut flags) = (Rows::new(simd, sections, batch), Flags([0; FLAGS]));
    let mut queues = vec![Queue([[0; _]; _]); STRIP.min(blocks)];
    let mut masks = vec![0; (LANES * k).div_ceil(64)];
    let starts = u16x32::from_fn(simd, |half| (half / 2 * k) as u16);
    for start in (0..blocks).step_by(STRIP) {
        let strip = start..blocks.min(start + STRIP);
        for top in (0..batch.rows()).step_by(DEPTH) {
            let depth = DEPTH.min(batch.rows() - top);
            for first in (0..depth).step_by(GROUP) {
                rows.place(
                    top + first,
                    strip.clone(),
                    &mut queues,
                    #[inline(always)]
                    |queue, group| {
                        let entries = &mut queue.0[first / 2..][..GROUP / 2];
                        for (entry, &[even, odd]) in entries.iter_mut().zip(group.as_chunks().0) {
                            let both: u16x32<S> = (even | odd << 16).bitcast();
                            both.simd_lt(k as u16)
                                .select(both + starts, u16x32::splat(simd, u16::MAX))
                                .store_array(entry);
                        }
                    },
                );
            }
            for (index, queue) in strip.clone().zip(&queues) {
                set(&queue.0[..depth.div_ceil(2)], &mut flags);
                for (mask, flags) in masks.iter_mut().zip(flags.0.as_chunks_mut::<64>().0) {
                    *mask = u8x64::load_array_ref(simd, flags).simd_eq(u8::MAX).to_bitmask();
                    *flags = [0; 64];
                }
                hits.insert_masks(index * LANES * k, &masks);
            }
        }
    }
    rows.probe.all_finite()
}

/// Kept apart from the SIMD code, where the compiler would pick each index out of a vector.
#[inline(never)]
fn set(queue: &[[u16; 2 * LANES]], flags: &mut Flags) {
    for entry in queue {
        for &flag in entry {
            flags.0[usize::from(flag)] = u8::MAX;
        }
    }
}
