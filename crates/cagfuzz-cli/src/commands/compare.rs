use std::num::NonZeroU8;

use cagfuzz::{Comparison, Error, Estimate, Model, Result};
use clap::Args;
use serde_json::json;

use super::campaign;
use super::method::{Method, as_models};
use super::task::Task;
use crate::Common;
use crate::args::{self, Companion, SearchArgs, TaskArgs};
use crate::ui::{Report, Ui, table};

#[derive(Args)]
pub(crate) struct Compare {
    /// One more set-up, as search flags laid over the others, such as '--guide margin --guide nc'; repeatable
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    setup: Vec<String>,
    /// Runs of each set-up, with random seeds from --seed on
    #[arg(long, value_name = "N", default_value = "3")]
    repeats: NonZeroU8,
    /// Also measure how many findings fool this model; repeatable
    #[arg(long, value_name = "M")]
    transfer_to: Vec<Companion>,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    task: TaskArgs,
}

impl Compare {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let base = self.search.over(&SearchArgs::default())?;
        let mut setups = vec![("as given".to_owned(), base.clone())];
        for flags in &self.setup {
            let own = args::split_words(flags)
                .and_then(args::parse_words::<SearchArgs>)
                .and_then(|own| own.over(&base));
            setups.push((
                flags.clone(),
                own.map_err(|cause| Error::invalid(format!("--setup '{flags}': {cause}")))?,
            ));
        }
        let task = Task::open(&self.task, common, ui)?;
        setups.push(("unguided".into(), base.unguided()));
        setups.push((
            "DeepHunter".into(),
            SearchArgs::deephunter(task.model().layout().is_ok())?.over(&base)?,
        ));
        let mut methods = setups
            .into_iter()
            .map(|(name, args)| Ok((name, Method::open(args, &task, ui)?)))
            .collect::<Result<Vec<_>>>()?;
        let others = task.companions(&self.transfer_to, ui)?;
        for (name, _) in methods.iter().filter(|(_, method)| method.args.preset != base.preset) {
            ui.warn(format_args!("{name} has the comparison's one gate, and not its preset's."));
        }
        methods[0]
            .1
            .departures(&self.search, &self.task.gate)
            .iter()
            .for_each(|warning| ui.warn(warning));
        if self.task.train.is_none()
            && (self.task.gate.calibrates(base.preset)
                || methods.iter().any(|(_, method)| method.needs_training_data()))
        {
            ui.warn("There is no --train, so --data also serves as the training data.");
        }
        let extractor =
            self.task.gate.extractor(base.preset, task.model().input_shape(), common.device, ui)?;
        let gate = task.gate(base.preset, extractor, None, ui)?;

        let mut rows = Vec::new();
        for (name, method) in &mut methods {
            let criteria = method.criteria_for(task.model(), &task, None, ui)?;
            method.prepare_aeg(&task, None, ui)?;
            let mut comparison = Comparison::default();
            for repeat in 0..self.repeats.get() {
                let campaign = method
                    .campaign_on(task.model(), task.data(), &task, gate.clone(), criteria.as_ref())?
                    .random_seed(common.seed.wrapping_add(repeat.into()));
                let which = format!(" ({name}, run {})", repeat + 1);
                let results = campaign
                    .run(&mut |event| campaign::show(event, self.task.queries(), &which, ui))?;
                results
                    .summary()
                    .warnings
                    .iter()
                    .for_each(|warning| ui.warn(format_args!("{name}: {warning}")));
                comparison.add(&results, &as_models(&others))?;
            }
            rows.push((name.clone(), comparison));
        }

        let setups = rows.iter().map(|(name, comparison)| {
            let mut json = json!(comparison);
            json["name"] = json!(name);
            json
        });
        let transfer_to = Vec::from_iter(self.transfer_to.iter().map(Companion::to_string));
        let json = json!({"setups": Vec::from_iter(setups), "repeats": self.repeats, "similarity_threshold": gate.threshold(), "transfer_to": transfer_to});
        let lines = self.describe(&rows, gate.threshold());
        Ok(Report { lines, json, passed: true }.stating(&task.subject.preprocessing))
    }

    fn describe(&self, rows: &[(String, Comparison)], threshold: f32) -> Vec<String> {
        let is_measured_for_all =
            |name: &&String| rows.iter().all(|(_, row)| row.coverage.contains_key(*name));
        let criteria: Vec<_> = rows[0].1.coverage.keys().filter(is_measured_for_all).collect();
        let mut head = Vec::from(
            ["set-up", "seeds broken", "class pairs", "causes", "median L2 as found"]
                .map(String::from),
        );
        head.extend(criteria.iter().map(|&name| name.clone()));
        head.extend((1..=self.transfer_to.len()).map(|number| format!("transfer {number} (%)")));
        let cells = |(name, row): &(String, Comparison)| {
            let mut cells = vec![name.clone()];
            cells.extend(
                [&row.broken_seeds, &row.class_pairs, &row.causes].map(|count| cell(count, 1.0, 0)),
            );
            cells.push(cell(&row.median_l2, 1.0, 2));
            cells.extend(criteria.iter().map(|&name| cell(&row.coverage[name], 1.0, 1)));
            cells.extend(row.transfer.iter().map(|share| cell(share, 100.0, 0)));
            cells
        };
        let mut lines = table(&Vec::from_iter(std::iter::once(head).chain(rows.iter().map(cells))));
        lines.push(format!("\nMeans of {} runs, with Student's 95% intervals; gate at {threshold:.3}. Coverage is not robustness.", self.repeats));
        lines.extend(self.transfer_to.iter().zip(1..).map(|(model, number)| {
            format!("Transfer {number}: findings, before shrinking, that also fool {model}.")
        }));
        lines
    }
}

fn cell(estimate: &Option<Estimate>, scale: f64, decimals: usize) -> String {
    let Some(Estimate { mean, interval, .. }) = estimate else {
        return "-".into();
    };
    let range = interval
        .map(|[low, high]| format!(" ({:.decimals$} to {:.decimals$})", scale * low, scale * high));
    format!("{:.decimals$}{}", scale * mean, range.unwrap_or_default())
}
