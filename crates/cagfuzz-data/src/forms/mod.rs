//! The forms that a data set can be stored in, and how they are told apart.

mod folder;
mod headings;
mod idx;
mod manifest;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use cagfuzz_core::{Error, Result};

use crate::source::Source;

pub(crate) const LFS_POINTER: &str = "is a Git LFS pointer, not the data; run `git lfs pull`";

pub(crate) fn open(path: &Path, limit: usize) -> Result<Source> {
    if fs::metadata(path).map_err(unreadable(path))?.is_dir() {
        return folder::open(path)?.ok_or_else(|| Error::file(path, "holds no images"));
    }
    let start = start_of(path).map_err(unreadable(path))?;
    if crate::text::starts_like_text(&start) {
        manifest::open(path)
    } else {
        idx::open(path, limit)
    }
}

/// Enough of a file to tell its format by.
fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(512).read_to_end(&mut start)?;
    Ok(start)
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        io::ErrorKind::NotFound => Error::file(path, "does not exist; check the path"),
        io::ErrorKind::UnexpectedEof => {
            Error::file(path, "is cut short; copy or download it again")
        }
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            Error::file(path, format!("is damaged ({cause}); copy or download it again"))
        }
        _ => Error::file(path, format!("cannot be read: {cause}")),
    }
}

/// The folder that holds `path`, in a form that can be listed.
fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
