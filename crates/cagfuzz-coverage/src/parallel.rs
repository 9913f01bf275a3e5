use std::ops::Range;

use cagfuzz_core::Result;
use rayon::prelude::*;

/// Below this many steps, each about one value read, waking another thread costs more than it saves.
const STEPS_PER_THREAD: usize = 1 << 18;

/// Shares `rows` out among threads, and returns what `work` made of each part, in order.
pub(crate) fn in_parts<T: Send>(
    rows: usize,
    steps_per_row: usize,
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let worthwhile = (rows.saturating_mul(steps_per_row) / STEPS_PER_THREAD).min(rows);
    if worthwhile < 2 || rayon::current_num_threads() < 2 {
        return Ok(vec![work(0..rows)?]);
    }
    let parts = worthwhile.min(rayon::current_num_threads());
    let part = |index: usize| work(rows * index / parts..rows * (index + 1) / parts);
    // Collected first, so that the error is that of the earliest part whatever the timing.
    (0..parts).into_par_iter().map(part).collect::<Vec<_>>().into_iter().collect()
}
