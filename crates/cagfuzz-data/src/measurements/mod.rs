//! A table of measurements, with a header and one row for each thing measured.

mod number;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result};

use crate::table::{Row, rows};
use crate::text::{listed, quoted, read_text, simplified};

const MOST_BYTES: u64 = 16 << 20;
const MOST_COLUMNS: usize = 1000;
/// What spreadsheets call a row that sums up the others.
const SUMMARIES: [&str; 9] =
    ["total", "totals", "grandtotal", "subtotal", "sum", "mean", "average", "median", "std"];

/// A CSV or TSV file of at most 16 MiB, as a program or a spreadsheet saves it.
#[derive(Clone)]
pub struct Table {
    path: PathBuf,
    headings: Vec<String>,
    rows: Vec<Row>,
    /// The decimal mark that its cells agree on.
    convention: Option<usize>,
    warnings: Vec<String>,
}

impl Table {
    /// Reads the table, passing over titles, notes, repeated headers and rows of totals.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |cause: String| Error::file(path, cause);
        let bytes = path.metadata().map_or(0, |file| file.len());
        crate::limits::check_bytes("the table", bytes, MOST_BYTES).map_err(refuse)?;
        let text = read_text(path)?;
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(text.as_bytes());
        let mut all =
            Vec::from_iter(sniffed.iter().flat_map(|own| rows(&text, own.dialect.delimiter)));
        let start = header_position(&all).ok_or_else(|| {
            refuse(
                "is not a table; give a header, and columns between commas, semicolons or tabs"
                    .into(),
            )
        })?;
        let body = all.split_off(start + 1);
        let header = &all[start];
        let headings = header.cells[..header.width()].to_vec();
        check_headings(&headings)
            .map_err(|cause| refuse(format!("line {}: {cause}", header.line)))?;

        let (mut kept, mut warnings) = (Vec::new(), Vec::new());
        for row in body.into_iter().filter(|row| row.cells[..row.width()] != headings) {
            let first = row.cells.iter().find(|cell| !cell.is_empty()).map_or("", String::as_str);
            let is_note =
                first.starts_with('#') && !row.cells.iter().any(|cell| number::is_number(cell));
            if is_note
                || (row.width() == 1 && !number::is_number(first))
                || SUMMARIES.contains(&&*simplified(first))
            {
                warnings.push(format!(
                    "Line {} ({}) is taken for a note or a total, and left out.",
                    row.line,
                    quoted(first)
                ));
            } else if row.width() > headings.len() {
                return Err(refuse(format!(
                    "line {} has {} cells, but the header has {}; put quotes around any cell that holds the delimiter",
                    row.line,
                    row.width(),
                    headings.len()
                )));
            } else {
                if row.cells.len() < headings.len() {
                    warnings.push(format!(
                        "Line {} is short, so its last values count as missing.",
                        row.line
                    ));
                }
                kept.push(row);
            }
        }
        let convention =
            number::convention(kept.iter().flat_map(|row| &row.cells).map(String::as_str));
        let table = Self { path: path.into(), headings, rows: kept, convention, warnings };
        let numeric = table.numeric_columns();
        if !numeric.is_empty() && numeric.iter().all(|heading| number::is_number(heading)) {
            return Err(refuse(NO_HEADER.into()));
        }
        Ok(table)
    }

    /// The number of rows below the header.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// What was left out or filled in, a sentence each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The headings of the columns that hold mostly numbers. An index with no heading is not among them.
    pub fn numeric_columns(&self) -> Vec<&str> {
        let is_numeric = |&(column, heading): &(usize, &String)| {
            let filled = self.cells(column).filter(|cell| !number::is_missing(cell));
            let lead: i64 = filled.map(|cell| if number::is_number(cell) { 1 } else { -1 }).sum();
            lead > 0 && !heading.is_empty() && simplified(heading) != "unnamed0"
        };
        self.headings
            .iter()
            .enumerate()
            .filter(is_numeric)
            .map(|(_, heading)| heading.as_str())
            .collect()
    }

    /// The table's own spelling of a heading, which may differ in case and punctuation.
    pub fn heading(&self, heading: &str) -> Result<&str> {
        Ok(&self.headings[self.column(heading)?])
    }

    /// A column's cells as they are written.
    pub fn texts(&self, heading: &str) -> Result<Vec<&str>> {
        Ok(self.cells(self.column(heading)?).collect())
    }

    /// A column's finite numbers, with NaN for a missing one. `50%` is 0.5.
    pub fn numbers(&self, heading: &str) -> Result<Vec<f64>> {
        let column = self.column(heading)?;
        let convention = number::convention(self.cells(column)).or(self.convention);
        let value = |cell: &str| match (number::readings(cell), convention) {
            _ if number::is_missing(cell) => Ok(f64::NAN),
            ([None, None], _) => Err("is not a number; correct it, or leave the cell empty"),
            ([Some(value), _] | [_, Some(value)], _) if !value.is_finite() => {
                Err("is not finite; give the column as logarithms, or leave the cell empty")
            }
            ([Some(value), None] | [None, Some(value)], _) | ([_, Some(value)], Some(1)) => {
                Ok(value)
            }
            (_, None) if cell.contains(',') => {
                Err("could have a decimal comma or a thousands separator; write it with neither")
            }
            ([Some(value), _], _) => Ok(value),
        };
        let read = |row: &Row| {
            value(row.cell(column)).map_err(|cause| {
                let (cell, heading) = (quoted(row.cell(column)), quoted(&self.headings[column]));
                Error::file(
                    &self.path,
                    format!("line {}: {cell} under {heading} {cause}", row.line),
                )
            })
        };
        self.rows.iter().map(read).collect()
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column))
    }

    fn column(&self, heading: &str) -> Result<usize> {
        let alike = |&column: &usize| simplified(&self.headings[column]) == simplified(heading);
        let alike: Vec<usize> = (0..self.headings.len()).filter(alike).collect();
        let exact = self.headings.iter().position(|own| own == heading);
        exact.or_else(|| (alike.len() == 1).then(|| alike[0])).ok_or_else(|| {
            let cause =
                format!("has no column {}; it has {}", quoted(heading), listed(&self.headings));
            Error::file(&self.path, cause)
        })
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Table({} rows of {:?})", self.rows.len(), self.headings)
    }
}

const NO_HEADER: &str = "seems to have no header; add a first line that names the columns";

/// The first row that spans the table, as no title does.
fn header_position(rows: &[Row]) -> Option<usize> {
    let mut widths: Vec<usize> = rows.iter().map(Row::width).filter(|&width| width > 1).collect();
    widths.sort_unstable();
    let usual = *widths.get(widths.len() / 2)?;
    let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    rows.iter().position(|row| row.width() >= usual && 2 * filled(row) > usual)
}

fn check_headings(headings: &[String]) -> Result<(), String> {
    if headings.len() > MOST_COLUMNS {
        return Err(format!("has {} columns, and the limit is {MOST_COLUMNS}", headings.len()));
    }
    let mut seen = BTreeSet::new();
    match headings.iter().find(|heading| !heading.is_empty() && !seen.insert(*heading)) {
        Some(twice) if number::is_number(twice) => Err(NO_HEADER.into()),
        Some(twice) => Err(format!("two columns are headed {}; rename one", quoted(twice))),
        None => Ok(()),
    }
}
