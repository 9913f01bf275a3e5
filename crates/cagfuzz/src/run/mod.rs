//! A run on disk: its database, what was prepared for it, and the files made from its results.

mod checkpoint;
mod checksum;
mod files;
mod marks;
mod merge;
mod report;
mod schema;
mod setup;
mod store;
mod terms;

use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Error, Fingerprint, Lock, Result, advice, claim_folder, entries, is_partial, link_or_copy,
    remove_file,
};

use crate::Results;
pub use setup::Setup;
pub(crate) use store::Store;
pub use terms::Terms;

const DATABASE: &str = "run.sqlite";
const LOCK: &str = "run.lock";
const PREPARED: &str = "prepared";
const SUMMARY: &str = "summary.json";
/// All that a run replaces or removes in its folder.
const WRITTEN: [&str; 6] =
    [DATABASE, PREPARED, SUMMARY, "report.html", "contact-sheet.png", "findings"];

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
    store: Store,
    setup: Setup,
    _lock: Lock,
}

impl RunFolder {
    /// The name among the [prepared](Self::prepared) files of a coverage profile, which [`merge`](Self::merge) needs.
    pub const PROFILE: &str = "profile";

    /// Takes a new or empty folder, or one whose run has the same settings. Any other is refused and left as it is.
    pub fn create_or_resume(path: impl Into<PathBuf>, setup: Setup) -> Result<Self> {
        let path = path.into();
        setup.inputs().check_folder(&path, &WRITTEN)?;
        let lock = claim_folder(&path, DATABASE, LOCK)?;
        Store::create_if_absent(&path.join(DATABASE))?;
        let folder = Self::locked(path, lock)?;
        if !is_prepared(&folder.store)? && folder.path.join(SUMMARY).exists() {
            return Err(folder.store.damaged("the results that its report was made from are gone"));
        }
        if let Some(differences) = folder.setup.settings.differences(&setup.settings) {
            if is_prepared(&folder.store)? {
                return Err(folder.foreign(&differences));
            }
            // Nothing has been searched, so a corrected command may start again.
            folder.remove_prepared(|_| true)?;
        }
        // Later, it is stored with a checkpoint, once the campaign too has been found to match.
        if !is_prepared(&folder.store)? {
            folder.store.upgrade()?;
            folder.store.set_fact("setup", &setup)?;
        }
        folder.remove_prepared(is_partial)?;
        Ok(Self { setup, ..folder })
    }

    /// Takes the folder of a run that exists, whatever its settings.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        database_in(&path)?;
        let lock = Lock::folder(&path, LOCK)?;
        Self::locked(path, lock)
    }

    /// A run's set-up and its results at the last checkpoint. This takes no lock, so the run may be going on.
    pub fn read(path: impl AsRef<Path>) -> Result<(Setup, Results)> {
        let store = Store::open(&database_in(path.as_ref())?)?;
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

    /// Gives the classes names, from class 0 on, in place of any that the run had.
    pub fn name_classes(&self, names: &[String]) -> Result<()> {
        let mut record = self.results()?.record;
        if names.len() != record.classes {
            let cause = format!(
                "{} names are given, and the run's model has {} classes",
                names.len(),
                record.classes
            );
            return Err(Error::invalid(cause).advise(advice!("correct {}", classes)));
        }
        record.class_names = names.iter().cloned().enumerate().collect();
        self.store.upgrade()?;
        self.store.set_fact("record", &record)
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
        self.store.upgrade()?;
        self.store.set_fact("prepared", &true)
    }

    /// Takes the prepared files of the run at `other`, which must have the same settings.
    pub fn share_preparation(&self, other: impl AsRef<Path>) -> Result<()> {
        let other = other.as_ref();
        let store = Store::open(&database_in(other)?)?;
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

    /// The fingerprint of each prepared file, by its path in the run.
    pub(crate) fn preparation(&self) -> Result<Terms> {
        let mut files = Terms::default();
        for (name, path) in prepared_in(&self.path)? {
            files.set(&format!("{PREPARED}/{name}"), Fingerprint::of_file(path)?);
        }
        Ok(files)
    }

    /// A prepared file is made once, so one that differs now is damaged, and no other setting.
    pub(crate) fn check_preparation(&self, stored: &Terms, now: &Terms) -> Result<()> {
        let differs = |(name, own): &(&String, &String)| {
            name.starts_with(PREPARED) && stored.0.get(*name).is_some_and(|old| old != *own)
        };
        now.0.iter().find(differs).map_or(Ok(()), |(name, _)| {
            let cause = "is damaged: it is not the file that the run began with";
            Err(Error::file(self.path.join(name), cause)
                .advise(advice!("put that back, or give another {}", out)))
        })
    }

    pub(crate) fn foreign(&self, differences: &str) -> Error {
        Error::file(
            &self.path,
            format!("holds a run with other settings ({differences}), and is left as it is"),
        )
        .advise(advice!("give the same ones, or another {}", out))
    }

    fn remove_prepared(&self, doomed: impl Fn(&Path) -> bool) -> Result<()> {
        let files = entries(&self.path.join(PREPARED))?;
        files.iter().filter(|path| doomed(path)).try_for_each(|path| remove_file(path))
    }

    fn locked(path: PathBuf, lock: Lock) -> Result<Self> {
        let store = Store::open(&path.join(DATABASE))?;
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
            format!("is not a run: it holds no {DATABASE}; give the folder that a campaign was written to"),
        )
    })
}

fn results_in(folder: &Path, store: &Store) -> Result<Results> {
    let unstarted = || Error::file(folder, "holds no results yet: its search has not begun");
    marks::marked(folder, store.results()?.ok_or_else(unstarted)?)
}

fn prepared_in(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let whole = entries(&folder.join(PREPARED))?.into_iter().filter(|path| !is_partial(path));
    Ok(whole.filter_map(|path| Some((path.file_name()?.to_str()?.to_owned(), path))).collect())
}
