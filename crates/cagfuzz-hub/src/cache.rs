//! One repository in Hugging Face's cache: `refs` name commits, and each commit's snapshot links to `blobs`.
//!
//! Every file appears whole or not at all, so two programs may fill the cache at once.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, write_atomically, write_bytes};

#[derive(Debug)]
pub(crate) struct Cache(pub(crate) PathBuf);

/// Names become part of a path and a URL, so only plain ones are taken.
pub(crate) fn is_plain(name: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.+".contains(letter);
    name.split('/')
        .all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(allowed))
}

impl Cache {
    /// The snapshot of a commit, or of what a branch or tag last stood for.
    pub(crate) fn snapshot(&self, revision: &str) -> PathBuf {
        let commit = fs::read_to_string(self.0.join("refs").join(revision))
            .ok()
            .filter(|commit| is_plain(commit.trim()));
        self.0.join("snapshots").join(commit.as_deref().map_or(revision, str::trim))
    }

    pub(crate) fn remember(&self, revision: &str, commit: &str) -> Result<()> {
        if self.snapshot(revision) == self.snapshot(commit) {
            return Ok(());
        }
        write_bytes(&self.0.join("refs").join(revision), commit)
    }

    /// Makes `path`, in a snapshot, hold the contents called `etag`. `download` writes them if they are new.
    pub(crate) fn store(
        &self,
        path: &Path,
        etag: Option<&str>,
        download: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let Some(etag) = etag.filter(|etag| is_plain(etag) && !etag.contains('/')) else {
            return write_atomically(path, download);
        };
        let blob = self.0.join("blobs").join(etag);
        if !blob.is_file() {
            write_atomically(&blob, download)?;
        }
        let folder = path.parent().unwrap_or(path);
        let up = PathBuf::from_iter(
            folder.ancestors().take_while(|above| *above != self.0).map(|_| ".."),
        );
        let link = || std::os::unix::fs::symlink(up.join("blobs").join(etag), path);
        match fs::create_dir_all(folder).and_then(|()| link()) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                Err(Error::unwritable(path, cause))
            }
            _ => Ok(()),
        }
    }
}

/// The files under `folder`, by their names from there.
pub(crate) fn files(folder: &Path) -> Vec<String> {
    let own = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            return Vec::from_iter(
                files(&entry.path()).iter().map(|inner| format!("{name}/{inner}")),
            );
        }
        vec![name]
    };
    folder.read_dir().into_iter().flatten().flatten().flat_map(own).collect()
}
