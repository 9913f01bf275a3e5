use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, Fingerprint, ImageBatch, ImageShape, Result, Truth};

/// Numbered images of one shape, usually with labels, which may be read only when asked for.
pub trait Dataset: Send + Sync {
    /// The number of images, damaged ones included.
    fn len(&self) -> usize;

    /// Whether there are no images.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The shape that every image is delivered in.
    fn shape(&self) -> ImageShape;

    /// The class number of an image, if it has one.
    fn label(&self, index: usize) -> Option<usize>;

    /// The name of a class, if it has one.
    fn class_name(&self, _class: usize) -> Option<&str> {
        None
    }

    /// If its images are labelled with boxes: every class, by its number.
    fn box_classes(&self) -> Option<&BTreeMap<usize, String>> {
        None
    }

    /// The objects in an image, if it is labelled with boxes.
    fn truth(&self, _index: usize) -> Option<Truth> {
        None
    }

    /// How the data itself spells a class: a folder's name, say, or a stored number.
    fn stored_label(&self, class: usize) -> String {
        self.class_name(class).map_or_else(|| class.to_string(), str::to_owned)
    }

    /// Where an image lies in the whole data, of which this may be a part.
    fn position(&self, index: usize) -> usize {
        index
    }

    /// What the user knows an image by.
    fn sample(&self, index: usize) -> Sample {
        Sample::at(self.position(index))
    }

    /// The files and folders that it is read from, which no result may be written over or into.
    fn paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What its user should know about how it was read, a sentence each.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// Changes if any image does, and not if the data moves. Labels are no part of it.
    fn contents(&self) -> Result<Fingerprint> {
        let indices = Vec::from_iter(0..self.len());
        indices.chunks(self.shape().batch_len()).try_fold(Fingerprint::of([]), |all, indices| {
            let loaded = self.load(indices)?;
            let read = loaded.indices().iter().flat_map(|&index| (index as u64).to_le_bytes());
            Ok(all.and(Vec::from_iter(read)).and(loaded.images().bytes()))
        })
    }

    /// Whether these are a campaign's findings, on which a sound model is expected to fail.
    fn holds_findings(&self) -> bool {
        false
    }

    /// Reads the given images, in that order. A damaged one is reported in the result, not as an error.
    fn load(&self, indices: &[usize]) -> Result<Loaded>;
}

/// An image as its owner knows it. Results carry this beside its position.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// Its path or, if it lies in a larger file, that and its row from 0, as in `test.npz[12]`.
    pub source: String,
    /// Its manifest's other columns, such as a camera or a site.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
}

impl Sample {
    /// One with no other columns.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), columns: BTreeMap::new() }
    }

    /// A row of a file that holds many.
    pub fn in_file(path: &std::path::Path, row: usize) -> Self {
        Self::new(format!("{}[{row}]", path.display()))
    }

    /// One that is known only by its position in the data.
    pub fn at(position: usize) -> Self {
        Self::new(format!("image {position}"))
    }
}

/// An image that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its position in the data set.
    pub index: usize,
    /// Its name and what is wrong with it.
    pub reason: String,
}

/// The result of [`Dataset::load`].
#[derive(Debug, Clone)]
pub struct Loaded {
    indices: Vec<usize>,
    images: ImageBatch,
    skipped: Vec<Skipped>,
}

impl Loaded {
    /// Nothing loaded yet.
    pub fn new(shape: ImageShape) -> Self {
        Self { indices: Vec::new(), images: ImageBatch::empty(shape), skipped: Vec::new() }
    }

    /// Adds the image at `index` of the data set.
    pub fn push(&mut self, index: usize, image: &[u8]) -> Result<()> {
        self.images.push(image)?;
        self.indices.push(index);
        Ok(())
    }

    /// Records that the image at `index` is damaged. `reason` names it and the cause.
    pub fn skip(&mut self, index: usize, reason: impl Into<String>) {
        let reason = reason.into();
        self.skipped.push(Skipped { index, reason });
    }

    /// The images that could be read.
    pub fn images(&self) -> &ImageBatch {
        &self.images
    }

    /// The position in the data set of each of [`images`](Self::images).
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// The images that could not be read.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }
}

/// A data set that is already in memory.
#[derive(Debug, Clone)]
pub struct MemoryDataset {
    images: ImageBatch,
    labels: Vec<usize>,
    class_names: Vec<String>,
}

impl MemoryDataset {
    /// Images with one class number each.
    pub fn new(images: ImageBatch, labels: Vec<usize>) -> Result<Self> {
        if labels.len() != images.len() {
            return Err(Error::invalid(format!(
                "{} images came with {} labels",
                images.len(),
                labels.len()
            )));
        }
        Ok(Self { labels, ..Self::unlabelled(images) })
    }

    /// Images with no labels.
    pub fn unlabelled(images: ImageBatch) -> Self {
        Self { images, labels: Vec::new(), class_names: Vec::new() }
    }

    /// Names the classes, from class 0 on.
    #[must_use]
    pub fn with_class_names<S: Into<String>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.class_names = names.into_iter().map(Into::into).collect();
        self
    }
}

impl Dataset for MemoryDataset {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn shape(&self) -> ImageShape {
        self.images.shape()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.labels.get(index).copied()
    }

    fn class_name(&self, class: usize) -> Option<&str> {
        self.class_names.get(class).map(String::as_str)
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        if let Some(index) = indices.iter().find(|&&index| index >= self.len()) {
            return Err(Error::invalid(format!("there is no image {index} among {}", self.len())));
        }
        Ok(Loaded {
            indices: indices.to_vec(),
            images: self.images.select(indices),
            skipped: Vec::new(),
        })
    }
}
