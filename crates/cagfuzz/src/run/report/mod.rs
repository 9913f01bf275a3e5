//! `report.html`: one file, with no script or picture from anywhere else.

mod chart;
pub(super) mod pictures;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{NO_ANSWER, Result};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::setup::Setup;
use super::terms::Terms;
use crate::results::Moment;
use crate::statistics::wilson_interval;
use crate::{Finding, Gate, Results, Shard};
use chart::Chart;

/// With more classes among the failures, the matrix shows those that fail most.
const MATRIX_CLASSES: usize = 20;
/// The fewest tried seeds of a slice that gets a row. One or two say nothing of it.
const LEAST_SEEDS: usize = 3;
/// How many stricter thresholds are tried, evenly up to 1.
const STRICTER_STEPS: usize = 5;

pub(super) fn html(results: &Results, setup: &Setup, campaign: Option<Terms>) -> Result<String> {
    let mut settings = campaign.unwrap_or_default().0;
    settings.extend(setup.settings.0.clone());
    let thumbnail_side = pictures::thumbnail_side(results.shape(), results.findings().len());
    let card = |(number, finding)| card(results, number, finding, thumbnail_side);
    let cards = results.findings().par_iter().enumerate().map(card).collect::<Result<Vec<_>>>()?;
    let (detects, shape) = (results.summary().is_of_detector(), results.shape());
    let [width, height] = if detects {
        pictures::BOXED_SHEET
    } else {
        [3.0 * shape.width() as f32, shape.height() as f32]
    };
    let context = json!({
        "summary": results.summary(),
        "preprocessing": results.summary().preprocessing.as_ref().map(ToString::to_string),
        "capped": Gate::is_capped(&results.record.calibration, results.summary().similarity_threshold),
        "shard": Some(results.record.shard).filter(|&shard| shard != Shard::WHOLE),
        "headlines": results.summary().headlines(),
        "causes": causes(results),
        "slices": slices(results),
        "matrix": matrix(results),
        "columns": results.columns(),
        "survival": survival(results),
        "charts": progress(results),
        "coverage": coverage(results),
        "gate": gate(results),
        "command": setup.commands.join("\n"),
        "settings": settings,
        "version": env!("CARGO_PKG_VERSION"),
        "thumbnails": thumbnail_side.is_some(),
        "difference_gain": pictures::DIFFERENCE_GAIN,
        "detects": detects,
        "smooth": pictures::is_photograph(results.shape()),
        "aspect": width / height,
        // Inside a script element, only `<` can end the text early.
        "cards": Value::from(cards).to_string().replace('<', "\\u003c"),
        "script": include_str!("findings.js"),
    });
    crate::page(include_str!("page.html"), context)
}

fn card(
    results: &Results,
    number: usize,
    finding: &Finding,
    thumbnail_side: Option<usize>,
) -> Result<Value> {
    let rounded = |value: f32| (f64::from(value) * 1000.0).round() / 1000.0;
    Ok(json!({
        "file": finding.file_name(number),
        "seed": finding.seed.index(),
        "source": finding.seed.sample().source,
        "columns": finding.seed.sample().columns,
        "label": results.class_name(finding.seed.label()),
        "predicted": results.class_name(finding.predicted),
        "others": Vec::from_iter(finding.others.iter().map(|&class| results.class_name(class))),
        "before": finding.seed.confidence().map(rounded),
        "after": (finding.predicted != NO_ANSWER).then(|| rounded(finding.confidence)),
        "similarity": rounded(finding.similarity),
        "adversarial": finding.is_adversarial(),
        "witness": Some(finding.verdict()).filter(|own| !own.is_empty()).unwrap_or("no verdict"),
        "marked": finding.marked,
        "severity": finding.severity().map(rounded),
        "l2": rounded(finding.distance() as f32),
        "generator": finding.generator,
        "cause": finding.cause(),
        "recipe": finding.recipe.to_string(),
        "picture": match finding.seed.sight().zip(finding.sight.as_ref()) {
            Some(sights) => pictures::with_boxes(results, finding, sights.into())?,
            None => pictures::strip(results.shape(), finding, thumbnail_side)?,
        },
    }))
}

fn everyday(results: &Results) -> impl Iterator<Item = &Finding> {
    results.findings().iter().filter(|own| !own.is_adversarial() && !own.marked)
}

/// Each kind of change, with the findings that need it and how many are confirmed, those with the most confirmed first.
fn causes(results: &Results) -> Vec<Value> {
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for (change, finding) in
        everyday(results).flat_map(|own| own.cause().split(" + ").map(move |change| (change, own)))
    {
        let [confirmed, findings] = counts.entry(change).or_default();
        (*confirmed, *findings) = (*confirmed + usize::from(finding.is_confirmed()), *findings + 1);
    }
    let mut rows = Vec::from_iter(counts);
    rows.sort_by_key(|&(_, counts)| Reverse(counts));
    rows.into_iter().map(|(cause, [confirmed, findings])| json!({"cause": cause, "findings": findings, "confirmed": confirmed})).collect()
}

/// The tried seeds of each class and of each value of a column, and how many everyday changes broke. The weakest come first.
fn slices(results: &Results) -> Vec<Value> {
    let broken = BTreeSet::from_iter(everyday(results).map(|finding| finding.seed.index()));
    let mut counts = BTreeMap::<String, (usize, usize)>::new();
    for seed in results.tried_seeds().filter(|_| results.summary().everyday.is_some()) {
        let columns =
            seed.sample().columns.iter().map(|(column, value)| format!("{column}: {value}"));
        for name in columns.chain([results.class_name(seed.label())]) {
            let (own_broken, seeds) = counts.entry(name).or_default();
            (*own_broken, *seeds) =
                (*own_broken + usize::from(broken.contains(&seed.index())), *seeds + 1);
        }
    }
    let rows = counts.into_iter().filter(|(_, (_, seeds))| *seeds >= LEAST_SEEDS);
    let mut rows = Vec::from_iter(
        rows.map(|(name, (broken, seeds))| (wilson_interval(broken, seeds), name, broken, seeds)),
    );
    rows.sort_by(|a, b| b.0[0].total_cmp(&a.0[0]));
    rows.into_iter().map(|(interval, name, broken, seeds)| json!({"name": name, "broken": broken, "seeds": seeds, "interval": interval})).collect()
}

fn matrix(results: &Results) -> Value {
    let confusions = &results.summary().confusions;
    let mut shown = BTreeSet::new();
    for pair in confusions {
        if shown.union(&BTreeSet::from([pair.label, pair.predicted])).count() <= MATRIX_CLASSES {
            shown.extend([pair.label, pair.predicted]);
        }
    }
    let counts: BTreeMap<_, _> =
        confusions.iter().map(|pair| ((pair.label, pair.predicted), pair.findings)).collect();
    let row = |&label: &usize| {
        Vec::from_iter(
            shown.iter().map(|&predicted| counts.get(&(label, predicted)).copied().unwrap_or(0)),
        )
    };
    let rows: Vec<_> = shown.iter().map(row).collect();
    json!({
        "names": Vec::from_iter(shown.iter().map(|&class| results.class_name(class))),
        "most": confusions.first().map_or(1, |pair| pair.findings),
        "left_out": counts.values().sum::<usize>() - rows.iter().flatten().sum::<usize>(),
        "rows": rows,
    })
}

fn survival(results: &Results) -> Option<Chart> {
    let points =
        results.summary().survival.iter().map(|own| [own.severity.into(), 100.0 * own.share]);
    let line = Vec::from_iter([[0.0, 100.0]].into_iter().chain(points));
    (line.len() > 1).then(|| {
        Chart::new(
            "Seeds that survive the conditions (%)",
            "severity",
            Some(100.0),
            vec![("survive", line)],
        )
    })
}

/// Findings, and then each coverage, against queries.
fn progress(results: &Results) -> Vec<Chart> {
    let line = |value: &dyn Fn(&Moment) -> Option<f64>| {
        Vec::from_iter(
            results
                .record
                .timeline
                .iter()
                .filter_map(|moment| Some([moment.queries as f64, value(moment)?])),
        )
    };
    let found = vec![
        ("seeds broken", line(&|moment| Some(moment.broken_seeds as f64))),
        ("findings", line(&|moment| Some(moment.findings as f64))),
    ];
    let mut charts = vec![Chart::new("Findings", "queries", None, found)];
    for (place, guide) in results.summary().guides.iter().enumerate() {
        let (Some(start), Some(end)) = (guide.from_seeds, guide.at_end) else {
            continue;
        };
        let mut covered = ("covered", line(&|moment| *moment.coverage.get(place)?));
        if covered.1.is_empty() {
            covered = (
                "covered, at the start and the end only",
                vec![[0.0, start.value()], [results.summary().queries as f64, end.value()]],
            );
        }
        charts.push(Chart::new(
            &guide.name,
            "queries",
            end.total().map(|total| total as f64),
            vec![covered],
        ));
    }
    charts
}

fn coverage(results: &Results) -> Vec<Value> {
    let guides = results.summary().guides.iter().filter_map(|guide| {
        let layers = guide.layers.iter().map(|(name, own)| json!({"name": name, "text": own.to_string(), "share": own.ratio()}));
        let [start, end] = [guide.from_seeds?, guide.at_end?].map(|coverage| coverage.to_string());
        Some(json!({"name": guide.name, "steers": guide.steers, "start": start, "end": end, "layers": Vec::from_iter(layers)}))
    });
    guides.collect()
}

/// The calibration, and what stricter thresholds would leave.
fn gate(results: &Results) -> Value {
    let threshold = f64::from(results.summary().similarity_threshold);
    let left_at = |least: f64| {
        results.findings().iter().filter(move |finding| f64::from(finding.similarity) >= least)
    };
    let stricter = (0..STRICTER_STEPS).map(|step| {
        let least = threshold + (1.0 - threshold) * step as f64 / STRICTER_STEPS as f64;
        let seeds = BTreeSet::from_iter(left_at(least).map(|finding| finding.seed.index())).len();
        json!({"threshold": least, "findings": left_at(least).count(), "seeds": seeds})
    });

    let calibration = &results.record.calibration;
    let unlike: Vec<_> = calibration
        .iter()
        .zip(0..)
        .map(|(&similarity, percent)| [f64::from(similarity), f64::from(100 - percent)])
        .collect();
    let lowest = unlike.first().map_or(threshold, |point| point[0].min(threshold));
    let share_left =
        |least| 100.0 * left_at(least).count() as f64 / results.findings().len().max(1) as f64;
    let found = (0..=100)
        .map(|step| lowest + (1.0 - lowest) * f64::from(step) / 100.0)
        .map(|least| [least, share_left(least)]);
    let mut lines =
        vec![("findings", found.collect()), ("pairs of images of different classes", unlike)];
    lines.retain(|(_, points)| !points.is_empty());
    json!({
        "calibrated": !calibration.is_empty(),
        "stricter": Vec::from_iter(stricter),
        "chart": Chart::new("Share that passes (%)", "threshold", Some(100.0), lines),
    })
}
