//! The files that are made from a run's results.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Error, ImageBatch, Result, Sample, entries, is_partial, remove_file, write_bytes,
    write_unsynced,
};
use rayon::prelude::*;
use serde::Serialize;

use super::report::{self, pictures};
use super::{RunFolder, SUMMARY};
use crate::detection::crops::compared;
use crate::page::picture::png;
use crate::sample_table::{as_text, write_table};
use crate::{ContactSheet, Finding, Results, Summary};

const FORMAT: u32 = 1;
const COLUMNS: [&str; 14] = [
    "file",
    "seed_index",
    "label",
    "predicted",
    "generator",
    "similarity",
    "recipe",
    "cause",
    "l2",
    "others",
    "parameters",
    "severity",
    "witness",
    "marked",
];
const SHEET_FINDINGS: usize = 40;
/// Four findings to a row, each as seed, mutant and difference.
const SHEET_COLUMNS: usize = 12;

#[derive(Serialize)]
struct StoredSummary<'a> {
    format: u32,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl RunFolder {
    /// Where the report goes.
    pub fn report_html(&self) -> PathBuf {
        self.path.join("report.html")
    }

    /// Where the table of findings goes.
    pub fn findings_csv(&self) -> PathBuf {
        self.path.join("findings/findings.csv")
    }

    /// Where the contact sheet goes, if there are findings.
    pub fn contact_sheet(&self) -> PathBuf {
        self.path.join("contact-sheet.png")
    }

    /// Writes the findings, their table, the contact sheet, the summary and the report, in place of any before.
    pub fn write_report(&self, results: &Results) -> Result<()> {
        self.write_files(results).map_err(|cause| {
            Error::context("the run's database is intact, but its report is not written", cause)
        })
    }

    fn write_files(&self, results: &Results) -> Result<()> {
        self.write_pictures(results)?;
        let columns =
            [&COLUMNS[..], if results.summary().is_of_detector() { &["box"] } else { &[] }]
                .concat();
        write_table(
            &self.findings_csv(),
            &columns,
            results.findings().iter().enumerate().map(row),
        )?;
        if !results.findings().is_empty() {
            contact_sheet(results)?.save(self.contact_sheet())?;
        }
        let path = self.path.join(SUMMARY);
        let stored = StoredSummary { format: FORMAT, summary: results.summary() };
        let json =
            serde_json::to_string_pretty(&stored).map_err(|cause| Error::file(&path, cause))?;
        write_bytes(&path, json + "\n")?;
        let setup = self.store.fact("setup")?.unwrap_or_default();
        write_bytes(
            &self.report_html(),
            report::html(results, &setup, self.store.fact("campaign")?)?,
        )
    }

    /// These can be made again from the database, so they are not synced to disk one by one.
    fn write_pictures(&self, results: &Results) -> Result<()> {
        let folder = self.path.join("findings");
        let write = |(number, finding): (usize, &Finding)| {
            let (path, png) =
                (folder.join(finding.file_name(number)), png(results.shape(), &finding.mutant)?);
            if !fs::read(&path).is_ok_and(|old| old == png) {
                write_unsynced(&path, &png)?;
            }
            Ok(path)
        };
        let current = results
            .findings()
            .par_iter()
            .enumerate()
            .map(write)
            .collect::<Result<BTreeSet<_>>>()?;
        // A second merge numbers findings afresh, and a kill can leave half a file.
        let is_stale = |path: &PathBuf| {
            is_partial(path)
                || (path.starts_with(&folder)
                    && is_named_as_finding(path)
                    && !current.contains(path))
        };
        let mut stale = entries(&folder)?.into_iter().chain(entries(&self.path)?).filter(is_stale);
        stale.try_for_each(|path| remove_file(&path))
    }
}

fn row((number, finding): (usize, &Finding)) -> (Vec<String>, &Sample) {
    let others = finding.others.iter().copied().map(Finding::class_number);
    let mut cells = vec![
        finding.file_name(number),
        finding.seed.index().to_string(),
        Finding::class_number(finding.seed.label()),
        Finding::class_number(finding.predicted),
        as_text(&finding.generator),
        finding.similarity.to_string(),
        as_text(&finding.recipe.to_string()),
        as_text(finding.cause()),
        (finding.distance() as f32).to_string(),
        Vec::from_iter(others).join(" "),
        serde_json::to_string(&finding.parameters).unwrap_or_default(),
        finding.severity().map(|own| own.to_string()).unwrap_or_default(),
        finding.verdict().into(),
        if finding.marked { "yes" } else { "" }.into(),
    ];
    cells.extend(
        finding.sight.as_ref().map(|own| own.focus[1].0.map(|edge| format!("{edge:.1}")).join(" ")),
    );
    (cells, finding.seed.sample())
}

fn is_named_as_finding(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|letter: char| letter.is_ascii_digit(), "")
        .replace("NaN", "")
        .replace("nothing", "")
        == "-seed--as-.png"
}

/// Findings from all through the run, grouped by generator. Of a detector's, it shows what the gate saw.
fn contact_sheet(results: &Results) -> Result<ContactSheet> {
    let mut findings: Vec<_> = results.findings().iter().collect();
    findings.sort_by_key(|finding| &finding.generator);
    let shown = findings.len().min(SHEET_FINDINGS);
    let [seeds, mutants] =
        compared(results.shape(), (0..shown).map(|n| findings[n * findings.len() / shown].pair()))?;
    let mut tiles = ImageBatch::empty(seeds.shape());
    for (seed, mutant) in seeds.iter().zip(mutants.iter()) {
        for tile in [seed, mutant, &pictures::difference(seed, mutant)] {
            tiles.push(tile)?;
        }
    }
    ContactSheet::new(tiles, SHEET_COLUMNS)
}
