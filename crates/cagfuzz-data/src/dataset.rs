//! The one [`Dataset`] behind every form.

use std::path::PathBuf;
use std::sync::OnceLock;

use cagfuzz_core::{Dataset, Error, Fingerprint, ImageShape, Loaded, Result, Sample};
use rayon::prelude::*;

use crate::labels::Numbered;
use crate::pixels::{decode, fingerprint, is_colour};
use crate::selection::spread;
use crate::source::{Images, Stored};
use crate::{Resize, depth};

/// How many images are searched for a value that needs all 16 bits, and how many at a time.
const DEPTH_SAMPLE: usize = 1024;
const DEPTH_BATCH: usize = 32;

pub(crate) struct LazyDataset {
    /// As the user gave it.
    pub(crate) path: PathBuf,
    pub(crate) images: Box<dyn Images>,
    /// Where each image in use lies among `images`.
    pub(crate) positions: Vec<usize>,
    pub(crate) classes: Numbered,
    pub(crate) shape: ImageShape,
    pub(crate) resize: Resize,
    /// Set by the user, or to 16 once the values bear that out.
    pub(crate) bit_depth: OnceLock<u8>,
    pub(crate) findings: bool,
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) notes: Vec<String>,
    pub(crate) contents: OnceLock<Fingerprint>,
}

impl LazyDataset {
    fn bits(&self) -> u8 {
        self.bit_depth.get().copied().unwrap_or(depth::FULL)
    }

    /// Checks the values of a 16-bit image. The first such image has the data set's depth decided.
    fn check_depth(&self, image: &Stored<'_>, mut values: depth::Values) -> Result<()> {
        if let Some(&bits) = self.bit_depth.get() {
            return values.check(Some(bits)).map_err(|cause| Error::file(image.name(), cause));
        }
        // From the whole data, so that a limit cannot change the answer.
        let sample: Vec<_> = spread(self.images.count(), DEPTH_SAMPLE).collect();
        for positions in sample.chunks(DEPTH_BATCH) {
            if values.depth() == depth::FULL {
                break;
            }
            let stored = self.images.fetch(positions);
            let more = stored.par_iter().filter_map(|image| decode(image, depth::FULL).ok()?.1);
            values = more.reduce(|| values, depth::Values::and);
        }
        values.check(None).map_err(|cause| Error::file(&self.path, cause))?;
        self.bit_depth.get_or_init(|| depth::FULL);
        Ok(())
    }
}

impl Dataset for LazyDataset {
    fn len(&self) -> usize {
        self.positions.len()
    }

    fn shape(&self) -> ImageShape {
        self.shape
    }

    fn label(&self, index: usize) -> Option<usize> {
        *self.classes.of_image.get(*self.positions.get(index)?)?
    }

    fn class_name(&self, class: usize) -> Option<&str> {
        self.classes.names.get(class).map(String::as_str)
    }

    fn stored_label(&self, class: usize) -> String {
        self.classes.stored_label(class)
    }

    fn position(&self, index: usize) -> usize {
        self.positions.get(index).copied().unwrap_or(index)
    }

    fn sample(&self, index: usize) -> Sample {
        self.positions.get(index).map_or_else(|| Sample::at(index), |&at| self.images.sample(at))
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn contents(&self) -> Result<Fingerprint> {
        // Not inside `get_or_init`: a thread that waits for rayon may be handed a second call.
        if let Some(&contents) = self.contents.get() {
            return Ok(contents);
        }
        let mut all = Fingerprint::of(format!("{} {} {}", self.shape, self.resize, self.bits()));
        for positions in self.positions.chunks(self.images.most_at_once()) {
            let stored = self.images.fetch(positions);
            let each = stored.par_iter().map(|image| match fingerprint(image) {
                Some(fingerprint) => fingerprint.to_string(),
                None => "unreadable".into(),
            });
            all = all.and(each.collect::<String>());
        }
        Ok(*self.contents.get_or_init(|| all))
    }

    fn holds_findings(&self) -> bool {
        self.findings
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        if let Some(index) = indices.iter().find(|&&index| index >= self.len()) {
            return Err(Error::invalid(format!("there is no image {index} among {}", self.len())));
        }
        let mut loaded = Loaded::new(self.shape);
        for indices in indices.chunks(self.images.most_at_once()) {
            let positions: Vec<_> = indices.iter().map(|&index| self.positions[index]).collect();
            let stored = self.images.fetch(&positions);
            let images = stored.par_iter().map(|stored| {
                let (picture, values) = decode(stored, self.bits())?;
                Ok((self.resize.fit(picture, self.shape)?, values))
            });
            let images: Vec<Result<_, String>> = images.collect();
            for ((&index, stored), image) in indices.iter().zip(&stored).zip(images) {
                match image {
                    Ok((image, values)) => {
                        values.map_or(Ok(()), |values| self.check_depth(stored, values))?;
                        loaded.push(index, &image)?;
                    }
                    Err(reason) => loaded.skip(index, reason),
                }
            }
        }
        Ok(loaded)
    }
}

/// The size of the first readable image at `positions`, in colour if any of them is.
pub(crate) fn own_shape(images: &dyn Images, positions: &[usize]) -> Result<ImageShape, String> {
    let size_of = |position| {
        let stored = images.fetch(&[position]);
        decode(&stored[0], depth::FULL).map(|(picture, _)| (picture.height, picture.width))
    };
    let (height, width) = size_of(positions[0]).or_else(|reason| {
        (positions.iter().find_map(|&position| size_of(position).ok()))
            .ok_or_else(|| format!("none of its images can be read; the first is {reason}"))
    })?;
    let colour = (positions.chunks(images.most_at_once()))
        .any(|positions| images.fetch(positions).par_iter().any(is_colour));
    ImageShape::new(if colour { 3 } else { 1 }, height, width).map_err(|cause| {
        format!("its first image is too large to keep its size ({cause}); set an input size")
    })
}
