use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cagfuzz_core::{Error, Model, NO_ANSWER, Result};
use cagfuzz_robustness::AttackMetrics;

use crate::{Finding, Results};

/// The attack metrics of a campaign, on the `model` that it tested.
///
/// As an attack gives one example for each image, each seed is represented by the nearest of its
/// findings that the model gets wrong. MR is out of the seeds that were tried.
/// A seed whose only findings are NaNs has no example, and is left out.
pub fn finding_metrics(results: &Results, model: &dyn Model) -> Result<AttackMetrics> {
    let summary = results.summary();
    if model.fingerprint().to_string() != summary.model {
        return Err(Error::invalid(
            "this is not the model that the run tested, or not with the same normalisation; \
             `transfer` measures findings on other models",
        ));
    }
    let mut nearest = BTreeMap::<usize, &Finding>::new();
    let (nans, answered): (Vec<_>, Vec<_>) =
        results.findings().iter().partition(|one| one.predicted == NO_ANSWER);
    for finding in answered.into_iter().filter(|one| one.predicted != one.seed.label()) {
        let kept = nearest.entry(finding.seed.index()).or_insert(finding);
        if finding.distance() < kept.distance() {
            *kept = finding;
        }
    }
    let left_out = BTreeSet::from_iter(nans.iter().map(|one| one.seed.index()));
    let tried =
        summary.tried_seeds - left_out.iter().filter(|seed| !nearest.contains_key(seed)).count();
    let findings: Vec<Finding> = nearest.into_values().cloned().collect();
    let labels: Vec<usize> = findings.iter().map(|finding| finding.seed.label()).collect();
    let seeds = results.batch(&findings, |finding| finding.seed.image())?;
    let mutants = results.batch(&findings, |finding| &finding.mutant)?;
    let time = Duration::try_from_secs_f64(summary.search_seconds).map_err(|_| {
        Error::invalid(format!("a run cannot have taken {} seconds", summary.search_seconds))
    })?;
    AttackMetrics::of_examples(model, &seeds, &mutants, &labels, tried, time)
}
