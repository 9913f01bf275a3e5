//! A detector's part in a sweep: what is kept of each answer, and mAP by class, size and slice.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cagfuzz_core::{Detection, Result, State, Truth};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Swept;
use super::record::{Plan, Row};
use crate::detection::{Counts, Evaluation, Matches, Precision, SIZES};

/// A version's objects, and the confident detections in it.
pub(super) type View = (Truth, Vec<Detection>);
/// A row's answer, and the rest of a detector's.
pub(super) type Answer = (u32, Option<(Seen, View)>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Seen {
    #[serde(flatten)]
    pub(super) counts: Counts,
    /// In postcard's format and then base 64, since a large sweep holds a hundred million detections.
    pub(super) matches: String,
}

impl Seen {
    pub(super) fn matches(&self) -> Option<Matches> {
        State::from(BASE64_STANDARD.decode(&self.matches).ok()?).read().ok()
    }
}

pub(super) fn answer(truth: &Truth, row: &[f32], least_score: f32) -> Result<Answer> {
    let mut detections = Detection::in_row(row);
    let matches = Matches::new(truth, &detections);
    let score = if row.iter().all(|own| own.is_finite()) {
        (1000.0 * matches.score()).round() as u32
    } else {
        u32::MAX
    };
    let seen = Seen {
        counts: matches.counts(least_score),
        matches: BASE64_STANDARD.encode(State::of(&matches)?.bytes()),
    };
    detections.retain(|own| own.score >= least_score);
    Ok((score, Some((seen, (truth.clone(), detections)))))
}

/// How well some objects are detected in every version.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Curves {
    /// When clean.
    #[serde(flatten)]
    pub clean: Precision,
    /// The mean over every condition and severity that leaves some in sight.
    pub changed_map: f64,
    /// The same at an IoU of 0.5.
    pub changed_map50: f64,
    /// For each condition, at each severity.
    pub by_condition: BTreeMap<String, Vec<Precision>>,
}

impl Curves {
    fn new(plan: &Plan, versions: impl Iterator<Item = Precision>) -> Self {
        let versions = Vec::from_iter(versions);
        let changed = Precision::mean(versions[1..].iter().copied());
        let each = plan
            .conditions
            .iter()
            .enumerate()
            .map(|(at, (name, _))| (name.clone(), versions[plan.versions_of(at)].to_vec()));
        Self {
            clean: versions[0],
            changed_map: changed.map,
            changed_map50: changed.map50,
            by_condition: each.collect(),
        }
    }
}

/// The objects of one class, or of one size.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// The class or the size.
    pub name: String,
    /// How they fare.
    #[serde(flatten)]
    pub curves: Curves,
}

/// All of one detector's precisions. A classifier has none.
#[derive(Default)]
pub(super) struct Precisions {
    pub(super) versions: Vec<Precision>,
    /// Those with the most objects first.
    pub(super) classes: Vec<Part>,
    pub(super) sizes: Vec<Part>,
    pub(super) groups: Vec<Curves>,
}

impl Swept {
    /// `groups` hold positions among `rows`.
    pub(super) fn precisions(
        &self,
        model: usize,
        rows: &[&Row],
        groups: &[&[usize]],
    ) -> Precisions {
        let plan = &self.plan;
        if plan.least_score.is_none() {
            return Precisions::default();
        }
        let evaluate = |version: usize| {
            // They were read once when the sweep was opened.
            let all = Vec::from_iter(rows.iter().map(|row| {
                row.boxes[model * plan.versions() + version].matches().unwrap_or_default()
            }));
            let groups = groups
                .iter()
                .map(|members| Evaluation::new(members.iter().map(|&at| &all[at])).whole());
            let own = Evaluation::new(&all);
            (own.whole(), own.classes(), own.sizes(), Vec::from_iter(groups))
        };
        let all: Vec<(Precision, BTreeMap<_, _>, [Precision; 3], Vec<_>)> =
            (0..plan.versions()).into_par_iter().map(evaluate).collect();
        let wanted = |column: &str| plan.by.is_empty() || plan.by.iter().any(|own| own == column);
        let class = |&class: &usize| Part {
            name: plan.class_name(class),
            curves: Curves::new(
                plan,
                all.iter().map(|own| own.1.get(&class).copied().unwrap_or_default()),
            ),
        };
        let size = |at: usize| Part {
            name: SIZES[at].into(),
            curves: Curves::new(plan, all.iter().map(|own| own.2[at])),
        };
        let mut classes = Vec::from_iter(all[0].1.keys().filter(|_| wanted("class")).map(class));
        classes.sort_by_key(|own| std::cmp::Reverse(own.curves.clean.objects));
        Precisions {
            versions: all.iter().map(|own| own.0).collect(),
            classes,
            sizes: (0..SIZES.len())
                .filter(|&at| wanted("size") && all[0].2[at].objects > 0)
                .map(size)
                .collect(),
            groups: (0..groups.len())
                .map(|at| Curves::new(plan, all.iter().map(|own| own.3[at])))
                .collect(),
        }
    }
}
