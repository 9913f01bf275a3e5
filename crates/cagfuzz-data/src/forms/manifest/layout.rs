//! Finds a manifest's delimiter, header and column of images from its first rows.

use std::collections::HashSet;

use cagfuzz_core::{Error, Result, advice};

use super::finder::{Finder, Kind, locate};
use crate::forms::headings::{is_id_heading, is_path_heading, label_rank};
use crate::pixels::has_image_extension;
use crate::table::{Row, rows};

const DELIMITERS: [u8; 5] = *b",\t;| ";
const SAMPLE_ROWS: usize = 100;
/// Keeps a table of pixel values from costing a look at the disk for each.
const SAMPLE_COLUMNS: usize = 256;

pub(super) struct Layout {
    /// None for JSON.
    pub(super) delimiter: Option<u8>,
    pub(super) header: Option<Row>,
    pub(super) first_line: u64,
    pub(super) width: usize,
    pub(super) path_column: usize,
}

/// How much a column looks like paths or ids. Fields are in order of weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    files_found: usize,
    names_images: bool,
    has_heading: bool,
    image_names: usize,
    has_id_heading: bool,
    ids_found: usize,
}

impl Layout {
    pub(super) fn of_text(text: &str, finder: &Finder<'_>) -> Result<Self> {
        // What a run wrote needs no guessing, whatever other columns it has.
        let header = rows(text, b',').next();
        let width = header.as_ref().map_or(0, |header| header.cells.len());
        let own = Self { delimiter: Some(b','), header, first_line: 2, width, path_column: 0 };
        if let Some(path_column) = own.column("file").filter(|_| own.lists_findings()) {
            return Ok(Self { path_column, ..own });
        }
        let samples = DELIMITERS.map(|delimiter| rows(text, delimiter).take(SAMPLE_ROWS).collect());
        let (reading, path_column) = path_column(&samples, finder)?;
        let sample = &samples[reading];

        let is_image = |row: &Row| {
            let cell = row.cell(path_column);
            has_image_extension(cell) || !heads_images(cell) && finder.kind(cell).is_some()
        };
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
        Ok(Self { delimiter: Some(DELIMITERS[reading]), header, first_line, width, path_column })
    }

    pub(super) fn of_json(header: Row, body: &[Row], finder: &Finder<'_>) -> Result<Self> {
        let sample = [&header].into_iter().chain(body).take(SAMPLE_ROWS).cloned().collect();
        let (width, path_column) = (header.cells.len(), path_column(&[sample], finder)?.1);
        Ok(Self { delimiter: None, header: Some(header), first_line: 1, width, path_column })
    }

    /// Whether a campaign wrote this file, whose labels are then the model's class numbers.
    pub(super) fn lists_findings(&self) -> bool {
        self.column("seed_index").is_some() && self.column("predicted").is_some()
    }

    pub(super) fn column(&self, heading: &str) -> Option<usize> {
        self.header.as_ref()?.cells.iter().position(|cell| cell == heading)
    }
}

/// Which of several readings of the first rows has the images, and in which column.
fn path_column(samples: &[Vec<Row>], finder: &Finder<'_>) -> Result<(usize, usize)> {
    let weigh = |kind: &dyn Fn(&str) -> Option<Kind>| {
        let readings = samples.iter().enumerate().map(|(reading, sample)| {
            let columns = sample.iter().map(Row::width).max().unwrap_or(0).min(SAMPLE_COLUMNS);
            let evidence: Vec<_> = (0..columns).map(|at| evidence(sample, at, kind)).collect();
            (evidence.iter().copied().max().unwrap_or_default(), reading, evidence)
        });
        // Reversed, so that the first delimiter wins a tie.
        readings.rev().max_by_key(|(best, ..)| *best)
    };
    // Other folders are looked into only if plain paths lead nowhere.
    let (best, reading, evidence) =
        weigh(&|cell| locate(finder.home(), cell).is_file().then_some(Kind::Path))
            .filter(|(best, ..)| best.files_found > 0 && best.image_names > 0)
            .or_else(|| weigh(&|cell| finder.kind(cell)))
            .filter(|(best, ..)| *best > Evidence::default())
            .ok_or_else(|| advice!("is text, but lists no images; a manifest has a column `path` of image files and a column `label`. If it lists ids, give {}", image_folder).error())?;
    match Vec::from_iter((0..evidence.len()).filter(|&at| evidence[at] == best))[..] {
        [column] => Ok((reading, column)),
        _ => Err(Error::invalid("has several columns of paths; head only the wanted one `path`")),
    }
}

fn evidence(sample: &[Row], column: usize, kind: &dyn Fn(&str) -> Option<Kind>) -> Evidence {
    let cells = || sample.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
    let found = |wanted| cells().filter(move |cell| kind(cell) == Some(wanted));
    let above = || cells().take_while(|cell| !has_image_extension(cell) && kind(cell).is_none());
    let image_names = cells().filter(|cell| has_image_extension(cell) && !cell.contains("://"));
    let image_names = image_names.count();
    // The labels 0 to 9 look like ids where there are files 0.png to 9.png, but they repeat.
    let is_label = above().next().is_some_and(|heading| label_rank(heading).is_some());
    let ids_found = if is_label { 0 } else { HashSet::<&str>::from_iter(found(Kind::Id)).len() };
    Evidence {
        files_found: found(Kind::Path).count(),
        names_images: image_names > 0 || ids_found > 0 && 2 * ids_found >= cells().count() - 1,
        has_heading: above().any(is_path_heading),
        image_names,
        has_id_heading: above().any(is_id_heading),
        ids_found,
    }
}

fn heads_images(cell: &str) -> bool {
    is_path_heading(cell) || is_id_heading(cell)
}

/// Tells the header from titles: it has a known heading, or else it spans the table.
fn header_among<'a>(above: &'a [Row], body: &[Row], path_column: usize) -> Option<&'a Row> {
    let width = body.first().map_or(0, Row::width);
    let spanning = || above.iter().filter(|row| row.width() >= width);
    let heads_paths = |row: &&Row| heads_images(row.cell(path_column));
    let heads_labels = |row: &&Row| row.cells.iter().any(|cell| label_rank(cell).is_some());
    (spanning().rfind(heads_paths))
        .or_else(|| spanning().rfind(heads_labels))
        .or_else(|| above.iter().rfind(heads_paths))
        .or_else(|| spanning().next_back())
}
