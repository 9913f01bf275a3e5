//! Finds a manifest's delimiter, header and columns from its first rows.

use std::path::Path;

use super::{locate, names_image};
use crate::forms::headings::{is_bookkeeping, is_path_heading, label_rank};
use crate::pixels::has_image_extension;
use crate::table::{Row, rows};
use crate::text::{listed, simplified};

const DELIMITERS: [u8; 5] = *b",\t;| ";
const SAMPLE_ROWS: usize = 100;
/// Keeps a table of pixel values from costing a look at the disk for each.
const SAMPLE_COLUMNS: usize = 256;

pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) header: Option<Row>,
    pub(super) first_line: u64,
    pub(super) width: usize,
    pub(super) path_column: usize,
    pub(super) label_column: Option<usize>,
}

/// How much a column looks like paths. Fields are in order of weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    files_found: usize,
    has_heading: bool,
    image_names: usize,
}

impl Layout {
    pub(super) fn find(text: &str, folder: &Path) -> Result<Self, String> {
        let readings = DELIMITERS.map(|delimiter| {
            let sample: Vec<_> = rows(text, delimiter).take(SAMPLE_ROWS).collect();
            let columns = sample.iter().map(Row::width).max().unwrap_or(0).min(SAMPLE_COLUMNS);
            let evidence: Vec<_> = (0..columns).map(|at| evidence(&sample, at, folder)).collect();
            (evidence.iter().copied().max().unwrap_or_default(), evidence, delimiter, sample)
        });
        // Reversed, so that the first delimiter wins a tie.
        let reading = readings.into_iter().rev().max_by_key(|(best, ..)| *best);
        let (best, evidence, delimiter, sample) =
            reading.filter(|(best, ..)| *best > Evidence::default()).ok_or(
                "is text, but lists no images; a manifest has a column `path` of image files \
                 and a column `label`",
            )?;
        let path_column = evidence.iter().position(|&column| column == best).unwrap_or(0);
        if evidence.iter().filter(|&&column| column == best).count() > 1 {
            return Err("has several columns of paths; head only the wanted one `path`".into());
        }

        let is_image = |row: &Row| names_image(folder, row.cell(path_column));
        let (above, body) = sample.split_at(sample.iter().take_while(|row| !is_image(row)).count());
        let header = header_among(above, body, path_column).cloned();
        let first_line = match &header {
            Some(header) => header.line + 1,
            None => body.first().map_or(u64::MAX, |row| row.line),
        };
        let width = match &header {
            Some(header) => header.cells.len(),
            None => body.iter().filter(|row| is_image(row)).map(Row::width).max().unwrap_or(0),
        };
        let label_column = label_column(header.as_ref(), body, path_column, width)?;
        Ok(Self { delimiter, header, first_line, width, path_column, label_column })
    }

    /// Whether a campaign wrote this file, whose labels are then the model's class numbers.
    pub(super) fn lists_findings(&self) -> bool {
        let has = |name| self.header.iter().flat_map(|row| &row.cells).any(|cell| cell == name);
        has("seed_index") && has("predicted")
    }
}

fn evidence(sample: &[Row], column: usize, folder: &Path) -> Evidence {
    let cells = || sample.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
    Evidence {
        files_found: cells().filter(|cell| locate(folder, cell).is_file()).count(),
        has_heading: cells().take_while(|cell| !has_image_extension(cell)).any(is_path_heading),
        image_names: cells().filter(|cell| has_image_extension(cell)).count(),
    }
}

/// Tells the header from titles: it has a known heading, or else it spans the table.
fn header_among<'a>(above: &'a [Row], body: &[Row], path_column: usize) -> Option<&'a Row> {
    let width = body.first().map_or(0, Row::width);
    let spanning = || above.iter().filter(|row| row.width() >= width);
    let heads_paths = |row: &&Row| is_path_heading(row.cell(path_column));
    let heads_labels = |row: &&Row| row.cells.iter().any(|cell| label_rank(cell).is_some());
    (spanning().rfind(heads_paths))
        .or_else(|| spanning().rfind(heads_labels))
        .or_else(|| above.iter().rfind(heads_paths))
        .or_else(|| spanning().next_back())
}

/// The column with the best label heading, or else the only one that could hold labels.
fn label_column(
    header: Option<&Row>,
    body: &[Row],
    path_column: usize,
    width: usize,
) -> Result<Option<usize>, String> {
    let heading = |column| header.map_or("", |header| header.cell(column));
    let others = || (0..width).filter(|&column| column != path_column);
    let candidates: Vec<_> = match others().filter_map(|at| label_rank(heading(at))).min() {
        Some(best) => others().filter(|&at| label_rank(heading(at)) == Some(best)).collect(),
        None => {
            let is_filled = |at| body.iter().any(|row| !row.cell(at).is_empty());
            // pandas writes its index first, under an empty heading.
            let is_index = |at| header.is_some() && at == 0 && simplified(heading(at)).is_empty();
            others()
                .filter(|&at| is_filled(at) && !is_index(at) && !is_bookkeeping(heading(at)))
                .collect()
        }
    };
    match (&candidates[..], header) {
        ([] | [_], _) => Ok(candidates.first().copied()),
        (_, Some(header)) => Err(format!(
            "line {}: the labels could be under any of {}; head only the right column `label`",
            header.line,
            listed(candidates.iter().map(|&column| heading(column)))
        )),
        (_, None) => Err(format!(
            "has {width} columns and no header; add a first line that heads them, \
             with `path` and `label` among the headings"
        )),
    }
}
