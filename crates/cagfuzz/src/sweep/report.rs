//! The files that are made from a sweep: its table, its summary and its page.

use std::path::PathBuf;

use cagfuzz_core::{Error, Result, write_bytes};
use serde_json::{Value, json};

use super::example::{Example, SMALL_SIDE};
use super::record::Row;
use super::slices::LEAST_IMAGES;
use super::{Cell, Harm, Scores, Slice, Summary, SweepFolder, Swept};
use crate::sample_table::{as_text, write_table};
use crate::{Finding, page};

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
}

impl Swept {
    fn page(&self, summary: &Summary) -> Result<String> {
        let (plan, scores) = (&self.plan, &summary.scores);
        let wrong = Vec::from_iter(self.answered().filter(|row| !plan.is_right(row, 0, 0)));
        let slices =
            Vec::from_iter(scores.slices.iter().filter(|slice| slice.images >= LEAST_IMAGES));
        let slice = |slice: &Slice| {
            let share = |harm: &Harm| {
                slice.conditions[&harm.name].iter().sum::<usize>() as f64
                    / (slice.images * plan.severities.len()) as f64
            };
            let shares = scores.ranking.iter().map(|harm| json!({"share": share(harm), "clear": slice.worse_under.contains(&harm.name)}));
            json!({"own": slice, "changed": slice.changed_accuracy(), "shares": Vec::from_iter(shares)})
        };
        let shape = plan.setup.preprocessing.as_ref().map(|own| own.input_shape);
        let context = json!({
            "model": scores.model, "clean": scores.clean, "data": plan.data, "labelled": plan.labelled,
            "severities": Vec::from_iter(plan.severities.iter().map(f32::to_string)),
            "preprocessing": summary.preprocessing.as_ref().map(ToString::to_string),
            "pixelated": shape.is_some_and(|shape| shape.height().max(shape.width()) <= SMALL_SIDE),
            "headlines": summary.headlines(), "rulings": summary.requirements, "warnings": summary.warnings,
            "conditions": Vec::from_iter(scores.ranking.iter().map(|harm| self.condition(summary, harm))),
            "slices": Vec::from_iter(slices.iter().take(LISTED).map(|own| slice(own))),
            "more_slices": scores.slices.len() - slices.len().min(LISTED),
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
        json!({
            "source": row.sample.source, "label": plan.class_name(row.label), "severity": severity.to_string(), "amount": amount,
            "answer": plan.class_name(plan.answer(row, 0, version)), "right": plan.is_right(row, 0, version),
        })
    }

    fn condition(&self, summary: &Summary, harm: &Harm) -> Value {
        let plan = &self.plan;
        let at = plan.conditions.iter().position(|own| own.0 == harm.name).unwrap_or_default();
        let first_failure = |row| {
            Some((plan.versions_of(at).find(|&version| !plan.is_right(row, 0, version))?, row))
        };
        let mut broken = Vec::from_iter(
            self.answered().filter(|row| plan.is_right(row, 0, 0)).filter_map(first_failure),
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
        let points = |scores: &Scores, of: fn(&super::Share) -> f64| {
            let cells = scores
                .cells(&harm.name)
                .map(|Cell { severity, accuracy, .. }| (*severity, accuracy));
            let all = [(0.0, &scores.clean)].into_iter().chain(cells);
            Vec::from_iter(all.map(|(severity, own)| {
                format!("{:.1},{:.1}", 100.0 * f64::from(severity) / top, 100.0 - 100.0 * of(own))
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
