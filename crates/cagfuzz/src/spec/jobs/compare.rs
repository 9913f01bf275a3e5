use std::num::NonZeroU8;
use std::path::Path;

use cagfuzz_core::{Error, Result};
use serde_json::{Value, json};

use crate::spec::companion::Companion;
use crate::spec::fields::{Parse, read_all, settings, write_all};
use crate::spec::host::{Common, Host};
use crate::spec::method::{Method, as_models};
use crate::spec::report::{Report, table};
use crate::spec::search::SearchSpec;
use crate::spec::task::{Task, TaskSpec};
use crate::{Comparison, Estimate, Event};

settings! {
    /// Searches side by side, at one budget and one gate.
    pub struct CompareSpec {
        /// What is searched.
        task: TaskSpec,
        /// The first way to search it.
        search: SearchSpec,
        /// More ways, each laid over the first.
        setup: Vec<Variant>,
        /// The runs of each.
        repeats: NonZeroU8 = const { NonZeroU8::new(3).unwrap() },
        /// Models to try the findings on.
        transfer_to: Vec<Companion>,
    }
}

/// A way to search. A spec gives it as a table of search settings, with any `name`.
#[derive(Debug, Clone)]
pub struct Variant(pub String, pub SearchSpec);

impl Parse for Variant {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        let mut table = value
            .as_object()
            .ok_or_else(|| Error::invalid("a table of search settings is due here"))?
            .clone();
        let name = table.remove("name").and_then(|name| Some(name.as_str()?.to_owned()));
        let mut own = Self(name.unwrap_or(value.to_string()), SearchSpec::default());
        read_all(&mut own.1, table, folder).map(|()| own)
    }

    fn value(&self) -> Value {
        write_all(&self.1).into_iter().chain([("name".into(), json!(self.0))]).collect()
    }
}

impl CompareSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let base = self.search.over(&SearchSpec::default())?;
        let mut setups = vec![("as given".to_owned(), base.clone())];
        for Variant(name, own) in &self.setup {
            setups.push((
                name.clone(),
                own.over(&base).map_err(|cause| Error::context(name, cause))?,
            ));
        }
        let task = Task::open(&self.task, common, host)?;
        setups.push(("unguided".into(), base.unguided()));
        setups.push((
            "DeepHunter".into(),
            SearchSpec::deephunter(task.model().layout().is_ok())?.over(&base)?,
        ));
        let mut methods = setups
            .into_iter()
            .map(|(name, own)| Ok((name, Method::open(own, &task, host)?)))
            .collect::<Result<Vec<_>>>()?;
        let others = task.companions(&self.transfer_to, host)?;
        for (name, _) in methods.iter().filter(|(_, method)| method.spec.preset != base.preset) {
            host.warn([format!("{name} has the comparison's one gate, and not its preset's.")]);
        }
        host.warn(methods[0].1.departures(&self.search, &self.task.gate, host));
        let learns = self.task.gate.calibrates(base.preset)
            || methods.iter().any(|(_, own)| own.needs_training_data());
        host.warn(task.untrained(learns, host));
        let extractor = task.extractor(base.preset, host)?;
        let gate = task.gate(base.preset, extractor, None, host)?;

        let (mut rows, total) = (Vec::new(), methods.len());
        for (name, method) in &mut methods {
            let criteria = method.criteria_for(task.model(), &task, None, host)?;
            method.prepare_aeg(&task, None, host)?;
            let mut comparison = Comparison::default();
            for repeat in 0..self.repeats.get() {
                let campaign = method
                    .campaign_on(task.model(), task.data(), &task, gate.clone(), criteria.as_ref())?
                    .random_seed(common.seed.wrapping_add(repeat.into()));
                let run = &format!("{name}, run {}", repeat + 1);
                (host.on_event)(Event::Item { name: run, done: rows.len(), total });
                let results = campaign.run(host.on_event)?;
                host.warn(
                    results.summary().warnings.iter().map(|warning| format!("{name}: {warning}")),
                );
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
        Ok(Report::new(lines, json).stating(&task.subject.preprocessing()))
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
