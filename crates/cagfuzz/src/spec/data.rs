use std::path::{Path, PathBuf};

use cagfuzz_core::{Dataset, Error, ImageShape, Result};
use cagfuzz_data::{ClassOrder, Reader, Resize, imagenet_classes, read_class_names};
use serde_json::{Value, json};

use super::fields::{Parse, settings};
use super::lent::Lent;
use super::values::{required, text};

settings! {
    /// Where a data set is, and how to read it. All but `path` and `limit` holds for a job's other data sets too.
    pub struct DataSpec {
        /// Its folder or file.
        path as "data": PathBuf,
        /// See [`Reader::limit`].
        limit: Option<usize>,
        /// See [`Reader::class_names`].
        classes: Option<Classes>,
        /// See [`Reader::class_order`].
        class_order: Option<ClassOrder>,
        /// See [`Reader::label_offset`].
        label_offset: isize,
        /// See [`Reader::label_column`].
        label_column: Option<String>,
        /// See [`Reader::image_folder`].
        image_folder: Option<PathBuf>,
        /// See [`Reader::bit_depth`].
        bit_depth: Option<u8>,
        /// See [`Reader::resize`]. Left open, it is the model's wish.
        resize: Option<Resize>,
    }
}

/// The model's class names, in the order of its outputs. A spec may give a list, a file, names between commas, or `imagenet`.
#[derive(Debug, Clone)]
pub struct Classes(pub Vec<String>);

impl Parse for Classes {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        if let Some(names) = value.as_array() {
            return names.iter().map(text).collect::<Result<_>>().map(Self);
        }
        let file = PathBuf::parse(value, folder)?;
        match value.as_str() {
            _ if file.is_file() => read_class_names(file).map(Self),
            Some("imagenet") => Ok(Self(imagenet_classes())),
            Some(names) if names.contains(',') => {
                Ok(Self(names.split(',').map(|name| name.trim().into()).collect()))
            }
            _ => Err(Error::file(file, "is no file; give a file, or names between commas")),
        }
    }

    fn value(&self) -> Value {
        json!(self.0)
    }
}

/// What a model, or the data that it was trained on, asks of a data set. A [`DataSpec`] overrules it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Fit {
    /// The shape of its images, where that is not to be their own.
    pub shape: Option<ImageShape>,
    /// How they are brought to it.
    pub resize: Option<Resize>,
    /// The names of its classes, from class 0 on, if they are known.
    pub names: Vec<String>,
    /// Whether its labels are left out.
    pub unlabelled: bool,
    pub(super) lent: Lent,
}

impl Fit {
    /// For images of `shape`, or of their own.
    pub fn new(shape: Option<ImageShape>) -> Self {
        Self { shape, ..Self::default() }
    }

    fn open(&self, reader: Reader, path: &Path) -> Result<Box<dyn Dataset>> {
        match self.lent.data.get(path) {
            Some(open) => open(reader),
            None => reader.open(path),
        }
    }

    /// Takes what is open from `train`. A test set that lacks a class would otherwise number the rest differently.
    #[must_use]
    pub fn like(self, train: &dyn Dataset) -> Self {
        let names = Vec::from_iter((0..).map_while(|class| Some(train.class_name(class)?.into())));
        let names = if self.names.is_empty() { names } else { self.names };
        Self { shape: Some(train.shape()), names, ..self }
    }
}

impl DataSpec {
    /// All of the data at `path`, as it describes itself.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Opens it.
    pub fn open(&self, fit: &Fit) -> Result<Box<dyn Dataset>> {
        fit.open(
            self.limit.into_iter().fold(self.reader(fit), Reader::limit),
            required("data", &self.path)?,
        )
    }

    /// Opens all of another data set in the same way.
    pub fn open_other(&self, path: &Path, fit: &Fit) -> Result<Box<dyn Dataset>> {
        fit.open(self.reader(fit), path)
    }

    /// How its images are resized.
    pub fn resize_for(&self, fit: &Fit) -> Resize {
        self.resize.or(fit.resize).unwrap_or_default()
    }

    fn reader(&self, fit: &Fit) -> Reader {
        let names = self
            .classes
            .clone()
            .map(|classes| classes.0)
            .or(Some(fit.names.clone()).filter(|names| !names.is_empty()));
        let reader = self
            .resize
            .or(fit.resize)
            .into_iter()
            .fold(Reader::new(), Reader::resize)
            .label_offset(self.label_offset);
        let reader = fit.shape.into_iter().fold(reader, Reader::shape);
        let reader = names.into_iter().fold(reader, Reader::class_names);
        let reader = self.class_order.into_iter().fold(reader, Reader::class_order);
        let reader = self.label_column.iter().fold(reader, Reader::label_column);
        let reader = self.image_folder.iter().fold(reader, Reader::image_folder);
        let reader = self.bit_depth.into_iter().fold(reader, Reader::bit_depth);
        if fit.unlabelled { reader.unlabelled() } else { reader }
    }
}
