//! Results by class and by the user's own columns, and which slices are clearly worse than the rest.

use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{Error, Result, Sample, advice};
use serde::Serialize;

use super::record::Row;
use super::significance::{FALSE_ALARMS, bar};
use super::{Curves, Swept};

/// A smaller slice is listed, but not tested.
pub(super) const LEAST_IMAGES: usize = 5;
/// A column with more values is used only if it is asked for.
const FEW_VALUES: usize = 50;
/// What the class is called. The second serves where the user has a column with the first name.
const CLASS: [&str; 2] = ["class", "label"];

/// A slice's column, its value, and its positions among the rows that were answered.
pub(super) type Group = (String, String, Vec<usize>);

/// The images that share a value of one column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Slice {
    /// `class`, or a column of the manifest.
    pub column: String,
    /// Their value in it.
    pub value: String,
    /// How many they are.
    pub images: usize,
    /// Those that are right when clean.
    pub correct: usize,
    /// Their versions under every condition and severity.
    pub changed_images: usize,
    /// Those that are right.
    pub changed_correct: usize,
    /// For each condition, how many are right at each severity.
    pub conditions: BTreeMap<String, Vec<usize>>,
    /// Whether it does clearly worse than the other images, by any measure.
    pub clearly_worse: bool,
    /// Those measures, the clearest first: `clean`, `all conditions`, or one condition.
    pub worse_under: Vec<String>,
    /// A detector's mAP on them.
    #[serde(flatten)]
    pub precision: Option<Curves>,
}

pub(super) fn check_columns(by: &[String], samples: impl Iterator<Item = Sample>) -> Result<()> {
    let columns = BTreeSet::from_iter(
        samples.take_while(|_| !by.is_empty()).flat_map(|own| own.columns.into_keys()),
    );
    by.iter().find(|name| !CLASS.contains(&name.as_str()) && !columns.contains(*name)).map_or(
        Ok(()),
        |name| {
            let known =
                Vec::from_iter(["class".to_owned()].into_iter().chain(columns.clone())).join(", ");
            Err(Error::invalid(format!("the data has no column `{name}`; it has {known}"))
                .advise(advice!("correct {}", by)))
        },
    )
}

/// The tallies of all images by one measure.
struct Spread {
    images: f64,
    mean: f64,
    variance: f64,
    skew: f64,
}

impl Spread {
    fn of(values: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let images = values.len() as f64;
        let mean = values.clone().sum::<f64>() / images;
        let [variance, third] = [2, 3]
            .map(|power| values.clone().map(|own| (mean - own).powi(power)).sum::<f64>() / images);
        Self { images, mean, variance, skew: third / variance.powf(1.5) }
    }

    /// How many standard errors the `sum` over a slice lies below the mean. The cube root (Wilson and Hilferty) takes
    /// out the skew, with which a few errors in a small slice would outshine many in a large one.
    fn shortfall(&self, sum: f64, size: usize) -> f64 {
        let (all, own) = (self.images, size as f64);
        if self.variance == 0.0 || size < LEAST_IMAGES || all - own < LEAST_IMAGES as f64 {
            return 0.0;
        }
        let pairs = own * (all - own);
        let z = (own * self.mean - sum) / (self.variance * pairs / (all - 1.0)).sqrt();
        let skew = self.skew * (all - 2.0 * own) / (pairs * all).sqrt();
        if skew < 1e-6 || z <= 0.0 { z } else { 6.0 / skew * ((1.0 + skew * z / 2.0).cbrt() - 1.0) }
    }
}

impl Swept {
    /// An image with boxes has no one class.
    pub(super) fn groups(&self, rows: &[&Row]) -> Vec<Group> {
        let own = BTreeSet::from_iter(
            rows.iter().flat_map(|row| row.sample.columns.keys()).map(String::as_str),
        );
        let class = CLASS[usize::from(own.contains(CLASS[0]))];
        let mut columns = Vec::from_iter(
            self.plan.by.iter().map(|name| if own.contains(name.as_str()) { name } else { class }),
        );
        if columns.is_empty() {
            columns = [class].into_iter().chain(own.iter().copied()).collect();
        }
        columns.retain(|&column| column != class || self.plan.least_score.is_none());
        let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
        for column in columns.into_iter().filter(|column| seen.insert(*column)) {
            let mut members = BTreeMap::<_, Vec<_>>::new();
            for (at, row) in rows.iter().enumerate() {
                // Two classes may share a name.
                let value = match self.plan.class_names.get(&row.label) {
                    name if column == class => {
                        (row.label, name.cloned().unwrap_or(row.label.to_string()))
                    }
                    _ => (0, row.sample.columns.get(column).cloned().unwrap_or_default()),
                };
                members.entry(value).or_default().push(at);
            }
            if column == class
                || !self.plan.by.is_empty()
                || (2..=FEW_VALUES.min(rows.len() / 2)).contains(&members.len())
            {
                groups.extend(
                    members
                        .into_iter()
                        .map(|((_, value), members)| (column.to_owned(), value, members)),
                );
            }
        }
        groups
    }

    /// An image's versions fail together, so it is whole images that are shuffled between slices.
    pub(super) fn slices(
        &self,
        model: usize,
        rows: &[&Row],
        groups: &[Group],
        curves: &[Curves],
    ) -> Vec<Slice> {
        let (plan, measures) = (&self.plan, self.plan.measures());
        let tallies = Vec::from_iter(rows.iter().map(|row| plan.tally(row, model)));
        let spreads = Vec::from_iter(
            (0..measures.len()).map(|measure| Spread::of(tallies.iter().map(|own| own[measure]))),
        );
        let shortfalls = |members: &[usize], order: &[usize]| {
            let mut sums = vec![0.0; measures.len()];
            for &member in members {
                sums.iter_mut().zip(&tallies[order[member]]).for_each(|(sum, own)| *sum += own);
            }
            Vec::from_iter(
                spreads.iter().zip(sums).map(|(spread, sum)| spread.shortfall(sum, members.len())),
            )
        };
        let bar = bar(FALSE_ALARMS, |rng| {
            let order = rng.permutation(rows.len());
            let tested = groups.iter().filter(|group| group.2.len() >= LEAST_IMAGES);
            tested.flat_map(|group| shortfalls(&group.2, &order)).fold(0.0, f64::max)
        });
        let unshuffled = Vec::from_iter(0..rows.len());
        let slice = |(place, (column, value, members)): (usize, &Group)| {
            let mut clear = Vec::from_iter(
                shortfalls(members, &unshuffled)
                    .into_iter()
                    .zip(&measures)
                    .filter(|(z, _)| *z > bar),
            );
            clear.sort_by(|a, b| b.0.total_cmp(&a.0));
            let right = |version| {
                members.iter().filter(|&&at| plan.is_right(rows[at], model, version)).count()
            };
            let by_severity = |(at, (name, _)): (usize, &(String, _))| {
                (name.clone(), plan.versions_of(at).map(right).collect())
            };
            let conditions: BTreeMap<_, Vec<_>> =
                plan.conditions.iter().enumerate().map(by_severity).collect();
            let slice = Slice {
                column: column.clone(),
                value: value.clone(),
                images: members.len(),
                correct: right(0),
                changed_images: members.len() * (plan.versions() - 1),
                changed_correct: conditions.values().flatten().sum(),
                conditions,
                clearly_worse: !clear.is_empty(),
                worse_under: clear.iter().map(|(_, name)| name.to_string()).collect(),
                precision: curves.get(place).cloned(),
            };
            (clear.first().map_or(slice.changed_accuracy(), |(z, _)| -z), slice)
        };
        let mut slices = Vec::from_iter(groups.iter().enumerate().map(slice));
        slices.sort_by(|a, b| {
            (a.1.images < LEAST_IMAGES).cmp(&(b.1.images < LEAST_IMAGES)).then(a.0.total_cmp(&b.0))
        });
        slices.into_iter().map(|(_, slice)| slice).collect()
    }
}

impl Slice {
    pub(super) fn changed_accuracy(&self) -> f64 {
        self.precision
            .as_ref()
            .map_or(self.changed_correct as f64 / self.changed_images as f64, |own| own.changed_map)
    }
}
