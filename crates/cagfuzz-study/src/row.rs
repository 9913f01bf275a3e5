use std::collections::BTreeMap;

use cagfuzz::robustness::Mean;
use cagfuzz::{Error, Preprocessing, Result};
use serde::{Deserialize, Serialize};

/// One model's measurements.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// The name of its data set.
    pub dataset: String,
    /// The name of its family.
    pub model: String,
    /// `original`, or the name of its retraining.
    pub variant: String,
    /// Each metric that it has, by column.
    pub values: BTreeMap<String, f64>,
    /// The images behind each value, and as `clever_good_fits`, how many of CLEVER's fits in all three norms are good.
    pub counts: BTreeMap<String, usize>,
    /// How images were made ready for it. The first release did not record that.
    #[serde(default)]
    pub preprocessing: Option<Preprocessing>,
    /// Why a value is missing or doubtful, a sentence each.
    pub warnings: Vec<String>,
}

impl Row {
    pub(crate) fn set(&mut self, name: &str, value: f64, count: usize) {
        self.values.insert(name.into(), value);
        self.counts.insert(name.into(), count);
    }

    pub(crate) fn set_means<const N: usize>(&mut self, names: [&str; N], means: [Mean; N]) {
        for (name, mean) in names.into_iter().zip(means) {
            mean.value.into_iter().for_each(|value| self.set(name, value, mean.count));
        }
    }

    /// A measure that this kind of model cannot have leaves its cells empty, with the reason.
    pub(crate) fn excuse(&mut self, measure: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(Error::Unsupported(reason)) => {
                self.warnings.push(format!("No {measure}: {reason}."));
                Ok(())
            }
            outcome => outcome,
        }
    }
}
