//! All that a sweep keeps, from which its results are made again without the model or the data.

use std::collections::BTreeMap;

use cagfuzz_core::{NO_ANSWER, Result, Sample};
use serde::{Deserialize, Serialize};

use super::boxes::Seen;
use super::example::Example;
use super::{Requirement, slices};
use crate::detection::Counts;
use crate::{Setup, Shard};

pub(super) const FORMAT: u32 = 1;

/// What is swept, and what is asked of the results.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) format: u32,
    pub(super) setup: Setup,
    pub(super) models: Vec<String>,
    pub(super) data: String,
    pub(super) shard: Shard,
    /// Those of this shard, unreadable ones included.
    pub(super) images: usize,
    /// If not, the model's answer for a clean image stands in for its label.
    pub(super) labelled: bool,
    /// If the models are detectors, the least score that counts for the first.
    #[serde(default)]
    pub(super) least_score: Option<f32>,
    pub(super) class_names: BTreeMap<usize, String>,
    /// Each name, and its amount at each severity.
    pub(super) conditions: Vec<(String, Vec<String>)>,
    pub(super) severities: Vec<f32>,
    pub(super) by: Vec<String>,
    pub(super) requirements: Vec<Requirement>,
}

/// One image.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) index: usize,
    pub(super) sample: Sample,
    pub(super) label: usize,
    /// By model and then by version, with `u32::MAX` for a NaN. An unreadable image has none.
    /// A classifier's is its class, and a detector's the image's score in thousandths.
    pub(super) answers: Vec<u32>,
    /// The rest of a detector's, in the same order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) boxes: Vec<Seen>,
}

/// Every answer that a sweep got.
#[derive(Debug, Clone)]
pub struct Swept {
    pub(super) plan: Plan,
    pub(super) rows: BTreeMap<usize, Row>,
    /// By the condition's position.
    pub(super) examples: BTreeMap<usize, Example>,
    /// The seconds that this process spent sweeping, and those of them in the models.
    pub seconds: Option<[f64; 2]>,
}

impl Plan {
    /// How many ways each image is run: clean, and then by condition and severity.
    pub(super) fn versions(&self) -> usize {
        1 + self.conditions.len() * self.severities.len()
    }

    /// The versions of one condition, from mild to severe.
    pub(super) fn versions_of(&self, condition: usize) -> std::ops::Range<usize> {
        1 + condition * self.severities.len()..1 + (condition + 1) * self.severities.len()
    }

    /// The name, severity and amount of a version.
    pub(super) fn version(&self, version: usize) -> (&str, f32, &str) {
        version.checked_sub(1).map_or(("clean", 0.0, ""), |at| {
            let (name, amounts) = &self.conditions[at / self.severities.len()];
            let level = at % self.severities.len();
            (name, self.severities[level], &amounts[level])
        })
    }

    pub(super) fn answer(&self, row: &Row, model: usize, version: usize) -> usize {
        Some(row.answers[model * self.versions() + version])
            .filter(|&own| own != u32::MAX)
            .map_or(NO_ANSWER, |own| own as usize)
    }

    pub(super) fn is_right(&self, row: &Row, model: usize, version: usize) -> bool {
        let answer = self.answer(row, model, version);
        answer != NO_ANSWER
            && self.counts(row, model, version).map_or(answer == row.label, Counts::is_right)
    }

    pub(super) fn counts(&self, row: &Row, model: usize, version: usize) -> Option<Counts> {
        Some(row.boxes.get(model * self.versions() + version)?.counts)
    }

    /// Whether the first model is right or, if it is a detector, finds something and misses no more than when clean.
    pub(super) fn holds(&self, row: &Row, version: usize) -> bool {
        match self.counts(row, 0, 0).zip(self.counts(row, 0, version)) {
            Some((clean, own)) => {
                clean.found > 0 && own.objects - own.found <= clean.objects - clean.found
            }
            None => self.is_right(row, 0, version),
        }
    }

    /// What every test of significance compares: 1 for a classifier's right answer, or a detector's score.
    pub(super) fn credit(&self, row: &Row, model: usize, version: usize) -> u32 {
        match self.answer(row, model, version) {
            NO_ANSWER => 0,
            score if self.least_score.is_some() => score as u32,
            class => (class == row.label).into(),
        }
    }

    /// The names of what is tested: clean images, all changed ones, and each condition.
    pub(super) fn measures(&self) -> Vec<&str> {
        ["clean", "all conditions"]
            .into_iter()
            .chain(self.conditions.iter().map(|(name, _)| name.as_str()))
            .collect()
    }

    /// A model's credit for the versions of an image, by each of those measures.
    pub(super) fn tally(&self, row: &Row, model: usize) -> Vec<f64> {
        let each = (0..self.conditions.len()).map(|condition| self.versions_of(condition));
        let right = |versions: std::ops::Range<usize>| {
            versions.map(|version| f64::from(self.credit(row, model, version))).sum()
        };
        [0..1, 1..self.versions()].into_iter().chain(each).map(right).collect()
    }

    pub(super) fn class_name(&self, class: usize) -> String {
        match self.class_names.get(&class) {
            Some(name) => name.clone(),
            None if class == NO_ANSWER => "NaN".into(),
            None => format!("class {class}"),
        }
    }

    /// Refuses a column or a requirement that the results could not answer.
    pub(super) fn check(&self, samples: impl Iterator<Item = Sample>) -> Result<()> {
        let by = Vec::from_iter(
            self.by.iter().filter(|name| self.least_score.is_none() || *name != "size").cloned(),
        );
        slices::check_columns(&by, samples)?;
        self.requirements.iter().try_for_each(|own| own.check(self))
    }
}

impl Swept {
    pub(super) fn new(plan: Plan) -> Self {
        Self { plan, rows: BTreeMap::new(), examples: BTreeMap::new(), seconds: None }
    }

    /// The images that could be read.
    pub(super) fn answered(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.values().filter(|row| !row.answers.is_empty())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.rows.len() == self.plan.images
    }

    /// Whether it has every image, as a verdict needs.
    pub(super) fn is_whole(&self) -> bool {
        self.is_finished() && self.plan.shard == Shard::WHOLE
    }
}
