//! Any built-in job as plain data, and the one way to run it.
//!
//! A [`Spec`] is written as one flat table, whose keys are the command's flags with underscores. The
//! command, a TOML file and a Rust program all make one, so they all do the same.
//!
//! ```no_run
//! let spec: cagfuzz::Spec = "model = 'model.pt2'\ndata = 'test'\nseeds = 100".parse()?;
//! let report = spec.run(&mut |_| {})?;
//! println!("{} seeds broke", report.json["broken_seeds"]);
//! # Ok::<(), cagfuzz::Error>(())
//! ```

#[cfg(feature = "torch")]
mod aeg_file;
mod checking;
mod companion;
mod data;
mod detector;
mod features;
#[cfg(feature = "torch")]
mod features_file;
mod fields;
mod gate;
mod host;
mod jobs;
mod learned;
mod lent;
mod method;
mod model;
#[cfg(feature = "torch")]
mod model_file;
mod parts;
mod report;
mod search;
mod subject;
mod task;
mod values;
mod witness;

use std::path::Path;
use std::str::FromStr;

use cagfuzz_core::{Error, Inputs, Result, advice};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::OnEvent;
pub use crate::device::Device;
pub use checking::Checking;
pub use companion::Companion;
pub use data::{Classes, DataSpec, Fit};
pub use fields::Settings;
use fields::{Field, read_all, write_all};
pub use gate::{Features, GateSpec, Similarity};
use host::Common;
pub use host::Host;
pub use jobs::*;
pub use lent::{Lent, OpenData, OpenDetector, OpenModel};
pub use model::{Custom, ModelSpec};
pub use parts::{GeneratorName, Guide, OracleName, Preset, SchedulerName, SearchName, TopK};
pub use report::{Report, table};
pub use search::SearchSpec;
pub use subject::Subject;
pub use task::TaskSpec;
pub use values::{Fraction, Rate};
pub use witness::WitnessSpec;

/// A job, and all of its settings.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Settings", into = "Settings")]
#[non_exhaustive]
pub struct Spec {
    /// What to do. Where a table has no `job`, it is `fuzz`.
    pub job: Job,
    /// The number that every random choice derives from.
    pub seed: u64,
    /// Where networks run: `auto`, `cpu`, `cuda` or `cuda:N`.
    pub device: String,
}

impl Spec {
    /// `job`, on the first GPU if there is one.
    pub fn new(job: Job) -> Self {
        Self { job, seed: 0, device: "auto".into() }
    }

    /// Reads a TOML file. Relative paths start from its folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::of(read_settings(path)?, path.parent().unwrap_or(Path::new("")))
            .map_err(|cause| Error::file(path, cause))
    }

    fn of(settings: Settings, folder: &Path) -> Result<Self> {
        let job = Job::named(settings.get("job").and_then(Value::as_str).unwrap_or("fuzz"))?;
        Self::new(job).with(settings, folder)
    }

    /// With `settings` in place of its own. Their relative paths start from `folder`.
    pub fn with(mut self, mut settings: Settings, folder: &Path) -> Result<Self> {
        if let Some(job) = settings.remove("job").filter(|job| job != self.job.name()) {
            return Err(Error::invalid(format!(
                "the settings are for the job {job}, not for `{}`",
                self.job.name()
            )));
        }
        self.seed.read("seed", &mut settings, folder)?;
        self.device.read("device", &mut settings, folder)?;
        read_all(self.job.fields_mut(), settings, folder).map(|()| self)
    }

    /// The same job, as seen from any folder. A custom model is left out.
    pub fn absolute(&self) -> Result<Self> {
        let here = std::env::current_dir().map_err(|cause| Error::unreadable(".", cause))?;
        Self::of(self.clone().into(), &here)
    }

    /// As a TOML file.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(|cause| Error::context("the spec cannot be written", cause))
    }

    /// Does the job.
    pub fn run(&self, on_event: &mut OnEvent<'_>) -> Result<Report> {
        self.run_for(Host::new(&mut |event| on_event(event)))
    }

    /// As [`run`](Self::run), for a front end.
    pub fn run_for(&self, mut host: Host<'_>) -> Result<Report> {
        if host.command.is_empty() {
            host.command = self.to_toml()?;
        }
        self.job.run(&self.common()?, &mut host)
    }

    /// Finds the mistakes in a campaign without running it, and returns all that it reads.
    pub fn rehearse(&self, mut host: Host<'_>) -> Result<Inputs> {
        self.job.rehearse(&self.common()?, &mut host)
    }

    fn common(&self) -> Result<Common> {
        let device = self
            .device
            .parse()
            .map_err(|cause: Error| cause.advise(advice!("correct {}", device)))?;
        Ok(Common { seed: self.seed, device, spec: self.absolute()?.into() })
    }
}

/// The table in a TOML file, for [`Spec::with`].
pub fn read_settings(path: &Path) -> Result<Settings> {
    from_toml(&cagfuzz_data::read_text(path)?).map_err(|cause| Error::file(path, cause))
}

fn from_toml(text: &str) -> Result<Settings> {
    toml::from_str(text).map_err(|cause| Error::context("is not TOML", cause))
}

/// Reads TOML.
impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        from_toml(text)?.try_into()
    }
}

impl TryFrom<Settings> for Spec {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        Self::of(settings, Path::new(""))
    }
}

impl From<Spec> for Settings {
    fn from(spec: Spec) -> Self {
        let mut all = write_all(spec.job.fields());
        all.insert("job".into(), spec.job.name().into());
        spec.seed.write("seed", &mut all);
        spec.device.write("device", &mut all);
        all
    }
}
