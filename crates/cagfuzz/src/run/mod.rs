//! A run on disk: its database, what was prepared for it, and the files made from its results.

mod disk;
mod files;
mod merge;
mod report;
mod setup;
mod store;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Fingerprint, Result};

use crate::Results;
#[cfg(feature = "torch")]
pub(crate) use disk::write_text;
pub(crate) use disk::{entries, is_partial, link_or_copy, lock_folder};
#[cfg(feature = "torch")]
pub(crate) use report::render;
pub(crate) use setup::Settings;
pub use setup::Setup;
pub(crate) use store::Store;

const DATABASE: &str = "run.sqlite";
const LOCK: &str = "run.lock";
const PREPARED: &str = "prepared";

/// The folder of one run, locked against other writers for as long as this lives.
///
/// | file | holds |
/// |---|---|
/// | `run.sqlite` | the settings, the results and the last checkpoint |
/// | `prepared/` | what is made once, before the search: see [`prepared`](Self::prepared) |
/// | `report.html`, `summary.json`, `contact-sheet.png`, `findings/` | made from the database by [`write_report`](Self::write_report) |
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    pub(crate) store: Store,
    pub(crate) setup: Setup,
    _lock: File,
}

impl RunFolder {
    /// The name among the [prepared](Self::prepared) files of a coverage profile, which [`merge`](Self::merge) needs.
    pub const PROFILE: &str = "profile";

    /// Takes a new or empty folder, or one whose run has the same settings. Any other is refused and left as it is.
    pub fn create_or_resume(path: impl Into<PathBuf>, setup: Setup) -> Result<Self> {
        let path = path.into();
        if !path.join(DATABASE).exists()
            && entries(&path)?
                .iter()
                .any(|entry| !entry.ends_with(LOCK) && !entry.ends_with(DATABASE))
        {
            return Err(Error::file(
                &path,
                "already holds files, which are left as they are; give `--out` a new or empty folder",
            ));
        }
        let folder = Self::lock(path, true)?;
        if let Some(differences) = folder.setup.settings.differences(&setup.settings) {
            if is_prepared(&folder.store)? {
                return Err(folder.foreign(&differences));
            }
            // Nothing has been searched, so a corrected command may start again.
            folder.remove_prepared(|_| true)?;
        }
        // Later, it is stored with a checkpoint, once the campaign too has been found to match.
        if !is_prepared(&folder.store)? {
            folder.store.set_fact("setup", &setup)?;
        }
        folder.remove_prepared(is_partial)?;
        Ok(Self { setup, ..folder })
    }

    /// Takes the folder of a run that exists, whatever its settings.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        database_in(&path)?;
        Self::lock(path, false)
    }

    /// A run's set-up and its results at the last checkpoint. This takes no lock, so the run may be going on.
    pub fn read(path: impl AsRef<Path>) -> Result<(Setup, Results)> {
        let store = Store::open(&database_in(path.as_ref())?, false)?;
        store.atomically(|| {
            Ok((store.fact("setup")?.unwrap_or_default(), results_in(path.as_ref(), &store)?))
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The results at the last checkpoint.
    pub fn results(&self) -> Result<Results> {
        results_in(&self.path, &self.store)
    }

    /// The path of a file that is made once for a run, such as a trained AEG. Unless it is already there,
    /// `make` must write it, [whole or not at all](cagfuzz_core::write_atomically).
    ///
    /// Every such file counts as a setting, by its fingerprint.
    pub fn prepared(&self, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let path = self.path.join(PREPARED).join(name);
        if !path.exists() {
            make(&path)?;
        }
        Ok(path)
    }

    /// Marks the prepared files as complete, so that other runs can share them and other settings cannot replace them.
    pub fn finish_preparation(&self) -> Result<()> {
        self.store.set_fact("prepared", &true)
    }

    /// Takes the prepared files of the run at `other`, which must have the same settings.
    pub fn share_preparation(&self, other: impl AsRef<Path>) -> Result<()> {
        let other = other.as_ref();
        let store = Store::open(&database_in(other)?, false)?;
        if !is_prepared(&store)? {
            return Err(Error::file(other, "has not finished its preparation; resume that first"));
        }
        let theirs: Setup = store.fact("setup")?.unwrap_or_default();
        if let Some(differences) = theirs.settings.differences(&self.setup.settings) {
            return Err(Error::file(
                other,
                format!("was prepared with other settings ({differences})"),
            ));
        }
        for (name, source) in prepared_in(other)? {
            self.prepared(&name, |path| link_or_copy(&source, path))?;
        }
        Ok(())
    }

    /// The name and fingerprint of each prepared file.
    pub(crate) fn preparation(&self) -> Result<Vec<(String, Fingerprint)>> {
        let fingerprint = |(name, path): (String, PathBuf)| Ok((name, Fingerprint::of_file(path)?));
        prepared_in(&self.path)?.into_iter().map(fingerprint).collect()
    }

    pub(crate) fn foreign(&self, differences: &str) -> Error {
        Error::file(
            &self.path,
            format!(
                "holds a run with other settings ({differences}), and is left as it is; give the same ones, or another `--out`"
            ),
        )
    }

    fn remove_prepared(&self, doomed: impl Fn(&Path) -> bool) -> Result<()> {
        let remove = |path: &PathBuf| {
            fs::remove_file(path)
                .map_err(|cause| Error::file(path, format!("cannot be removed: {cause}")))
        };
        entries(&self.path.join(PREPARED))?.iter().filter(|path| doomed(path)).try_for_each(remove)
    }

    fn lock(path: PathBuf, may_create: bool) -> Result<Self> {
        let lock = lock_folder(&path, LOCK)?;
        let store = Store::open(&path.join(DATABASE), may_create)?;
        Ok(Self { setup: store.fact("setup")?.unwrap_or_default(), path, store, _lock: lock })
    }
}

fn is_prepared(store: &Store) -> Result<bool> {
    Ok(store.fact::<bool>("prepared")?.is_some()
        || store.fact::<serde::de::IgnoredAny>("record")?.is_some())
}

fn database_in(folder: &Path) -> Result<PathBuf> {
    Some(folder.join(DATABASE)).filter(|path| path.is_file()).ok_or_else(|| {
        Error::file(
            folder,
            format!("is not a run: it holds no {DATABASE}; give the folder that was `--out`"),
        )
    })
}

fn results_in(folder: &Path, store: &Store) -> Result<Results> {
    store
        .results()?
        .ok_or_else(|| Error::file(folder, "holds no results yet: its search has not begun"))
}

fn prepared_in(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let whole = entries(&folder.join(PREPARED))?.into_iter().filter(|path| !is_partial(path));
    Ok(whole.filter_map(|path| Some((path.file_name()?.to_str()?.to_owned(), path))).collect())
}
