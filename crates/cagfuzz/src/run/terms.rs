use std::collections::BTreeMap;
use std::fmt::Display;

use cagfuzz_core::{Dataset, Result, data_fingerprint};
use serde::{Deserialize, Serialize};

/// Ends the name of a setting that holds a data set's contents. Format 1 has no such settings.
const EVERY_IMAGE: &str = ", every image";

/// Named values that stored work and its continuation must agree on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms(pub(crate) BTreeMap<String, String>);

impl Terms {
    /// Adds one.
    pub fn set(&mut self, name: &str, value: impl Display) {
        self.0.insert(name.into(), value.to_string());
    }

    /// The value of one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Adds a data set: its labels and every one of its images.
    pub fn set_data(&mut self, name: &str, data: &dyn Dataset) -> Result<()> {
        self.set(name, data_fingerprint(data)?);
        self.set(&format!("{name}{EVERY_IMAGE}"), data.contents()?);
        Ok(())
    }

    pub(crate) fn knows_every_image(&self, data: &str) -> bool {
        self.0.contains_key(&format!("{data}{EVERY_IMAGE}"))
    }

    /// Adds one, if it has a value.
    pub fn set_any(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(name, value));
    }

    /// How these differ from `other`, as in `seeds: 10, not 20`.
    pub fn differences(&self, other: &Self) -> Option<String> {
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
