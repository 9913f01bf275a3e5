use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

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

    #[cfg(feature = "torch")]
    pub(crate) fn set_any(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(name, value));
    }

    /// How these differ from `other`, as in `seeds: 10, not 20`.
    pub(crate) fn differences(&self, other: &Self) -> Option<String> {
        let names = self.0.keys().chain(other.0.keys().filter(|name| !self.0.contains_key(*name)));
        let differing = names.filter(|name| self.0.get(*name) != other.0.get(*name)).map(|name| {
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
