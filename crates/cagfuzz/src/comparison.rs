use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{Model, Result};
use serde::Serialize;

use crate::statistics::median;
use crate::{Estimate, Results, transfer};

/// What one set-up achieved over runs that differ only in their random seed.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Queries spent, which is less than the budget where every seed broke.
    pub queries: Option<Estimate>,
    /// Seeds with at least one finding.
    pub broken_seeds: Option<Estimate>,
    /// Distinct pairs of true and predicted class.
    pub class_pairs: Option<Estimate>,
    /// Distinct [causes](crate::Finding::cause). These tell findings apart only after shrinking.
    pub causes: Option<Estimate>,
    /// The median L2 distance of a finding from its seed, before shrinking.
    pub median_l2: Option<Estimate>,
    /// What each guide and watched criterion covered, by name.
    pub coverage: BTreeMap<String, Option<Estimate>>,
    /// For each other model, the share of findings, before shrinking, that also [fool it](transfer).
    pub transfer: Vec<Option<Estimate>>,
}

impl Comparison {
    /// Adds one run. A measure that it has no value for, such as the distance of no findings, skips it.
    pub fn add(&mut self, results: &Results, others: &[&dyn Model]) -> Result<()> {
        let (summary, findings) = (results.summary(), results.findings());
        let (seeds, classes) = (summary.seeds as f64, results.record.classes as f64);
        let most_findings = seeds * summary.generators.len() as f64;
        extend(&mut self.queries, Some(summary.queries as f64), f64::INFINITY);
        extend(&mut self.broken_seeds, Some(summary.broken_seeds as f64), seeds);
        let most_pairs = most_findings.min(classes * (classes - 1.0));
        extend(&mut self.class_pairs, Some(summary.confusions.len() as f64), most_pairs);
        extend(&mut self.causes, Some(summary.causes.len() as f64), most_findings);
        extend(
            &mut self.median_l2,
            median(
                findings.iter().map(|finding| finding.distance_to(finding.as_found())).collect(),
            ),
            (results.shape().values() as f64).sqrt(),
        );
        let mut seen = BTreeSet::new();
        for guide in
            summary.guides.iter().filter(|guide| guide.at_end.is_some() && seen.insert(&guide.name))
        {
            extend(
                self.coverage.entry(guide.name.clone()).or_default(),
                guide.at_end.map(|coverage| coverage.value()),
                guide
                    .at_end
                    .and_then(|all| all.total())
                    .map_or(f64::INFINITY, |total| total as f64),
            );
        }
        self.transfer.resize(others.len(), None);
        for (estimate, other) in self.transfer.iter_mut().zip(others) {
            let all = &transfer(results, *other)?[0];
            extend(
                estimate,
                (all.eligible > 0).then(|| all.fooled_unshrunk as f64 / all.eligible as f64),
                1.0,
            );
        }
        Ok(())
    }
}

/// Every measure runs from 0 to some `most`.
fn extend(estimate: &mut Option<Estimate>, value: Option<f64>, most: f64) {
    let values = estimate.take().into_iter().flat_map(|old| old.values).chain(value);
    *estimate = Estimate::of(values.collect(), [0.0, most]);
}
