//! Small questions to the file system, and words for its failures.

use std::fs::File;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use cagfuzz_core::Error;

/// How the placeholder starts that Git leaves for a large file.
pub(crate) const LFS_MAGIC: &[u8] = b"version https://git-lfs";
pub(crate) const LFS_POINTER: &str = "is a Git LFS pointer, not the data; run `git lfs pull`";

/// Enough of a file to tell its format by.
pub(crate) fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(512).read_to_end(&mut start)?;
    Ok(start)
}

/// The folder that holds `path`, in a form that can be listed.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        io::ErrorKind::NotFound => Error::file(path, Error::context("does not exist", cause)),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            Error::file(path, explain(cause))
        }
        _ => Error::unreadable(path, cause),
    }
}

pub(crate) fn explain(cause: io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::NotFound => "does not exist; check the path".into(),
        io::ErrorKind::UnexpectedEof => "is cut short; copy or download it again".into(),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => damaged(cause),
        _ => format!("cannot be read: {cause}"),
    }
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> String {
    format!("is damaged ({cause}); copy or download it again")
}

/// Runs another crate's decoder, whose bug on one damaged file must not end a campaign.
pub(crate) fn contained<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(decode)).map_err(|_| damaged("the decoder failed"))
}
