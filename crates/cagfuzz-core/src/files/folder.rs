//! Folders that hold one job's results.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::write::{is_partial, write_atomically};
use crate::{Error, Result, advice};

/// Locks a folder that is new or empty, or that holds `marker`, which the job writes first.
pub fn claim_folder(folder: &Path, marker: &str, lock: &str) -> Result<Lock> {
    let is_foreign = |entry: &PathBuf| !entry.ends_with(lock) && !is_partial(entry);
    if entries(folder)?.iter().any(is_foreign) && !folder.join(marker).exists() {
        return Err(Error::file(folder, "already holds files, which are left as they are")
            .advise(advice!("give {} a new or empty folder", out)));
    }
    Lock::folder(folder, lock)
}

/// Removes a file.
pub fn remove_file(path: &Path) -> Result<()> {
    fs::remove_file(path)
        .map_err(|cause| Error::file(path, Error::context("cannot be removed", cause)))
}

/// What a folder holds, in order; nothing, if it does not exist.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.map_err(|cause| Error::unreadable(folder, cause))?;
    paths.sort();
    Ok(paths)
}

/// For files that are never changed in place, so that folders can share one copy.
pub fn link_or_copy(source: &Path, target: &Path) -> Result<()> {
    if target.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
        && fs::hard_link(source, target).is_ok()
    {
        return Ok(());
    }
    write_atomically(target, |file| {
        let copied = File::open(source).and_then(|mut source| std::io::copy(&mut source, file));
        copied.map(drop).map_err(|cause| {
            Error::file(
                source,
                Error::context(format!("cannot be copied to {}", target.display()), cause),
            )
        })
    })
}
