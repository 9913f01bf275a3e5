use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cagfuzz_core::{Dataset, Error, ImageShape, Result, advice};

use crate::dataset::{LazyDataset, own_shape};
use crate::forms::Choices;
use crate::forms::boxes::{Annotations, holds_boxes};
use crate::labels::{Labels, Numbering};
use crate::source::Source;
use crate::{ClassOrder, Resize, Rows, depth, forms, limits, selection};

/// How many images are decoded on opening, so that a wrong bit depth shows before any work is done.
const PROBED_IMAGES: usize = 8;

/// Opens data sets, and says how their images are to be delivered.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Reader {
    shape: Option<ImageShape>,
    limit: Option<usize>,
    numbering: Numbering,
    choices: Choices,
    resize: Option<Resize>,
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

    /// Keeps the first `images` images or, if the data is sorted by class, that many spread evenly
    /// over the classes. Class numbers stay those of the whole data set.
    pub fn limit(mut self, images: usize) -> Self {
        self.limit = Some(images);
        self
    }

    /// Names the model's classes, in the order of its outputs.
    ///
    /// Each label becomes the position of its name in this list, even if the name is a numeral.
    /// Labels that are numbers and not in the list stay as they are, and the list only names them.
    pub fn class_names(mut self, names: Vec<String>) -> Self {
        self.numbering.list = Some(names);
        self
    }

    /// Numbers the classes that are present from 0, and names each by its label.
    ///
    /// Labels that [`class_names`](Self::class_names) lists take their order from there instead.
    pub fn class_order(mut self, order: ClassOrder) -> Self {
        self.numbering.order = Some(order);
        self
    }

    /// Adds `offset` to every class number, after all other numbering. Names move with their classes.
    ///
    /// The class names of data that was read with this offset may be given to
    /// [`class_names`](Self::class_names): they are not moved twice. Nor does a list move that only
    /// names numbers, since it follows the model's outputs, unless it would be too short.
    pub fn label_offset(mut self, offset: isize) -> Self {
        self.numbering.offset = offset;
        self
    }

    /// Takes the labels from this column of a table, or from this NumPy array.
    ///
    /// `FIRST..LAST` stands for one-hot columns, and `none` for no column.
    pub fn label_column(mut self, name: impl Into<String>) -> Self {
        self.choices.label_column = Some(name.into());
        self
    }

    /// Says which folder the paths or ids in a manifest start from.
    pub fn image_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.choices.image_folder = Some(folder.into());
        self
    }

    /// Says how many bits, from 8 to 16, are in use in 16-bit images and arrays.
    ///
    /// Without it, data whose values all fit in 14 bits is refused, since it would come out dark.
    pub fn bit_depth(mut self, bits: u8) -> Self {
        self.choices.bit_depth = Some(bits);
        self
    }

    /// Leaves the labels out, so that images can be had whatever is wrong with their class numbers.
    pub fn unlabelled(mut self) -> Self {
        self.unlabelled = true;
        self
    }

    /// Says how images of another size are brought to the delivered one.
    pub fn resize(mut self, resize: Resize) -> Self {
        self.resize = Some(resize);
        self
    }

    /// Opens the data set at `path`, telling its form from its content:
    ///
    /// - a folder of class folders, or of unlabelled images;
    /// - a CSV, TSV or JSON Lines manifest of paths or ids, and labels;
    /// - an IDX images file, gzipped or not, with its labels beside it;
    /// - a CIFAR-10 or CIFAR-100 binary batch;
    /// - a NumPy `.npz` archive, or one array of it, as in `mnist.npz:x_test`;
    /// - an `.npy` file of images, with its labels beside it;
    /// - a Parquet file as Hugging Face stores image sets;
    /// - several such files, as in `data_batch_*.bin`;
    /// - COCO's JSON or YOLO's YAML. Such images have [boxes](Dataset::truth) in the data's own class numbers, and no labels.
    ///
    /// But for a few, image files are decoded only by [`Dataset::load`], which reports damaged ones
    /// as skipped. A data set with no images is an error.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Box<dyn Dataset>> {
        let path = path.as_ref();
        if !holds_boxes(path) {
            return self.deliver(path, || forms::open(path, &self.choices));
        }
        let resize = self.resize.unwrap_or(if self.shape.is_some() {
            Resize::letterbox()
        } else {
            Resize::pad()
        });
        let annotations = Annotations::read(
            path,
            self.choices.image_folder.as_deref(),
            self.limit.unwrap_or(usize::MAX),
        )?;
        annotations.placed(path, (self.shape, resize), |shape, source| {
            Self { numbering: Numbering::default(), ..self.clone() }
                .shape(shape)
                .resize(resize)
                .deliver(path, || Ok(source))
        })
    }

    /// Delivers images that your program holds, as [`open`](Self::open) would those of a file called `name`.
    pub fn open_rows(
        &self,
        name: impl AsRef<Path>,
        rows: Arc<dyn Rows>,
    ) -> Result<Box<dyn Dataset>> {
        self.deliver(name.as_ref(), || crate::rows::source(name.as_ref(), rows))
    }

    /// Delivers the images that a manifest's `text` lists, as if that were in a file called `name`.
    pub fn open_manifest(&self, name: impl AsRef<Path>, text: &str) -> Result<Box<dyn Dataset>> {
        let name = name.as_ref();
        self.deliver(name, || {
            forms::manifest::read(text, name, &self.choices)
                .map_err(|cause| Error::file(name, cause))
        })
    }

    fn deliver(
        &self,
        path: &Path,
        source: impl FnOnce() -> Result<Source>,
    ) -> Result<Box<dyn Dataset>> {
        let refuse = |cause: String| Error::file(path, cause);
        let limit = self.limit.unwrap_or(usize::MAX);
        if limit == 0 {
            return Err(advice!("{} leaves no images; give 1 or more", limit = 0).error());
        }
        let bit_depth = self.choices.bit_depth;
        if let Some(bits) = bit_depth.filter(|bits| !depth::DEPTHS.contains(bits)) {
            return Err(advice!("{} is not from 8 to 16", bit_depth = bits).error());
        }
        let Source { mut images, labels, paths, notes } = source()?;
        let count = images.count();
        if count == 0 {
            return Err(Error::file(path, "holds no images"));
        }
        limits::check_count(count.min(limit)).map_err(refuse)?;
        let groups = if limit < count { labels.groups() } else { Vec::new() };
        let positions = selection::choose(count, limit, &groups);
        images.keep(&positions)?;

        let findings = matches!(labels, Labels::Final(_));
        let labels = if self.unlabelled { Labels::none() } else { labels };
        let classes = self.numbering.apply(labels).map_err(|cause| Error::file(path, cause))?;
        let shape = match self.shape {
            Some(shape) => shape,
            None => own_shape(&*images, &positions).map_err(refuse)?,
        };
        let data = LazyDataset {
            path: path.into(),
            images,
            positions,
            classes,
            shape,
            resize: self.resize.unwrap_or_default(),
            bit_depth: bit_depth.map_or_else(OnceLock::new, OnceLock::from),
            findings,
            paths,
            notes,
            contents: OnceLock::new(),
        };
        if bit_depth != Some(depth::FULL) {
            data.load(&Vec::from_iter(selection::spread(data.len(), PROBED_IMAGES)))?;
        }
        Ok(Box::new(data))
    }
}
