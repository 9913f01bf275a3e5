use std::path::{Path, PathBuf};

use cagfuzz::data::{ClassOrder, Reader, Resize, read_class_names};
use cagfuzz::{Dataset, Error, ImageShape, Result};
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub(crate) struct DataArgs {
    /// Class folders, a folder of unlabelled images, a CSV or TSV manifest, an IDX images file,
    /// CIFAR batches, .npz or Parquet
    #[arg(long, value_name = "D")]
    pub(crate) data: PathBuf,
    /// Keep only the first N images of --data
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The model's class names, in the order of its outputs: a file, or a list such as cat,dog
    #[arg(long, value_name = "NAMES")]
    classes: Option<String>,
    /// Number the classes that are present from 0: numeric (by value) or text (as torchvision does)
    #[arg(long, value_name = "ORDER")]
    class_order: Option<ClassOrder>,
    /// Add N to every class number, after all other numbering: -1 for labels that start at 1
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    label_offset: Option<isize>,
    /// The column or array that holds the labels; FIRST..LAST for one-hot columns, or none
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// The folder that the paths or ids in a manifest start from
    #[arg(long, value_name = "DIR")]
    image_folder: Option<PathBuf>,
    /// How many bits are in use in 16-bit images and arrays, such as 12
    #[arg(long, value_name = "N")]
    bit_depth: Option<u8>,
    /// How images of another size are made to fit: crop, crop=FRACTION or stretch, then
    /// optionally ,bilinear or ,bicubic [default: crop, or what the hub's config says]
    #[arg(long, value_name = "HOW")]
    resize: Option<Resize>,
}

impl DataArgs {
    /// A reader for any of the command's data sets. `resize` is the model's own wish, if it has one.
    pub(crate) fn reader(
        &self,
        shape: Option<ImageShape>,
        resize: Option<Resize>,
    ) -> Result<Reader> {
        let mut reader = Reader::new().resize(self.resize.or(resize).unwrap_or_default());
        if let Some(shape) = shape {
            reader = reader.shape(shape);
        }
        if let Some(classes) = &self.classes {
            reader = reader.class_names(class_names(classes)?);
        }
        reader = self.class_order.into_iter().fold(reader, Reader::class_order);
        reader = self.label_offset.into_iter().fold(reader, Reader::label_offset);
        reader = self.label_column.iter().fold(reader, Reader::label_column);
        reader = self.image_folder.iter().fold(reader, Reader::image_folder);
        Ok(self.bit_depth.into_iter().fold(reader, Reader::bit_depth))
    }

    /// Numbers classes by `names`, if there are any and `--classes` does not overrule them. A test set
    /// that lacks a class would otherwise number the rest differently from the training set.
    pub(crate) fn numbered_by(&self, reader: Reader, names: Vec<String>) -> Reader {
        if self.classes.is_none() && !names.is_empty() { reader.class_names(names) } else { reader }
    }

    pub(crate) fn open(&self, reader: &Reader) -> Result<Box<dyn Dataset>> {
        reader.clone().limit(self.limit.unwrap_or(usize::MAX)).open(&self.data)
    }
}

/// The names of a data set's classes, from class 0 on.
pub(crate) fn class_names_of(data: &dyn Dataset) -> Vec<String> {
    (0..).map_while(|class| data.class_name(class)).map(str::to_owned).collect()
}

fn class_names(text: &str) -> Result<Vec<String>> {
    if Path::new(text).exists() {
        return read_class_names(text);
    }
    if !text.contains(',') {
        return Err(Error::file(
            text,
            "does not exist; give `--classes` a file, or names between commas",
        ));
    }
    Ok(text.split(',').map(|name| name.trim().to_owned()).collect())
}
