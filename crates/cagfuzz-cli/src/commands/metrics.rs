//! The `metrics` command, and the tables of metrics that other commands print too.

use std::path::PathBuf;

use cagfuzz::robustness::{AttackMetrics, DefenceMetrics, Mean};
use cagfuzz::{Checking, Preprocessing, Result, RunFolder};
use clap::Args;
use serde_json::json;

use super::tested::LaterModelArgs;
use crate::Common;
use crate::args::Companion;
use crate::ui::{Report, Ui, table};

#[derive(Args)]
pub(crate) struct Metrics {
    /// The folder of a run
    run: PathBuf,
    /// The run's model, if it has moved
    #[arg(long, value_name = "M")]
    model: Option<Companion>,
    #[command(flatten)]
    flags: LaterModelArgs,
}

impl Metrics {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let run = RunFolder::read(&self.run)?;
        // It must be the very model that the run tested, so there is nothing to check.
        let model = self.flags.open(
            self.model.as_ref(),
            (&self.run, &run),
            Checking::NoLabels,
            common,
            ui,
        )?;
        let (metrics, summary) = (cagfuzz::finding_metrics(&run.1, &model)?, run.1.summary());
        if !summary.finished {
            ui.warn("The run has not finished, so these are its findings so far.");
        }
        let mut lines = vec![format!(
            "The nearest finding of each broken seed, of {} seeds tried:",
            summary.tried_seeds
        )];
        lines.extend(attack_table(&metrics));
        lines.extend(summary.shrunk.then(|| "Shrinking moves findings to the edge of the model's decision, which lowers ACAC, NTE, RGB and RIC.".into()));
        let json = json!({"seeds": summary.seeds, "tried_seeds": summary.tried_seeds, "findings": summary.findings, "metrics": metrics});
        Ok(Report { lines, json, passed: true }.stating(&Preprocessing::of(&model, None)))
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

pub(super) fn defence_table(metrics: &DefenceMetrics) -> Vec<String> {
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
