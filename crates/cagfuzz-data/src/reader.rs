use std::path::Path;

use cagfuzz_core::{Dataset, Error, ImageShape, Result};

use crate::dataset::{LazyDataset, own_shape};
use crate::labels::Labels;
use crate::source::Source;
use crate::{Resize, forms, limits};

/// Opens data sets, and says how their images are to be delivered.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Reader {
    shape: Option<ImageShape>,
    limit: Option<usize>,
    classes: Option<Vec<String>>,
    resize: Resize,
    unlabelled: bool,
}

impl Reader {
    /// A reader of all images, in the data's own shape and class order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Delivers every image in this shape.
    ///
    /// Without it, images get the size of the first readable one, and are grey only if all are.
    pub fn shape(mut self, shape: ImageShape) -> Self {
        self.shape = Some(shape);
        self
    }

    /// Keeps the first `images` images. Class numbers stay those of the whole data set.
    pub fn limit(mut self, images: usize) -> Self {
        self.limit = Some(images);
        self
    }

    /// Names the model's classes, in the order of its outputs.
    ///
    /// Each label becomes the position of its name in this list, even if the name is a numeral.
    /// Labels that are numbers and not in the list stay as they are, and the list only names them.
    pub fn class_names(mut self, names: Vec<String>) -> Self {
        self.classes = Some(names);
        self
    }

    /// Leaves the labels out, so that images can be had whatever is wrong with their class numbers.
    pub fn unlabelled(mut self) -> Self {
        self.unlabelled = true;
        self
    }

    /// Says how images of another size are brought to the delivered one.
    pub fn resize(mut self, resize: Resize) -> Self {
        self.resize = resize;
        self
    }

    /// Opens the data set at `path`, telling its form from its content:
    ///
    /// - a folder of class folders, or of unlabelled images;
    /// - a CSV or TSV manifest of paths and labels;
    /// - an IDX images file, gzipped or not, with its labels beside it;
    /// - a CIFAR-10 or CIFAR-100 binary batch;
    /// - a NumPy `.npz` archive, or one array of it, as in `mnist.npz:x_test`;
    /// - a Parquet file as Hugging Face stores image sets;
    /// - several such files, as in `data_batch_*.bin`.
    ///
    /// Image files are decoded only by [`Dataset::load`], which reports damaged ones as skipped.
    /// A data set with no images is an error.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Box<dyn Dataset>> {
        let path = path.as_ref();
        let refuse = |cause: String| Error::file(path, cause);
        let limit = self.limit.unwrap_or(usize::MAX);
        if limit == 0 {
            return Err(Error::invalid("--limit 0 leaves no images; pass 1 or more"));
        }
        let Source { images, labels } = forms::open(path, limit)?;
        let len = images.count().min(limit);
        if len == 0 {
            return Err(Error::file(path, "holds no images"));
        }
        limits::check_count(len).map_err(refuse)?;
        let findings = matches!(labels, Labels::Final(_));
        let labels = if self.unlabelled { Labels::none() } else { labels };
        let mut classes = labels.number(self.classes.as_deref()).map_err(refuse)?;
        classes.of_image.truncate(len);
        classes.of_image.shrink_to_fit();
        let shape = match self.shape {
            Some(shape) => shape,
            None => own_shape(&*images, len).map_err(refuse)?,
        };
        Ok(Box::new(LazyDataset { images, len, classes, shape, resize: self.resize, findings }))
    }
}
