//! `study`, which has a crate and a file format of its own, and so is no job of a spec.

use cagfuzz::spec::{MergeSpec, Pair, Report, pairs_json, table};
use cagfuzz::{Error, Event, Result, Setting, Shard, as_keys};
use cagfuzz_study::{Study, StudyResults};
use clap::ArgMatches;
use serde_json::json;

use crate::given::Given;
use crate::shell::as_flags;
use crate::ui::Ui;

/// A study's settings lie in its file, but for a few flags.
pub(crate) fn wording(settings: &[Setting]) -> String {
    let is_flag = |own: &Setting| ["force", "out", "shard", "device", "seed"].contains(&own.name);
    if settings.iter().all(is_flag) { as_flags(settings) } else { as_keys(settings) }
}

pub(crate) fn run(mut given: Given, matches: &ArgMatches, ui: &mut Ui) -> Result<Report> {
    let path = |name| matches.get_raw(name).and_then(Iterator::last).unwrap_or_default();
    let study = Study::open(path("file"))?
        .random_seed(given.take("seed")?.unwrap_or(0))
        .device(given.take("device")?.map_or_else(|| "auto".parse(), Ok)?)
        .force(given.take("force")?.unwrap_or(false))
        .shard(given.take("shard")?.unwrap_or(Shard::WHOLE));
    ui.show(Event::Stage("Study"));
    let results = study.run(path("out"), &mut |event| ui.show(event))?;
    Ok(report(&results, ui))
}

pub(crate) fn merge(spec: &MergeSpec, ui: &mut Ui) -> Result<Report> {
    if spec.fail_above.is_some() {
        return Err(Error::invalid(
            "--fail-above is for campaigns, and these are a study's shards",
        ));
    }
    Ok(report(&Study::merge(&spec.shards, &spec.out)?, ui))
}

fn report(results: &StudyResults, ui: &mut Ui) -> Report {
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
    Report::new(lines, json)
}
