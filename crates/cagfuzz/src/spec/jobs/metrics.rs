//! The metrics of a run, and the tables of metrics that other jobs report too.

use cagfuzz_core::Result;
use cagfuzz_robustness::{AttackMetrics, Mean};
use serde_json::json;

use super::tested::StoredRun;
use crate::Preprocessing;
use crate::spec::checking::Checking;
use crate::spec::companion::Companion;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::{Report, table};

settings! {
    /// Measures a run's findings as an attack's examples are measured.
    pub struct MetricsSpec {
        /// The run.
        run: StoredRun,
        /// The run's model, if it has moved.
        model: Option<Companion>,
    }
}

impl MetricsSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let run = self.run.load()?;
        // It must be the very model that the run tested, so there is nothing to check.
        let model = self.run.open(self.model.as_ref(), &run, Checking::NoLabels, common, host)?;
        let (metrics, summary) = (crate::finding_metrics(&run.1, model.as_ref())?, run.1.summary());
        if !summary.finished {
            host.warn(["The run has not finished, so these are its findings so far."]);
        }
        let mut lines = vec![format!(
            "The nearest finding of each broken seed, of {} seeds tried:",
            summary.tried_seeds
        )];
        lines.extend(attack_table(&metrics));
        lines.extend(summary.shrunk.then(|| "Shrinking moves findings to the edge of the model's decision, which lowers ACAC, NTE, RGB and RIC.".into()));
        let json = json!({"seeds": summary.seeds, "tried_seeds": summary.tried_seeds, "findings": summary.findings, "metrics": metrics});
        Ok(Report::new(lines, json).stating(&Preprocessing::of(model.as_ref(), None)))
    }
}

pub(super) fn attack_table(metrics: &AttackMetrics) -> Vec<String> {
    means_table(&[
        ("MR    share broken", metrics.mr),
        ("ACAC  probability of the wrong class", metrics.acac),
        ("ACTC  probability of the true class", metrics.actc),
        ("ALD0  share of pixels changed", metrics.ald_0),
        ("ALD1  relative change in L1", metrics.ald_1),
        ("ALD2  relative change in L2", metrics.ald_2),
        ("ALDi  relative change in Linf", metrics.ald_inf),
        ("ASS   structural similarity", metrics.ass),
        ("PSD   change over local contrast", metrics.psd),
        ("NTE   lead of the wrong class", metrics.nte),
        ("RGB   share that survives blur", metrics.rgb),
        ("RIC   share that survives JPEG", metrics.ric),
        ("CC    seconds for each example", metrics.cc),
    ])
}

#[cfg(feature = "torch")]
pub(super) fn defence_table(metrics: &cagfuzz_robustness::DefenceMetrics) -> Vec<String> {
    means_table(&[
        ("CRR   wrong before, right now", metrics.crr),
        ("CSR   right before, wrong now", metrics.csr),
        ("CAV   change in accuracy", metrics.cav),
        ("CCV   change in the true class's probability", metrics.ccv),
        ("COS   Jensen-Shannon divergence", metrics.cos),
    ])
}

fn means_table(means: &[(&str, Mean)]) -> Vec<String> {
    let mut rows = vec![["metric", "value", "images"].map(String::from).into()];
    for (name, mean) in means {
        let value = mean.value.map_or("undefined".into(), |value| format!("{value:.4}"));
        rows.push(vec![name.to_string(), value, mean.count.to_string()]);
    }
    table(&rows)
}
