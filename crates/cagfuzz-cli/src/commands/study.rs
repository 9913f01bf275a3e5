use std::path::PathBuf;

use cagfuzz::study::{self, StudyResults};
use cagfuzz::{Event, Result, Shard};
use clap::Args;
use serde_json::json;

use super::correlate::{Pair, pairs_json};
use crate::Common;
use crate::args::ForceArg;
use crate::ui::{Report, Ui, table};

#[derive(Args)]
pub(crate) struct Study {
    /// The models, their data, and the attacks to retrain on
    #[arg(value_name = "CONFIG.toml")]
    file: PathBuf,
    /// A new or empty folder, or this study's own, to go on with
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Take every Nth model with its retrainings, from the Ith; `cagfuzz merge` joins the shards
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    force: ForceArg,
}

impl Study {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let study = study::Study::open(&self.file)?
            .random_seed(common.seed)
            .device(common.device)
            .force(self.force.force)
            .shard(self.shard.unwrap_or(Shard::WHOLE));
        let mut current = None;
        let results = study.run(&self.out, &mut |event| match (event, &current) {
            (Event::Studying { name, done, total, .. }, _) => {
                ui.progress("Models", done, total, name);
                current = Some((name.to_owned(), done, total));
            }
            (Event::Training { step, steps, .. }, Some((name, done, total))) => {
                ui.progress(
                    "Models",
                    *done,
                    *total,
                    format_args!("{name}: step {step} of {steps}"),
                );
            }
            (Event::Reading { .. }, Some((name, done, total))) => {
                ui.progress("Models", *done, *total, name);
            }
            (event, _) => ui.reading("Checking the study", event),
        })?;
        Ok(report(&results, ui))
    }
}

pub(super) fn report(results: &StudyResults, ui: &mut Ui) -> Report {
    for row in &results.rows {
        for warning in &row.warnings {
            ui.warn(format_args!("{}/{}/{}: {warning}", row.dataset, row.model, row.variant));
        }
    }
    let pairs = Vec::from_iter(results.coverage_and_robustness());
    let mut lines = Vec::new();
    for own in pairs.chunk_by(|a, b| a.dataset == b.dataset) {
        let mut rows = vec![vec![own[0].dataset.clone()]];
        rows[0]
            .extend(own.iter().filter(|pair| pair.x == own[0].x).map(|pair| pair.y.clone() + " "));
        for criterion in own.chunk_by(|a, b| a.x == b.x) {
            let cells = criterion.iter().map(|pair| match pair.correlation.kendall {
                Some(tau) => format!("{:.2}{}", tau.value, if pair.is_clear() { '*' } else { ' ' }),
                None => "undefined ".into(),
            });
            rows.push(std::iter::once(criterion[0].x.clone()).chain(cells).collect());
        }
        lines.extend(table(&rows));
    }
    lines.extend((!pairs.is_empty()).then(|| {
        "Kendall's tau-b. *: its 95% interval leaves out 0, and p is below 0.05 after Holm's correction.".into()
    }));
    lines.push(format!("{} model(s): {}", results.rows.len(), results.table.display()));
    lines.push(match &results.page {
        Some(page) => format!("Page: {}", page.display()),
        None => "This is one shard; `cagfuzz merge` joins them all.".into(),
    });
    let all = results.pairs.iter().map(|own| Pair {
        group: Some(&own.dataset),
        columns: [&own.x, &own.y],
        found: own.correlation,
    });
    let json = json!({
        "rows": results.rows,
        "pairs": pairs_json(&Vec::from_iter(all)),
        "table": results.table.display().to_string(),
        "page": results.page.as_ref().map(|page| page.display().to_string()),
    });
    Report { lines, json, passed: true }
}
