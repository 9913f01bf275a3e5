//! What every form of data set is read into.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::{ImageBatch, ImageShape, Result, Sample};
use rayon::prelude::*;

use crate::labels::Labels;

/// A whole data set as it is stored, before the reader's settings apply.
pub(crate) struct Source {
    pub(crate) images: Box<dyn Images>,
    pub(crate) labels: Labels,
    /// What it is read from.
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) notes: Vec<String>,
}

/// Where the images of a data set are.
pub(crate) trait Images: Send + Sync {
    fn count(&self) -> usize;

    /// Bounds the images that are in memory at once.
    fn most_at_once(&self) -> usize {
        1024
    }

    /// Gets ready to fetch the images at these ascending positions.
    fn keep(&mut self, _positions: &[usize]) -> Result<()> {
        Ok(())
    }

    /// What the user knows an image by.
    fn sample(&self, index: usize) -> Sample;

    /// One entry for each of `indices`, which are all below the count.
    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>>;
}

/// One image, not yet decoded.
#[derive(Clone)]
pub(crate) enum Stored<'a> {
    File(&'a Path),
    Pixels(ImageShape, &'a [u8]),
    /// Pixels of any size, with their channels, height and width.
    Lent([usize; 3], Arc<[u8]>),
    /// An image file inside another file, or why it could not be taken out.
    Encoded {
        name: String,
        bytes: Result<Arc<[u8]>, String>,
    },
}

impl Stored<'_> {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Pixels(..) | Self::Lent(..) => "an array".into(),
            Self::Encoded { name, .. } => name.clone(),
        }
    }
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

/// Image files, with what a manifest says of each.
pub(crate) struct Files {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) columns: Vec<(String, Vec<String>)>,
}

impl Images for Files {
    fn count(&self) -> usize {
        self.files.len()
    }

    fn sample(&self, index: usize) -> Sample {
        let mut sample = Sample::new(self.files[index].to_string_lossy());
        let cells =
            self.columns.iter().map(|(heading, cells)| (heading.clone(), cells[index].clone()));
        sample.columns = cells.collect();
        sample
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        indices.iter().map(|&index| Stored::File(&self.files[index])).collect()
    }
}

/// Pixels in one big file, of which only those of the kept images are held in memory.
pub(crate) struct Held<Read> {
    path: PathBuf,
    count: usize,
    read: Read,
    positions: Vec<usize>,
    kept: ImageBatch,
}

impl<Read: FnMut(&[usize]) -> Result<Vec<u8>>> Held<Read> {
    /// `read` gives the pixels of the images at some ascending positions.
    pub(crate) fn new(path: &Path, count: usize, shape: ImageShape, read: Read) -> Box<Self> {
        Box::new(Self {
            path: path.into(),
            count,
            read,
            positions: Vec::new(),
            kept: ImageBatch::empty(shape),
        })
    }
}

impl<Read: FnMut(&[usize]) -> Result<Vec<u8>> + Send + Sync> Images for Held<Read> {
    fn count(&self) -> usize {
        self.count
    }

    fn sample(&self, index: usize) -> Sample {
        Sample::in_file(&self.path, index)
    }

    fn keep(&mut self, positions: &[usize]) -> Result<()> {
        self.kept = ImageBatch::new(self.kept.shape(), (self.read)(positions)?)?;
        self.positions = positions.to_vec();
        Ok(())
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        let stored = |index| match self.positions.binary_search(index) {
            Ok(at) => Stored::Pixels(self.kept.shape(), self.kept.image(at)),
            Err(_) => {
                Stored::Encoded { name: format!("image {index}"), bytes: Err("is not kept".into()) }
            }
        };
        indices.iter().map(stored).collect()
    }
}
