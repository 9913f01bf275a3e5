//! The forms that a data set can be stored in.

mod cifar;
mod folder;
mod headings;
mod idx;
mod manifest;
pub(crate) mod npz;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod sniff;

use std::path::Path;

use cagfuzz_core::{Error, Result};

use self::sniff::{Form, sniff};
use crate::files::name_of;
use crate::source::Source;

/// Reads whatever is at `path`. It may leave out the images after the first `limit`.
pub(crate) fn open(path: &Path, limit: usize) -> Result<Source> {
    if path.is_dir() {
        return match folder::open(path)? {
            Some(source) => Ok(source),
            None => parts::join(&parts::in_folder(path)?, limit),
        };
    }
    if !path.exists() {
        let name = name_of(path);
        if name.contains('*') {
            return parts::join(&parts::matching(path)?, limit);
        }
        if let Some((archive, array)) = name.rsplit_once(':') {
            let archive = path.with_file_name(archive);
            if matches!(sniff(&archive), Ok(Form::Npz)) {
                return npz::open(&archive, Some(array), limit);
            }
        }
    }
    open_file(path, limit)
}

fn open_file(path: &Path, limit: usize) -> Result<Source> {
    match sniff(path)? {
        Form::Manifest => manifest::open(path),
        Form::IdxImages => idx::open(path, limit),
        Form::IdxLabels => Err(Error::file(path, "holds IDX labels; pass the images file instead")),
        Form::Cifar(variant) => cifar::open(path, variant, limit),
        Form::Npz => npz::open(path, None, limit),
        #[cfg(feature = "parquet")]
        Form::Parquet => parquet::open(path),
        #[cfg(not(feature = "parquet"))]
        Form::Parquet => Err(Error::file(path, "is Parquet; build with the feature `parquet`")),
    }
}
