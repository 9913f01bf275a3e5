//! What the folders of runs and of studies both need from the file system.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, write_atomically};

/// How [`write_atomically`] names what a kill leaves behind.
const PARTIAL: &str = ".partial-";

/// Makes `folder` if need be, and locks its file `name`. The system releases the lock when its process
/// ends, however that happens.
pub(crate) fn lock_folder(folder: &Path, name: &str) -> Result<File> {
    let unusable =
        |cause: String| Error::file(folder, format!("cannot be the run's folder: {cause}"));
    let lock = fs::create_dir_all(folder)
        .and_then(|()| File::options().append(true).create(true).open(folder.join(name)))
        .map_err(|cause| unusable(cause.to_string()))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::file(
            folder,
            "is being written by another process; wait for that to end, or give another `--out`",
        )),
        Err(TryLockError::Error(cause)) => {
            Err(unusable(format!("its file system has no locks ({cause})")))
        }
    }
}

pub(crate) fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PARTIAL.as_bytes()))
}

/// What a folder holds, in order; nothing, if it does not exist.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> =
        paths.map_err(|cause| Error::file(folder, format!("cannot be read: {cause}")))?;
    paths.sort();
    Ok(paths)
}

/// For files that are never changed in place, so that folders can share one copy.
pub(crate) fn link_or_copy(source: &Path, target: &Path) -> Result<()> {
    if target.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
        && fs::hard_link(source, target).is_ok()
    {
        return Ok(());
    }
    write_atomically(target, |file| {
        let copied = File::open(source).and_then(|mut source| std::io::copy(&mut source, file));
        copied.map(drop).map_err(|cause| {
            Error::file(source, format!("cannot be copied to {}: {cause}", target.display()))
        })
    })
}

#[cfg(feature = "torch")]
pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    use std::io::Write;

    write_atomically(path, |file| {
        writeln!(file, "{text}")
            .map_err(|cause| Error::file(path, format!("cannot be written: {cause}")))
    })
}
