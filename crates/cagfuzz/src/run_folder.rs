use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, ImageBatch, Result, write_atomically};
use serde::Serialize;

use crate::{ContactSheet, Finding, Results, Summary};

const FORMAT: u32 = 1;
const SHEET_FINDINGS: usize = 40;
/// Four findings to a row, each as seed, mutant and difference.
const SHEET_COLUMNS: usize = 12;
const DIFFERENCE_GAIN: u8 = 4;

/// The folder that a campaign's results are written to.
///
/// | file | holds |
/// |---|---|
/// | `findings/*.png` | each finding, exactly as the model saw it |
/// | `findings/findings.csv` | a row for each; it can itself be read as a data set |
/// | `contact-sheet.png` | up to 40 findings, each as seed, mutant and difference |
/// | `summary.json` | the [`Summary`], written last |
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
}

#[derive(Serialize)]
struct StoredSummary<'a> {
    format: u32,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl RunFolder {
    /// Makes the folder, or takes an empty one. Do this before the campaign, to learn early of a bad path.
    pub fn create(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let unusable = |cause| Error::file(&path, format!("cannot be the run's folder: {cause}"));
        fs::create_dir_all(&path).map_err(unusable)?;
        if fs::read_dir(&path).map_err(unusable)?.next().is_some() {
            return Err(Error::file(
                &path,
                "already holds files, which are left as they are; give `--out` a new or empty folder",
            ));
        }
        tempfile::tempfile_in(&path).map_err(unusable)?;
        Ok(Self { path })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the table of findings goes.
    pub fn findings_csv(&self) -> PathBuf {
        self.path.join("findings/findings.csv")
    }

    /// Where the contact sheet goes, if there are findings.
    pub fn contact_sheet(&self) -> PathBuf {
        self.path.join("contact-sheet.png")
    }

    /// Writes `results`. A folder takes one campaign's: a second is refused.
    pub fn write(&self, results: &Results) -> Result<()> {
        let findings = self.path.join("findings");
        // Making this folder is the claim, so two runs that share a path cannot mix their files.
        fs::create_dir(&findings)
            .map_err(|cause| Error::file(&findings, format!("cannot be made: {cause}")))?;
        for (number, finding) in results.findings().iter().enumerate() {
            cagfuzz_data::write_png(
                findings.join(file_name(number, finding)),
                results.shape(),
                &finding.mutant,
            )?;
        }
        let table = self.findings_csv();
        write_atomically(&table, |file| {
            write_table(file, results.findings()).map_err(|cause| Error::file(&table, cause))
        })?;
        if !results.findings().is_empty() {
            contact_sheet(results)?.save(self.contact_sheet())?;
        }
        let path = self.path.join("summary.json");
        let stored = StoredSummary { format: FORMAT, summary: results.summary() };
        let json =
            serde_json::to_string_pretty(&stored).map_err(|cause| Error::file(&path, cause))?;
        write_atomically(&path, |file| {
            writeln!(file, "{json}").map_err(|cause| Error::file(&path, cause))
        })
    }
}

fn file_name(number: usize, finding: &Finding) -> String {
    format!(
        "{number:05}-seed{}-{}-as-{}.png",
        finding.seed.index(),
        finding.seed.label(),
        finding.predicted
    )
}

fn write_table(file: impl Write, findings: &[Finding]) -> csv::Result<()> {
    let mut table = csv::Writer::from_writer(file);
    table.write_record([
        "file",
        "seed_index",
        "label",
        "predicted",
        "generator",
        "similarity",
        "recipe",
    ])?;
    for (number, finding) in findings.iter().enumerate() {
        let (seed, recipe) = (&finding.seed, as_text(&finding.recipe.to_string()));
        let generator = as_text(&finding.generator);
        table.serialize((
            file_name(number, finding),
            seed.index(),
            seed.label(),
            finding.predicted,
            generator,
            finding.similarity,
            recipe,
        ))?;
    }
    Ok(table.flush()?)
}

/// Keeps a spreadsheet from running a cell as a formula.
fn as_text(cell: &str) -> String {
    let quote = if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{cell}")
}

/// Findings from all through the run, grouped by generator.
fn contact_sheet(results: &Results) -> Result<ContactSheet> {
    let mut findings: Vec<_> = results.findings().iter().collect();
    findings.sort_by_key(|finding| &finding.generator);
    let shown = findings.len().min(SHEET_FINDINGS);
    let mut tiles = ImageBatch::empty(results.shape());
    for Finding { seed, mutant, .. } in (0..shown).map(|n| findings[n * findings.len() / shown]) {
        let difference = seed
            .image()
            .iter()
            .zip(mutant)
            .map(|(a, b)| a.abs_diff(*b).saturating_mul(DIFFERENCE_GAIN));
        for tile in [seed.image(), mutant, &difference.collect::<Vec<_>>()] {
            tiles.push(tile)?;
        }
    }
    ContactSheet::new(tiles, SHEET_COLUMNS)
}
