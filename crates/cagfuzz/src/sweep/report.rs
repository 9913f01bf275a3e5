//! The files that are made from a sweep: its table, its summary and its page.

use std::path::PathBuf;

use cagfuzz_core::{Error, Result, write_bytes};
use serde_json::{Value, json};

use super::example::{Example, SMALL_SIDE};
use super::record::Row;
use super::slices::LEAST_IMAGES;
use super::{Curves, Harm, Part, Scores, Slice, Summary, SweepFolder, Swept};
use crate::detection::Precision;
use crate::sample_table::{as_text, write_table};
use crate::{Finding, Share, page};

pub(super) const WRITTEN: [&str; 3] = ["results.csv", "summary.json", "report.html"];
/// The page lists this many files or slices at most in one place. The table has all.
const LISTED: usize = 40;

impl SweepFolder {
    /// Where the table of every answer goes.
    pub fn results_csv(&self) -> PathBuf {
        self.path.join(WRITTEN[0])
    }

    /// Where the report goes.
    pub fn report_html(&self) -> PathBuf {
        self.path.join(WRITTEN[2])
    }

    /// Writes the table, the summary and the report, in place of any before.
    pub fn write_report(&self, swept: &Swept, summary: &Summary) -> Result<()> {
        let mut json = json!(summary);
        json["format"] = super::record::FORMAT.into();
        self.write_results(swept)
            .and_then(|()| write_bytes(&self.path.join(WRITTEN[1]), format!("{json:#}\n")))
            .and_then(|()| write_bytes(&self.report_html(), swept.page(summary)?))
            .map_err(|cause| {
                Error::context(
                    "the sweep's database is intact, but its report is not written",
                    cause,
                )
            })
    }

    fn write_results(&self, swept: &Swept) -> Result<()> {
        let plan = &swept.plan;
        if plan.least_score.is_some() {
            return self.write_counts(swept);
        }
        let rivals = Vec::from_iter((1..plan.models.len()).map(|model| format!("against_{model}")));
        let mut headings =
            vec!["label", "condition", "severity", "predicted", "label_name", "predicted_name"];
        headings.extend(rivals.iter().map(String::as_str));
        let cells = |row: &Row, version| {
            let ((condition, severity, _), predicted) =
                (plan.version(version), plan.answer(row, 0, version));
            let mut cells = vec![
                Finding::class_number(row.label),
                as_text(condition),
                severity.to_string(),
                Finding::class_number(predicted),
            ];
            cells.extend([row.label, predicted].map(|class| {
                plan.class_names.get(&class).map(|name| as_text(name)).unwrap_or_default()
            }));
            cells.extend(
                (1..plan.models.len())
                    .map(|model| Finding::class_number(plan.answer(row, model, version))),
            );
            cells
        };
        let rows = swept.answered().flat_map(|row| {
            (0..plan.versions()).map(move |version| (cells(row, version), &row.sample))
        });
        write_table(&self.results_csv(), &headings, rows)
    }

    /// The table of a detector.
    fn write_counts(&self, swept: &Swept) -> Result<()> {
        let plan = &swept.plan;
        let of_model = |model| {
            ["found", "false_detections", "score"].map(|name| {
                if model == 0 { name.into() } else { format!("against_{model}_{name}") }
            })
        };
        let own = Vec::from_iter((0..plan.models.len()).flat_map(of_model));
        let headings = Vec::from_iter(
            ["condition", "severity", "objects"].into_iter().chain(own.iter().map(String::as_str)),
        );
        let cells = |row: &Row, version| {
            let ((condition, severity, _), counts) = (plan.version(version), |model| {
                plan.counts(row, model, version).unwrap_or_default()
            });
            let each = (0..plan.models.len()).flat_map(|model| {
                [
                    counts(model).found as f64,
                    counts(model).false_detections as f64,
                    f64::from(plan.credit(row, model, version)) / 1000.0,
                ]
                .map(|own| own.to_string())
            });
            Vec::from_iter(
                [as_text(condition), severity.to_string(), counts(0).objects.to_string()]
                    .into_iter()
                    .chain(each),
            )
        };
        let rows = swept.answered().flat_map(|row| {
            (0..plan.versions()).map(move |version| (cells(row, version), &row.sample))
        });
        write_table(&self.results_csv(), &headings, rows)
    }
}

impl Swept {
    fn page(&self, summary: &Summary) -> Result<String> {
        let (plan, scores) = (&self.plan, &summary.scores);
        let wrong = Vec::from_iter(self.answered().filter(|row| !plan.is_right(row, 0, 0)));
        let slices =
            Vec::from_iter(scores.slices.iter().filter(|slice| slice.images >= LEAST_IMAGES));
        let measures = Vec::from_iter(
            ["clean", "all conditions"]
                .into_iter()
                .chain(scores.ranking.iter().map(|own| &*own.name)),
        );
        let line = |name: String, count: usize, shares: Vec<f64>, worse: &[String]| {
            let cells = shares.iter().zip(&measures).map(|(share, measure)| json!({"share": share, "clear": worse.iter().any(|own| own == measure)}));
            json!({"name": name, "count": count, "clear": !worse.is_empty(), "cells": Vec::from_iter(cells)})
        };
        let maps = |own: &Curves| {
            let each = scores
                .ranking
                .iter()
                .map(|harm| Precision::mean(own.by_condition[&harm.name].iter().copied()).map);
            Vec::from_iter([own.clean.map, own.changed_map].into_iter().chain(each))
        };
        let slice = |own: &&Slice| {
            let name = format!(
                "{}: {}",
                own.column,
                if own.value.is_empty() { "(blank)" } else { &own.value }
            );
            if let Some(curves) = &own.precision {
                return line(name, curves.clean.objects, maps(curves), &own.worse_under);
            }
            let each = scores.ranking.iter().map(|harm| {
                own.conditions[&harm.name].iter().sum::<usize>() as f64
                    / (own.images * plan.severities.len()) as f64
            });
            line(
                name,
                own.images,
                [own.correct as f64 / own.images as f64, own.changed_accuracy()]
                    .into_iter()
                    .chain(each)
                    .collect(),
                &own.worse_under,
            )
        };
        let parts = |column: &str, all: &[Part]| {
            let filled =
                all.iter().filter(|own| own.curves.clean.objects >= LEAST_IMAGES).take(LISTED);
            Vec::from_iter(filled.map(|own| {
                line(
                    format!("{column}: {}", own.name),
                    own.curves.clean.objects,
                    maps(&own.curves),
                    &[],
                )
            }))
        };
        let lines = [
            parts("size", &scores.sizes),
            slices.iter().take(LISTED).map(slice).collect(),
            parts("class", &scores.classes),
        ]
        .concat();
        let shape = plan.setup.preprocessing.as_ref().map(|own| own.input_shape);
        let context = json!({
            "model": scores.model, "clean": scores.clean, "data": plan.data, "labelled": plan.labelled,
            "severities": Vec::from_iter(plan.severities.iter().map(f32::to_string)),
            "preprocessing": summary.preprocessing.as_ref().map(ToString::to_string),
            "pixelated": shape.is_some_and(|shape| shape.height().max(shape.width()) <= SMALL_SIDE),
            "headlines": summary.headlines(), "rulings": summary.requirements, "warnings": summary.warnings,
            "conditions": Vec::from_iter(scores.ranking.iter().map(|harm| self.condition(summary, harm))),
            "slices": lines, "more_slices": scores.slices.len() + scores.sizes.len() + scores.classes.len() - lines.len(),
            "least_score": plan.least_score.map(|own| own.to_string()), "measure": scores.measure(), "baseline": scores.value(),
            "holding": self.answered().filter(|row| plan.holds(row, 0)).count(),
            "rivals": Vec::from_iter(summary.against.iter().map(|rival| json!({
                "model": rival.scores.model, "worse": rival.worse_images.len(),
                "images": rival.worse_images[..rival.worse_images.len().min(LISTED)],
            }))),
            "wrong": wrong.len(), "wrong_files": Vec::from_iter(wrong.iter().take(LISTED).map(|row| self.failure(row, 0))),
            "commands": plan.setup.commands,
        });
        page(include_str!("page.html"), context)
    }

    fn failure(&self, row: &Row, version: usize) -> Value {
        let (plan, (_, severity, amount)) = (&self.plan, self.plan.version(version));
        let counts = plan.counts(row, 0, version);
        let (label, answer) = match counts {
            Some(own) => (format!("{} objects", own.objects), own.to_string()),
            None => (plan.class_name(row.label), plan.class_name(plan.answer(row, 0, version))),
        };
        json!({
            "source": row.sample.source, "label": label, "severity": severity.to_string(), "amount": amount, "answer": answer,
            "mistake": counts.map_or(format!("{label} as {answer}"), |own| own.to_string()), "right": plan.holds(row, version),
        })
    }

    fn condition(&self, summary: &Summary, harm: &Harm) -> Value {
        let plan = &self.plan;
        let at = plan.conditions.iter().position(|own| own.0 == harm.name).unwrap_or_default();
        let first_failure =
            |row| Some((plan.versions_of(at).find(|&version| !plan.holds(row, version))?, row));
        let mut broken = Vec::from_iter(
            self.answered().filter(|row| plan.holds(row, 0)).filter_map(first_failure),
        );
        broken.sort_by_key(|(version, _)| *version);
        let example =
            self.examples.get(&at).and_then(|own| Some((own, self.rows.get(&own.index)?)));
        let strip = example.into_iter().flat_map(|(example, row)| {
            let tiles = Example::shown(plan, at).zip(&example.pictures);
            tiles.map(move |(version, picture)| json!({"picture": picture, "own": self.failure(row, version)}))
        });
        // In a box of 100 by 100, from the clean images to the highest severity.
        let top = f64::from(plan.severities.last().copied().unwrap_or(0.0)).max(1e-6);
        // mAP has no interval, so its band is its line.
        let points = |scores: &Scores, of: fn(&Share) -> f64| {
            let cells =
                scores.cells(&harm.name).map(|own| (own.severity, own.accuracy, own.precision));
            let all = [(0.0, scores.clean, scores.precision)].into_iter().chain(cells);
            Vec::from_iter(all.map(|(severity, share, precision)| {
                format!(
                    "{:.1},{:.1}",
                    100.0 * f64::from(severity) / top,
                    100.0 - 100.0 * precision.map_or(of(&share), |own| own.map)
                )
            }))
        };
        let [high, mut low] = [
            points(&summary.scores, |own| own.interval[1]),
            points(&summary.scores, |own| own.interval[0]),
        ];
        low.reverse();
        let band = [high, low].concat().join(" ");
        let models =
            [&summary.scores].into_iter().chain(summary.against.iter().map(|rival| &rival.scores));
        json!({
            "name": harm.name, "costs_from": harm.costs_from.map(|own| own.to_string()), "cells": Vec::from_iter(summary.scores.cells(&harm.name)),
            "band": band, "lines": Vec::from_iter(models.map(|own| points(own, |own| own.accuracy).join(" "))),
            "strip": Vec::from_iter(strip), "broken": broken.len(),
            "files": Vec::from_iter(broken.iter().take(LISTED).map(|(version, row)| self.failure(row, *version))),
        })
    }
}
