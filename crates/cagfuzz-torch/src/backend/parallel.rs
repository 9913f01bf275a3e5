use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use cagfuzz_core::Result;
use rayon::prelude::*;

use crate::Device;

thread_local! {
    static IN_NETWORKS: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// How long this thread has waited for [`map_chunks`], which every network pass goes through.
pub fn time_in_networks() -> Duration {
    IN_NETWORKS.get()
}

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
/// A GPU takes them one after another, so that its memory need hold only one.
pub fn map_chunks<T: Send>(
    device: Device,
    rows: usize,
    chunk: usize,
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (before, started) = (IN_NETWORKS.get(), Instant::now());
    let run = |start: usize| {
        use_threads(1);
        work(start..rows.min(start + chunk))
    };
    let results: Vec<Result<T>> = if device == Device::CPU {
        (0..rows).into_par_iter().step_by(chunk).map(run).collect()
    } else {
        (0..rows).step_by(chunk).map(run).collect()
    };
    IN_NETWORKS.set(before + started.elapsed());
    // Collected apart so that the error reported is the first, not the fastest.
    results.into_iter().collect()
}

/// The length of chunk that splits `rows` evenly into parts of `most` at most.
///
/// On the processor the parts are even in number too, so that a second thread has work in a small batch.
/// It does not depend on the number of threads, since results move with it in their last bits.
pub fn even_chunk(rows: usize, most: usize, device: Device) -> usize {
    let parts = rows.div_ceil(most).next_multiple_of(if device == Device::CPU { 2 } else { 1 });
    rows.div_ceil(parts.max(1)).max(1)
}
