//! The one [`Dataset`] behind every form.

use cagfuzz_core::{Dataset, Error, ImageShape, Loaded, Result};
use rayon::prelude::*;

use crate::Resize;
use crate::labels::Classes;
use crate::pixels::{decode, is_colour};
use crate::source::Images;

/// Bounds the encoded images that are in memory at once.
const IMAGES_PER_FETCH: usize = 1024;

pub(crate) struct LazyDataset {
    pub(crate) images: Box<dyn Images>,
    pub(crate) len: usize,
    pub(crate) classes: Classes,
    pub(crate) shape: ImageShape,
    pub(crate) resize: Resize,
    pub(crate) findings: bool,
}

impl Dataset for LazyDataset {
    fn len(&self) -> usize {
        self.len
    }

    fn shape(&self) -> ImageShape {
        self.shape
    }

    fn label(&self, index: usize) -> Option<usize> {
        *self.classes.of_image.get(index)?
    }

    fn class_name(&self, class: usize) -> Option<&str> {
        self.classes.names.get(class).map(String::as_str)
    }

    fn holds_findings(&self) -> bool {
        self.findings
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        if let Some(index) = indices.iter().find(|&&index| index >= self.len) {
            return Err(Error::invalid(format!("there is no image {index} among {}", self.len)));
        }
        let mut loaded = Loaded::new(self.shape);
        for indices in indices.chunks(IMAGES_PER_FETCH) {
            let stored = self.images.fetch(indices);
            let images: Vec<_> = stored
                .par_iter()
                .map(|stored| self.resize.fit(decode(stored)?, self.shape))
                .collect();
            for (&index, image) in indices.iter().zip(images) {
                match image {
                    Ok(image) => loaded.push(index, &image)?,
                    Err(reason) => loaded.skip(index, reason),
                }
            }
        }
        Ok(loaded)
    }
}

/// The size of the first readable image, in colour if any of the first `len` images is.
pub(crate) fn own_shape(images: &dyn Images, len: usize) -> Result<ImageShape, String> {
    let size_of = |index| {
        let stored = images.fetch(&[index]);
        decode(&stored[0]).map(|picture| (picture.height, picture.width))
    };
    let (height, width) = size_of(0).or_else(|reason| {
        (1..len)
            .find_map(|index| size_of(index).ok())
            .ok_or_else(|| format!("none of its images can be read; the first is {reason}"))
    })?;
    let colour = (0..len).step_by(IMAGES_PER_FETCH).any(|start| {
        let indices: Vec<_> = (start..len).take(IMAGES_PER_FETCH).collect();
        images.fetch(&indices).par_iter().any(is_colour)
    });
    ImageShape::new(if colour { 3 } else { 1 }, height, width).map_err(|cause| {
        format!("its first image is too large to keep its size ({cause}); set an input size")
    })
}
