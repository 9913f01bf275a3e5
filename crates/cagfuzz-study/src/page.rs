//! `study.html`: coverage against robustness, the heat map of all pairs, and scatter plots.

use std::collections::{BTreeSet, HashMap};

use cagfuzz::Result;
use serde_json::{Value, json};

use crate::design::ORIGINAL;
use crate::folder::Plan;
use crate::metrics::{self, COVERAGE, ROBUSTNESS};
use crate::{Pair, StudyResults};
use cagfuzz::page;

pub(crate) fn html(results: &StudyResults, plan: &Plan) -> Result<String> {
    let sections = results.datasets().into_iter().map(|name| section(results, plan, name));
    let warnings = results.rows.iter().flat_map(|row| {
        let name = format!("{}/{}/{}", row.dataset, row.model, row.variant);
        row.warnings.iter().map(move |warning| format!("{name}: {warning}"))
    });
    let originals = results.rows.iter().filter(|row| row.variant == ORIGINAL);
    let preprocessing = originals.filter_map(|row| {
        Some(format!("{}/{}: {}", row.dataset, row.model, row.preprocessing.as_ref()?))
    });
    let context = json!({
        "preprocessing": Vec::from_iter(preprocessing),
        "sections": Vec::from_iter(sections),
        "columns": metrics::columns(),
        "models": results.rows.len(),
        "warnings": Vec::from_iter(warnings),
        "script": include_str!("scatter.js"),
    });
    page(include_str!("page.html"), context)
}

fn section(results: &StudyResults, plan: &Plan, dataset: &str) -> Value {
    let mut pairs = HashMap::new();
    for pair in results.pairs.iter().filter(|pair| pair.dataset == dataset) {
        pairs.extend([((&*pair.x, &*pair.y), pair), ((&*pair.y, &*pair.x), pair)]);
    }
    let grid = |down: &[&str], across: &[&str]| {
        let row = |&x: &&str| {
            let cells = across.iter().map(|&y| cell(pairs.get(&(x, y)).copied()));
            json!({"name": x, "cells": Vec::from_iter(cells)})
        };
        json!({"across": across, "rows": Vec::from_iter(down.iter().map(row))})
    };
    let rows = Vec::from_iter(results.rows.iter().filter(|row| row.dataset == dataset));
    let points = rows.iter().map(|row| json!([row.model, row.variant, row.values]));
    let fits = |name: &str| rows.iter().filter_map(|row| row.counts.get(name)).sum::<usize>();
    let first = plan.entries().find(|entry| entry.dataset == dataset);
    let columns = metrics::columns();
    json!({
        "name": dataset,
        "models": rows.len(),
        "families": BTreeSet::from_iter(rows.iter().map(|row| &row.model)).len(),
        "attack": first.and_then(|entry| entry.measuring.get("attack")),
        "fits": [fits("clever_good_fits"), 3 * fits("clever_l2")],
        "headline": grid(&COVERAGE, &[&ROBUSTNESS[..], &metrics::OUTCOMES].concat()),
        "heat": grid(&columns, &columns),
        "points": Value::from_iter(points).to_string(),
    })
}

fn cell(pair: Option<&Pair>) -> Value {
    let Some(Pair { x, y, correlation, kendall_p_holm, .. }) = pair else {
        return json!({"tau": null, "title": ""});
    };
    let Some(tau) = correlation.kendall else {
        return json!({"tau": null, "title": format!("{x} and {y}: undefined")});
    };
    let interval = tau.interval.map(|[low, high]| format!("{low:.2} to {high:.2}"));
    json!({
        "tau": tau.value,
        "title": format!(
            "{x} and {y}: {:.2} ({}), {} models, corrected p {:.3}",
            tau.value,
            interval.as_deref().unwrap_or("no interval"),
            correlation.rows,
            kendall_p_holm.unwrap_or(1.0)
        ),
        "interval": interval,
        "clear": pair.is_some_and(Pair::is_clear),
    })
}
