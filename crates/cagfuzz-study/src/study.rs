use std::path::{Path, PathBuf};

use cagfuzz::torch::Device;
use cagfuzz::{Error, Event, OnEvent, Result, Shard};

use crate::design::Design;
use crate::family::{Family, Options};
use crate::folder::{self, Folder, Plan};
use crate::page;
use crate::results::StudyResults;

/// Models to measure, and attacks to retrain them on. A model and its retrainings are a family.
#[derive(Debug, Clone)]
#[must_use]
pub struct Study {
    path: PathBuf,
    design: Design,
    random_seed: u64,
    device: Device,
    shard: Shard,
    force: bool,
}

impl Study {
    /// Reads a study's TOML file. Paths in it are taken from its own folder.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let design = Design::read(&path)?;
        Ok(Self {
            path,
            design,
            random_seed: 0,
            device: Device::CPU,
            shard: Shard::WHOLE,
            force: false,
        })
    }

    /// Sets the number that every random choice derives from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { random_seed, ..self }
    }

    /// Sets where networks run.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Takes every Nth family only, for a later [`merge`](Self::merge).
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// Sets whether a model from a file is measured even if it fails its [check](cagfuzz::check).
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Trains and measures the models that `out` does not yet hold, and writes the tables and the page there.
    ///
    /// Every data set and model file is opened first, so that a mistake shows before any training.
    pub fn run(&self, out: impl AsRef<Path>, on_event: &mut OnEvent<'_>) -> Result<StudyResults> {
        // What a check has to say comes with its refusal, or with the model's row.
        let mut quiet = |_: Event<'_>| {};
        let mut plan = Plan::new(self.random_seed);
        for (done, model) in self.design.models.iter().enumerate() {
            on_event(Event::Reading { done, total: self.design.models.len() });
            let checked = Family::open(self.options(), model, &mut quiet)
                .and_then(|family| family.check(out.as_ref()).and_then(|()| family.entries()));
            plan.families.push(checked.map_err(|cause| {
                Error::file(&self.path, Error::context(format!("model `{}`", model.name), cause))
            })?);
        }
        let folder = Folder::open(out.as_ref(), &plan)?;
        let families = self.design.models.iter().zip(&plan.families);
        let own = Vec::from_iter(families.skip(self.shard.index()).step_by(self.shard.count()));
        let total = own.iter().map(|(_, entries)| entries.len()).sum();

        let mut rows = Vec::new();
        for (model, entries) in own {
            let family = Family::open(self.options(), model, &mut quiet)?;
            if family.entries()? != *entries {
                let cause = format!(
                    "the files of model `{}` have changed since the study began",
                    model.name
                );
                return Err(Error::file(&self.path, cause));
            }
            for entry in entries {
                let name = &entry.to_string();
                on_event(Event::Item { name, done: rows.len(), total });
                // A measure's own stage would go on naming the progress of those after it.
                let steps = &mut |event: Event<'_>| {
                    if !matches!(event, Event::Stage(_)) {
                        on_event(event);
                    }
                };
                let row = folder.row_or_make(entry, || family.row(entry, &folder, steps));
                rows.push(row.map_err(|cause| Error::context(name.to_string(), cause))?);
            }
        }
        write(&folder, &plan, rows)
    }

    /// Joins the folders of a study's shards into `out`. It needs neither the data nor the models' first files.
    pub fn merge(shards: &[impl AsRef<Path>], out: impl AsRef<Path>) -> Result<StudyResults> {
        let (folder, plan, rows) = Folder::merge(shards, out.as_ref())?;
        write(&folder, &plan, rows)
    }

    fn options(&self) -> Options<'_> {
        Options {
            design: &self.design,
            random_seed: self.random_seed,
            device: self.device,
            force: self.force,
        }
    }

    /// Whether a study, or a shard of one, has been run in `folder`.
    pub fn is_in(folder: impl AsRef<Path>) -> bool {
        folder.as_ref().join(folder::PLAN).is_file()
    }
}

/// Writes the tables and, for a whole study, its page.
fn write(folder: &Folder, plan: &Plan, rows: Vec<crate::Row>) -> Result<StudyResults> {
    let results = StudyResults::write(folder, plan, rows)?;
    if let Some(path) = &results.page {
        cagfuzz::write_bytes(path, page::html(&results, plan)?)?;
    }
    Ok(results)
}
