use std::collections::BTreeMap;
use std::fmt::Display;

use cagfuzz_core::{Dataset, Inputs, Result, data_fingerprint};
use serde::{Deserialize, Serialize};

use crate::Preprocessing;
use crate::stored_path::StoredPath;

/// Ends the name of a setting that holds a data set's contents. Format 1 has no such settings.
const EVERY_IMAGE: &str = ", every image";

/// What a run was started with, beyond what its campaign knows of itself.
///
/// A campaign knows its generators and scheduler by little more than name. Give their settings here,
/// and a run that was made with other ones is refused, not continued.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[must_use]
pub struct Setup {
    pub(crate) settings: Settings,
    /// The one that started the run, and then each that extended it.
    pub(crate) commands: Vec<String>,
    pub(crate) warnings: Vec<String>,
    #[serde(default)]
    pub(crate) preprocessing: Option<Preprocessing>,
    #[serde(default)]
    inputs: Vec<StoredPath>,
    remarks: BTreeMap<String, String>,
}

impl Setup {
    /// No settings yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting that must be the same when the run is resumed or merged.
    pub fn setting(mut self, name: &str, value: impl Display) -> Self {
        self.settings.set(name, value);
        self
    }

    /// Adds a data set as a setting: its labels and every one of its images.
    pub fn data(mut self, name: &str, data: &dyn Dataset) -> Result<Self> {
        self.settings.set_data(name, data)?;
        Ok(self)
    }

    /// Names what the run reads. Its folder must lie apart from these, and so must what is later made of it.
    pub fn reading(self, inputs: &Inputs) -> Self {
        Self { inputs: inputs.paths().iter().cloned().map(StoredPath::from).collect(), ..self }
    }

    /// What the run [read](Self::reading), as far as that is still there.
    pub fn inputs(&self) -> Inputs {
        self.inputs.iter().cloned().collect()
    }

    /// Sets the preprocessing that the run's summary and report state.
    pub fn preprocessing(self, preprocessing: Preprocessing) -> Self {
        Self { preprocessing: Some(preprocessing), ..self }
    }

    /// Sets the command line that the report gives for repeating the run.
    pub fn command(self, command: impl Into<String>) -> Self {
        Self { commands: vec![command.into()], ..self }
    }

    /// Adds a warning to the run's summary and report.
    pub fn warning(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Keeps a text with the run that may change when it is resumed, such as where its model lies.
    pub fn with_remark(mut self, name: &str, text: impl Into<String>) -> Self {
        self.remarks.insert(name.into(), text.into());
        self
    }

    /// The text that was kept under `name`.
    pub fn remark(&self, name: &str) -> Option<&str> {
        self.remarks.get(name).map(String::as_str)
    }
}

/// Named values that two parts of one run must agree on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings(pub(crate) BTreeMap<String, String>);

impl Settings {
    pub(crate) fn set(&mut self, name: &str, value: impl Display) {
        self.0.insert(name.into(), value.to_string());
    }

    pub(crate) fn set_data(&mut self, name: &str, data: &dyn Dataset) -> Result<()> {
        self.set(name, data_fingerprint(data)?);
        self.set(&format!("{name}{EVERY_IMAGE}"), data.contents()?);
        Ok(())
    }

    pub(crate) fn knows_every_image(&self, data: &str) -> bool {
        self.0.contains_key(&format!("{data}{EVERY_IMAGE}"))
    }

    #[cfg(feature = "torch")]
    pub(crate) fn set_any(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(name, value));
    }

    /// How these differ from `other`, as in `seeds: 10, not 20`.
    pub(crate) fn differences(&self, other: &Self) -> Option<String> {
        let names = self.0.keys().chain(other.0.keys().filter(|name| !self.0.contains_key(*name)));
        let differs = |name: &&String| match (self.0.get(*name), other.0.get(*name)) {
            (Some(own), Some(others)) => own != others,
            _ => !name.ends_with(EVERY_IMAGE),
        };
        let differing = names.filter(differs).map(|name| {
            let [own, others] = [self, other]
                .map(|settings| settings.0.get(name).map_or("none", |value| abridged(value)));
            format!("{name}: {own}, not {others}")
        });
        Some(differing.collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
    }
}

/// The start of a fingerprint is enough to tell it by.
fn abridged(value: &str) -> &str {
    if value.len() == 64 && value.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        &value[..12]
    } else {
        value
    }
}
