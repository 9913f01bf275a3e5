use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::paths::{folder_of, is_same_file, resolved};
use super::write::unwritable;
use crate::{Error, Fingerprint, Result};

/// Keeps other writers away. The system releases it when its process ends, however that happens.
#[derive(Debug)]
pub struct Lock {
    _file: File,
    /// Its file, if that is to be removed at the end.
    passing: Option<PathBuf>,
}

impl Lock {
    /// Locks `folder` by its file `name`, which stays. Both are made if need be.
    pub fn folder(folder: &Path, name: &str) -> Result<Self> {
        Ok(Self { _file: take(&resolved(folder).join(name), folder)?, passing: None })
    }

    /// Locks a file, which need not exist, by a hidden one beside it.
    pub(super) fn file(path: &Path) -> Result<Self> {
        let target = resolved(path);
        let name = Fingerprint::of(target.file_name().unwrap_or_default().as_encoded_bytes());
        let own = folder_of(&target).join(format!(".cagfuzz-{name:.12}.lock"));
        Ok(Self { _file: take(&own, path)?, passing: Some(own) })
    }
}

fn take(path: &Path, guarded: &Path) -> Result<File> {
    loop {
        let file = fs::create_dir_all(folder_of(path))
            .and_then(|()| File::options().append(true).create(true).open(path))
            .map_err(unwritable(guarded))?;
        file.try_lock().map_err(|failure| match failure {
            TryLockError::WouldBlock => Error::file(
                guarded,
                "is being written by another process; wait for that to end, or give another name",
            ),
            TryLockError::Error(cause) => Error::file(
                guarded,
                Error::context("lies on a file system that has no locks", cause),
            ),
        })?;
        // The last holder may have removed the file between its opening and its locking.
        let held = file.metadata().map_err(unwritable(guarded))?;
        if path.metadata().is_ok_and(|named| is_same_file(&named, &held)) {
            return Ok(file);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // One that stays behind is taken over by the next writer.
        let _ = self.passing.as_ref().map(fs::remove_file);
    }
}
