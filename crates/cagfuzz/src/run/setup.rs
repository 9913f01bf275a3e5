use std::collections::BTreeMap;
use std::fmt::Display;

use cagfuzz_core::{Dataset, Inputs, Result};
use serde::{Deserialize, Serialize};

use super::terms::Terms;
use crate::stored_path::StoredPath;
use crate::{Preprocessing, Tested};

/// What a run was started with, beyond what its campaign knows of itself.
///
/// A campaign knows its generators and scheduler by little more than name. Give their settings here,
/// and a run that was made with other ones is refused, not continued.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[must_use]
pub struct Setup {
    pub(crate) settings: Terms,
    /// The one that started the run, and then each that extended it.
    pub(crate) commands: Vec<String>,
    pub(crate) warnings: Vec<String>,
    #[serde(default)]
    pub(crate) preprocessing: Option<Preprocessing>,
    #[serde(default)]
    pub(crate) tested: Option<Tested>,
    #[serde(default)]
    pub(crate) inputs: Vec<StoredPath>,
    /// The settings of the spec that ran it, if one did.
    #[serde(default)]
    pub(crate) spec: serde_json::Map<String, serde_json::Value>,
    pub(crate) remarks: BTreeMap<String, String>,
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

    /// The settings of the spec that ran it. Empty if none did.
    pub fn spec(&self) -> &serde_json::Map<String, serde_json::Value> {
        &self.spec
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

    /// Keeps a text with the run that may change when it is resumed.
    pub fn with_remark(mut self, name: &str, text: impl Into<String>) -> Self {
        self.remarks.insert(name.into(), text.into());
        self
    }

    /// The text that was kept under `name`.
    pub fn remark(&self, name: &str) -> Option<&str> {
        self.remarks.get(name).map(String::as_str)
    }
}
