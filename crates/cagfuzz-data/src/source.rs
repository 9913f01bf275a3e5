//! What every form of data set is read into.

use std::path::{Path, PathBuf};

use cagfuzz_core::{ImageBatch, ImageShape};
use rayon::prelude::*;

use crate::labels::Labels;

/// A data set as it is stored, before the reader's settings apply.
pub(crate) struct Source {
    /// May end early, at the reader's limit.
    pub(crate) images: Box<dyn Images>,
    /// Never ends early, so that a limit cannot change how classes are numbered.
    pub(crate) labels: Labels,
}

/// Where the images of a data set are.
pub(crate) trait Images: Send + Sync {
    fn count(&self) -> usize;

    /// One entry for each of `indices`, which are all below the count.
    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>>;
}

/// One image, not yet decoded.
#[derive(Clone)]
pub(crate) enum Stored<'a> {
    File(&'a Path),
    Pixels(ImageShape, &'a [u8]),
    /// An image file inside another file, or why it could not be taken out.
    #[cfg(feature = "parquet")]
    Encoded {
        name: String,
        bytes: Result<std::sync::Arc<[u8]>, String>,
    },
}

/// Fetches from consecutive parts that stop at `ends`, asking each part once.
///
/// `fetch` gets a part's number and distinct, ascending indices into that part.
pub(crate) fn fetch_by_part<'a>(
    ends: &[usize],
    indices: &[usize],
    fetch: impl Fn(usize, &[usize]) -> Vec<Stored<'a>> + Sync,
) -> Vec<Stored<'a>> {
    let part_of = |index| ends.partition_point(|&end| end <= index);
    let mut distinct = indices.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let runs: Vec<_> = distinct.chunk_by(|&a, &b| part_of(a) == part_of(b)).collect();
    let fetched = runs.into_par_iter().flat_map_iter(|run| {
        let part = part_of(run[0]);
        let start = part.checked_sub(1).map_or(0, |before| ends[before]);
        fetch(part, &run.iter().map(|index| index - start).collect::<Vec<_>>())
    });
    let fetched: Vec<_> = fetched.collect();
    indices.iter().map(|index| fetched[distinct.partition_point(|at| at < index)].clone()).collect()
}

impl Images for Vec<PathBuf> {
    fn count(&self) -> usize {
        self.len()
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        indices.iter().map(|&index| Stored::File(&self[index])).collect()
    }
}

impl Images for ImageBatch {
    fn count(&self) -> usize {
        self.len()
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        indices.iter().map(|&index| Stored::Pixels(self.shape(), self.image(index))).collect()
    }
}
