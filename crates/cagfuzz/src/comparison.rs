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
        extend(&mut self.queries, Some(summary.queries as f64));
        extend(&mut self.broken_seeds, Some(summary.broken_seeds as f64));
        extend(&mut self.class_pairs, Some(summary.confusions.len() as f64));
        extend(&mut self.causes, Some(summary.causes.len() as f64));
        extend(
            &mut self.median_l2,
            median(
                findings.iter().map(|finding| finding.distance_to(finding.as_found())).collect(),
            ),
        );
        let mut seen = BTreeSet::new();
        for guide in
            summary.guides.iter().filter(|guide| guide.at_end.is_some() && seen.insert(&guide.name))
        {
            extend(
                self.coverage.entry(guide.name.clone()).or_default(),
                guide.at_end.map(|coverage| coverage.value()),
            );
        }
        self.transfer.resize(others.len(), None);
        for (estimate, other) in self.transfer.iter_mut().zip(others) {
            let all = &transfer(results, *other)?[0];
            extend(
                estimate,
                (all.eligible > 0).then(|| all.fooled_unshrunk as f64 / all.eligible as f64),
            );
        }
        Ok(())
    }
}

fn extend(estimate: &mut Option<Estimate>, value: Option<f64>) {
    *estimate =
        Estimate::of(estimate.take().into_iter().flat_map(|old| old.values).chain(value).collect());
}
