//! A sweep's results, counted up.

use cagfuzz_core::{Fingerprint, NO_ANSWER};
use cagfuzz_transforms::alexnet_error;
use serde::Serialize;

use super::significance::{FALSE_ALARMS, chance_of_losing};
use super::{Part, Rival, Ruling, Slice, Swept};
use crate::detection::Precision;
use crate::{Preprocessing, Share};

const IMAGENET_C_CONDITIONS: usize = 15;

/// What a sweep found. The command's JSON has the same names.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Those of the model under test.
    #[serde(flatten)]
    pub scores: Scores,
    /// Those of each other model, and how the two compare.
    pub against: Vec<Rival>,
    /// What became of each requirement. There is no ruling on a part of a sweep.
    pub requirements: Vec<Ruling>,
    /// If not, "right" means the answer that the model gives for the clean image.
    pub labelled: bool,
    /// Images that could not be read.
    pub skipped: usize,
    /// Whether every image of this shard has been run.
    pub finished: bool,
    /// How images were made ready for the model.
    pub preprocessing: Option<Preprocessing>,
    /// A hash of every answer. Equal sweeps have equal digests.
    pub digest: String,
    /// What a reader of these numbers should know, a sentence each.
    pub warnings: Vec<String>,
}

/// How one model did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// What it is called.
    pub model: String,
    /// On clean images. A detector is right where it finds every object, and nothing else.
    #[serde(flatten)]
    pub clean: Share,
    /// A detector's mAP on them.
    #[serde(flatten)]
    pub precision: Option<Precision>,
    /// A detector's results for each class, those with the most objects first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<Part>,
    /// The same for each size.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Part>,
    /// Its mean corruption error in percent, if all of ImageNet-C ran at severities 1 to 5.
    pub mce: Option<f64>,
    /// By condition, and then by severity.
    pub conditions: Vec<Cell>,
    /// Each condition, the most harmful first.
    pub ranking: Vec<Harm>,
    /// By class and by column, the clearly worse ones first.
    pub slices: Vec<Slice>,
}

/// One condition at one severity.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Cell {
    /// The condition.
    pub name: String,
    /// From 0 to 5.
    pub severity: f32,
    /// The same in the condition's own unit.
    pub amount: String,
    /// How the model did.
    #[serde(flatten)]
    pub accuracy: Share,
    /// A detector's mAP.
    #[serde(flatten)]
    pub precision: Option<Precision>,
    /// Whether it did clearly worse than on clean images.
    pub clearly_lower: bool,
}

/// One condition over all severities.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Harm {
    /// The condition.
    pub name: String,
    /// The mean over its severities: of mAP, for a detector.
    pub accuracy: f64,
    /// The first severity at which it clearly costs accuracy.
    pub costs_from: Option<f32>,
}

impl Cell {
    /// A detector's mAP, or else the accuracy.
    pub fn value(&self) -> f64 {
        self.precision.map_or(self.accuracy.accuracy, |own| own.map)
    }
}

impl Scores {
    /// The same as [`Cell::value`], on clean images.
    pub fn value(&self) -> f64 {
        self.precision.map_or(self.clean.accuracy, |own| own.map)
    }

    /// What that is called.
    pub(crate) fn measure(&self) -> &'static str {
        if self.precision.is_some() { "mAP" } else { "accuracy" }
    }
    pub(super) fn cells(&self, condition: &str) -> impl Iterator<Item = &Cell> {
        self.conditions.iter().filter(move |cell| cell.name == condition)
    }
}

impl Summary {
    /// Whether no requirement has failed.
    pub fn passed(&self) -> bool {
        self.requirements.iter().all(|ruling| ruling.passed)
    }
}

impl Swept {
    /// Counts it up.
    pub fn summary(&self) -> Summary {
        let (plan, skipped) = (&self.plan, self.rows.len() - self.answered().count());
        let digest = self.answered().fold(Fingerprint::of("sweep"), |digest, row| {
            let digest = digest
                .and(format!("{} {}", row.index, row.label))
                .and(Vec::from_iter(row.answers.iter().flat_map(|own| own.to_le_bytes())));
            row.boxes.iter().fold(digest, |digest, own| digest.and(&own.matches))
        });
        let mut warnings = plan.setup.warnings.clone();
        let unanswered = self
            .answered()
            .filter(|row| {
                (0..plan.versions()).any(|version| plan.answer(row, 0, version) == NO_ANSWER)
            })
            .count();
        warnings.extend((unanswered > 0).then(|| format!("The model gives a NaN or infinity for some version of {unanswered} images, which counts as wrong.")));
        warnings.extend(
            (skipped > 0).then(|| format!("{skipped} images could not be read, and are left out.")),
        );
        warnings.extend((!self.is_finished()).then(|| {
            format!(
                "The sweep has not finished: it has run {} of {} images.",
                self.rows.len(),
                plan.images
            )
        }));
        warnings.extend((plan.shard.count() > 1).then(|| {
            format!(
                "This is shard {} alone. Requirements are judged when the shards are merged.",
                plan.shard
            )
        }));
        let mut summary = Summary {
            scores: self.scores(0),
            against: (1..plan.models.len()).map(|model| self.rival(model)).collect(),
            requirements: Vec::new(),
            labelled: plan.labelled,
            skipped,
            finished: self.is_finished(),
            preprocessing: plan.setup.preprocessing.clone(),
            digest: digest.to_string(),
            warnings,
        };
        if self.is_whole() {
            summary.requirements =
                plan.requirements.iter().map(|own| own.rule_on(&summary)).collect();
        }
        summary
    }

    /// How many images do better with the first of two pairs of model and version, and how many with the second.
    pub(super) fn lost_and_gained(&self, before: [usize; 2], after: [usize; 2]) -> [usize; 2] {
        let only = |[model, version]: [usize; 2], [other, own]: [usize; 2]| {
            self.answered()
                .filter(|row| {
                    self.plan.credit(row, model, version) > self.plan.credit(row, other, own)
                })
                .count()
        };
        [only(before, after), only(after, before)]
    }

    pub(super) fn scores(&self, model: usize) -> Scores {
        let (plan, rows) = (&self.plan, Vec::from_iter(self.answered()));
        let (images, groups) = (rows.len(), self.groups(&rows));
        let precisions =
            self.precisions(model, &rows, &Vec::from_iter(groups.iter().map(|own| &own.2[..])));
        let precision = |version: usize| precisions.versions.get(version).copied();
        let share = |version| {
            Share::of(
                self.answered().filter(|row| plan.is_right(row, model, version)).count(),
                images,
            )
        };
        let cell = |version| {
            let (name, severity, amount) = plan.version(version);
            let [lost, gained] = self.lost_and_gained([model, 0], [model, version]);
            let clearly_lower = chance_of_losing(lost, gained) * plan.severities.len() as f64
                <= FALSE_ALARMS
                && precision(version).is_none_or(|own| own.map < precisions.versions[0].map);
            Cell {
                name: name.into(),
                severity,
                amount: amount.into(),
                accuracy: share(version),
                precision: precision(version),
                clearly_lower,
            }
        };
        let conditions = Vec::from_iter((1..plan.versions()).map(cell));
        let harm = |cells: &[Cell]| Harm {
            name: cells[0].name.clone(),
            accuracy: cells.iter().map(Cell::value).sum::<f64>() / cells.len() as f64,
            costs_from: cells.iter().find(|cell| cell.clearly_lower).map(|cell| cell.severity),
        };
        let mut ranking = Vec::from_iter(conditions.chunks(plan.severities.len()).map(harm));
        ranking.sort_by(|a, b| a.accuracy.total_cmp(&b.accuracy));
        let mce = mean_corruption_error(&conditions)
            .filter(|_| plan.labelled && plan.least_score.is_none() && images > 0);
        Scores {
            model: plan.models[model].clone(),
            clean: share(0),
            mce,
            conditions,
            ranking,
            slices: self.slices(model, &rows, &groups, &precisions.groups),
            precision: precision(0),
            classes: precisions.classes,
            sizes: precisions.sizes,
        }
    }
}

fn mean_corruption_error(cells: &[Cell]) -> Option<f64> {
    let standard = cells.iter().filter(|cell| cell.severity >= 1.0 && cell.severity.fract() == 0.0);
    let ratios = Vec::from_iter(
        standard
            .filter_map(|cell| Some((1.0 - cell.accuracy.accuracy) / alexnet_error(&cell.name)?)),
    );
    (ratios.len() == 5 * IMAGENET_C_CONDITIONS)
        .then(|| 100.0 * ratios.iter().sum::<f64>() / ratios.len() as f64)
}
