//! The forms that a data set can be stored in.

pub(crate) mod boxes;
mod choices;
mod cifar;
mod columns;
mod folder;
mod headings;
mod idx;
pub(crate) mod manifest;
pub(crate) mod npz;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod sniff;
mod splits;

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result};

pub(crate) use self::choices::Choices;
use self::sniff::{Form, sniff};
use crate::files::{name_of, start_of};
use crate::labels::Labels;
use crate::source::Source;

/// Reads whatever is at `path`, but for its pixels.
pub(crate) fn open(path: &Path, choices: &Choices) -> Result<Source> {
    if path.is_dir() {
        return open_folder(path, choices);
    }
    if !path.exists() {
        let name = name_of(path);
        if name.contains('*') {
            return parts::join(&parts::matching(path)?, &|file| open_file(file, choices));
        }
        if let Some((archive, array)) = name.rsplit_once(':') {
            let archive = path.with_file_name(archive);
            if matches!(sniff(&archive), Ok(Form::Npz)) {
                return npz::open(&archive, Some(array), choices);
            }
        }
    }
    open_file(path, choices)
}

fn open_folder(path: &Path, choices: &Choices) -> Result<Source> {
    if path.join("data.yaml").is_file() && path.join("labels").is_dir() {
        return Err(Error::file(path, "holds YOLO's boxes; pass its data.yaml"));
    }
    // As in Hugging Face's image folders, whose table has a column `file_name`.
    let is_metadata = |table: &PathBuf| {
        let has_column = |start: Vec<u8>| String::from_utf8_lossy(&start).contains("file_name");
        table.is_file()
            && (table.ends_with("metadata.jsonl") || start_of(table).is_ok_and(has_column))
    };
    let tables = ["metadata.jsonl", "metadata.csv"].map(|name| path.join(name));
    if let Some(table) = tables.into_iter().find(is_metadata) {
        let mut source = manifest::open(&table, choices)?;
        if let Labels::Refused(cause) = &mut source.labels {
            *cause = Error::context(name_of(&table), cause.clone());
        }
        // A table of captions leaves the labels to the class folders.
        if !source.labels.is_none() {
            let note = format!("The images and labels are those in `{}`.", table.display());
            source.notes.insert(0, note);
            source.paths.insert(0, path.into());
            return Ok(source);
        }
    }
    match folder::open(path)? {
        Some(source) => Ok(without_columns(source, path, choices)),
        None => parts::join(&parts::in_folder(path)?, &|file| open_file(file, choices)),
    }
}

fn open_file(path: &Path, choices: &Choices) -> Result<Source> {
    match sniff(path)? {
        Form::Manifest => manifest::open(path, choices),
        Form::IdxImages => Ok(without_columns(idx::open(path)?, path, choices)),
        Form::IdxLabels => Err(Error::file(path, "holds IDX labels; pass the images file instead")),
        Form::Cifar(variant) => Ok(without_columns(cifar::open(path, variant)?, path, choices)),
        Form::Npz => npz::open(path, None, choices),
        Form::Npy => npz::open_npy(path, choices),
        #[cfg(feature = "parquet")]
        Form::Parquet => parquet::open(path, choices),
        #[cfg(not(feature = "parquet"))]
        Form::Parquet => Err(Error::file(path, "is Parquet; build with the feature `parquet`")),
    }
}

/// A label column is no mistake here, since it may be meant for the job's other data set.
fn without_columns(mut source: Source, path: &Path, choices: &Choices) -> Source {
    if choices.label_column.as_ref().is_some_and(|column| column != columns::NO_COLUMN) {
        let path = path.display();
        source.notes.push(format!(
            "`{path}` has no columns, so the `label_column` setting does not apply to it."
        ));
    }
    source
}
