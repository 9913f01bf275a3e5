use std::path::{Path, PathBuf};

use cagfuzz::data::{ClassOrder, Resize, read_class_names};
use cagfuzz::{DataSpec, Error, Result};
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub(crate) struct DataArgs {
    /// Class folders, a folder of unlabelled images, a CSV, TSV or JSON Lines manifest, an IDX images
    /// file, CIFAR batches, .npz, .npy or Parquet
    #[arg(long, value_name = "D")]
    pub(crate) data: PathBuf,
    /// Keep N images of --data: the first, or some of every class if it is sorted by class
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
    /// optionally ,bilinear or ,bicubic [default: crop, or what the model's file or config says]
    #[arg(long, value_name = "HOW")]
    resize: Option<Resize>,
}

impl DataArgs {
    pub(crate) fn spec(&self) -> Result<DataSpec> {
        let mut spec = DataSpec::new(&self.data);
        spec.classes = self.classes.as_deref().map(class_names).transpose()?;
        (spec.class_order, spec.label_offset) = (self.class_order, self.label_offset.unwrap_or(0));
        (spec.limit, spec.bit_depth, spec.resize) = (self.limit, self.bit_depth, self.resize);
        (spec.label_column, spec.image_folder) =
            (self.label_column.clone(), self.image_folder.clone());
        Ok(spec)
    }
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
