use std::cell::Cell;
use std::ops::Range;

use cagfuzz_core::Result;
use rayon::prelude::*;

/// Sets how many threads libtorch uses for work started on this thread.
pub fn use_threads(count: usize) {
    thread_local! {
        static CURRENT: Cell<usize> = const { Cell::new(0) };
    }
    // Setting the count drops libtorch's kernel cache, so do it only on a change.
    if CURRENT.replace(count) != count {
        // A thread's first use of libtorch copies the process-wide count; get that over with.
        tch::get_num_threads();
        tch::set_num_threads(i32::try_from(count).unwrap_or(i32::MAX));
    }
}

/// Runs `work` on runs of `chunk` rows, in parallel, with one libtorch thread each.
///
/// Sums then add up in the same order for any number of threads, so results are the same too.
pub fn map_chunks<T: Send>(
    rows: usize,
    chunk: usize,
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let chunks = (0..rows).into_par_iter().step_by(chunk);
    let results: Vec<Result<T>> = chunks
        .map(|start| {
            use_threads(1);
            work(start..rows.min(start + chunk))
        })
        .collect();
    // Collected apart so that the error reported is the first, not the fastest.
    results.into_iter().collect()
}
