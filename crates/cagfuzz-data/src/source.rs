//! What every form of data set is read into.

use std::path::{Path, PathBuf};

use cagfuzz_core::{ImageBatch, ImageShape};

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
pub(crate) enum Stored<'a> {
    File(&'a Path),
    Pixels(ImageShape, &'a [u8]),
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
