//! A table of images and labels, as scripts and spreadsheets write it.

pub(super) mod finder;
mod jsonl;
mod layout;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, advice};

use self::finder::{Finder, locate};
use self::layout::Layout;
use super::choices::Choices;
use super::columns::{Choice, Column, Columns};
use super::headings::label_rank;
use crate::files::{folder_of, name_of};
use crate::labels::{Labels, multi_label, whole_number};
use crate::pixels::has_image_extension;
use crate::source::{Files, Source};
use crate::table::{Row, rows};
use crate::text::{listed, quoted, read_text};

pub(super) fn open(path: &Path, choices: &Choices) -> Result<Source> {
    read(&read_text(path)?, path, choices).map_err(|cause| Error::file(path, cause))
}

pub(crate) fn read(text: &str, path: &Path, choices: &Choices) -> Result<Source> {
    let mut finder = Finder::new(path, choices.image_folder.as_deref())?;
    let (layout, mut body) = if jsonl::is_json(text) {
        let (header, body) = jsonl::read(text).map_err(Error::invalid)?;
        (Layout::of_json(header, &body, &finder)?, body)
    } else {
        let layout = Layout::of_text(text, &finder)?;
        let body = layout.delimiter.into_iter().flat_map(|delimiter| rows(text, delimiter));
        let body = body.filter(|row| row.line >= layout.first_line).collect();
        (layout, body)
    };
    // The settings describe the data that a run was given, not what it wrote.
    if layout.lists_findings() {
        finder = Finder::new(path, None)?;
    }
    body.retain(|row| {
        // Joining manifests end to end repeats the header.
        let is_header = layout.header.as_ref().is_some_and(|header| header.cells == row.cells);
        let is_comment = layout.delimiter.is_some()
            && row.cell(0).starts_with('#')
            && finder.kind(row.cell(layout.path_column)).is_none();
        !is_header && !is_comment
    });
    let cells: Vec<_> = body.iter().map(|row| row.cell(layout.path_column)).collect();
    let folder = finder.folder(&cells)?;
    let files = files(&body, &layout, &finder, folder)?;

    let Choice { labels, columns: used, note } =
        labels(&body, &layout, choices.label_column.as_deref());
    let labels = with_one_class_each(labels, &files, &body);
    let elsewhere = (folder != finder.home())
        .then(|| format!("The images are taken from the folder `{}`.", folder.display()));
    let (paths, notes) = (paths(path, &files), elsewhere.into_iter().chain(note).collect());
    // Without a header, the other columns have no names to go by.
    let headings = layout.header.iter().flat_map(|header| header.cells.iter().cloned().enumerate());
    let is_other = |(at, heading): &(usize, String)| {
        *at != layout.path_column && !used.contains(at) && !heading.is_empty()
    };
    let cells = |at| body.iter().map(|row| row.cell(at).into()).collect();
    let columns = headings.filter(is_other).map(|(at, heading)| (heading, cells(at))).collect();
    Ok(Source { images: Box::new(Files { files, columns }), labels, paths, notes })
}

/// The file of each row, which may be missing.
fn files(
    body: &[Row],
    layout: &Layout,
    finder: &Finder<'_>,
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    let name = |row: &Row| row.cell(layout.path_column).to_owned();
    let first = body
        .first()
        .ok_or("lists no images: it has a header and no rows")
        .map_err(Error::invalid)?;
    let exists = |row: &Row| !finder.files(folder, &name(row)).is_empty();
    let Some(found) = body.iter().find(|row| exists(row)) else {
        return Err(Error::invalid(format!(
            "none of the files that it lists exists, such as {}",
            quoted(&locate(folder, &name(first)).to_string_lossy())
        ))
        .advise(advice!("give the folder that the paths start from as {}", image_folder)));
    };
    let lists_ids = !has_image_extension(&name(found));
    let file = |row: &Row| {
        check(row, layout)?;
        let name = name(row);
        if has_image_extension(&name) && !lists_ids {
            return Ok(locate(folder, &name));
        }
        // The id of a missing image has a digit, which `Total` has not.
        let is_id = lists_ids && name.contains(char::is_numeric) && !name.contains(' ');
        match &finder.files(folder, &name)[..] {
            [file] => Ok(file.clone()),
            [] if is_id || has_image_extension(&name) => Ok(locate(folder, &name)),
            [] => {
                let name = if name.is_empty() { "an empty cell".into() } else { quoted(&name) };
                Err(Error::invalid(format!(
                    "{name} is not the path of an image; correct or remove the line"
                )))
            }
            several => Err(Error::invalid(format!(
                "{} could be any of {}; add the extension, or keep one of the files",
                quoted(&name),
                listed(several.iter().map(|file| name_of(file)))
            ))),
        }
    };
    body.iter()
        .map(|row| file(row).map_err(|cause| Error::context(format!("line {}", row.line), cause)))
        .collect()
}

const OPEN_QUOTE: &str = "a quotation mark is not closed on this line; close or remove it";

fn check(row: &Row, layout: &Layout) -> Result<()> {
    let Some(delimiter) = layout.delimiter.map(char::from) else { return Ok(()) };
    let swallowed_rows = |cell: &String| {
        let mut later = cell.lines().skip(1);
        later.any(|line| {
            let cells: Vec<_> = line.split(delimiter).map(|c| c.trim_matches([' ', '"'])).collect();
            // Ids have no extension to be known by, so a line as wide as the table must do.
            let is_id_row = !has_image_extension(row.cell(layout.path_column))
                && cells.len() == layout.width
                && !cells[layout.path_column].contains(' ');
            is_id_row || cells.into_iter().any(has_image_extension)
        })
    };
    if row.cells.iter().any(swallowed_rows) {
        return Err(Error::invalid(OPEN_QUOTE));
    }
    if row.width() > layout.width {
        return Err(Error::invalid(format!(
            "has {} cells where {} are due; put quotation marks round a cell that holds {}, \
             and give each image one label",
            row.width(),
            layout.width,
            quoted(&delimiter.to_string())
        )));
    }
    Ok(())
}

fn labels(body: &[Row], layout: &Layout, wanted: Option<&str>) -> Choice {
    let lines: Vec<u64> = body.iter().map(|row| row.line).collect();
    let read = |column: usize| {
        for row in body {
            if row.cell(column).contains('\n') && layout.delimiter.is_some() {
                return Err(Error::invalid(format!("line {}: {OPEN_QUOTE}", row.line)));
            } else if column >= row.cells.len() && layout.delimiter.is_some() {
                let (line, name) = (row.line, quoted(row.cell(layout.path_column)));
                return Err(Error::invalid(format!(
                    "line {line}: {name} has no label; add one, or an empty cell"
                )));
            }
        }
        let labels = body.iter().map(|row| row.cell(column).to_owned()).collect();
        Ok(Labels::Written { labels, lines: lines.clone() })
    };
    if let Some(column) = layout.column("label").filter(|_| layout.lists_findings()) {
        let is_number = |label: &String| label.is_empty() || whole_number(label).is_some();
        let labels = match read(column).unwrap_or_else(Labels::Refused) {
            Labels::Written { labels, .. } if labels.iter().all(is_number) => {
                Labels::Final(labels.iter().map(|label| whole_number(label)).collect())
            }
            labels => labels,
        };
        return Choice::of(labels, &[column]);
    }
    // Without a header, columns go by their numbers.
    let heading = |at: usize| match &layout.header {
        Some(header) => header.cell(at).to_owned(),
        None => (at + 1).to_string(),
    };
    let is_filled = |at| body.iter().any(|row| !row.cell(at).is_empty());
    let beside = || (0..layout.width).filter(|&at| at != layout.path_column);
    // Where classes are ticked with a 1, an empty column is a class with no images.
    let is_ticked = |at| body.iter().all(|row| matches!(row.cell(at), "" | "1"));
    let has_ticks = layout.header.is_some() && beside().any(is_filled) && beside().all(is_ticked);
    let others: Vec<_> = beside()
        .filter(|&at| {
            is_filled(at)
                || label_rank(&heading(at)).is_some()
                || (has_ticks && !heading(at).is_empty())
        })
        .collect();
    let labels = match (&layout.header, wanted, &others[..]) {
        (None, None, &[only]) => read(only),
        (None, None, [_, ..]) => Err(Error::invalid(format!(
            "has {} columns and no header",
            layout.width
        )).advise(advice!("give the number of the one with the labels, from 1, as {}, or add a first line with `path` and `label` among its headings", label_column))),
        _ => {
            let all = others.iter().map(|&at| Column::new(&heading(at))).collect();
            let choice = Columns { all, read: &mut |at| read(others[at]), lines: &lines }.labels(wanted);
            return Choice { columns: choice.columns.iter().map(|&at| others[at]).collect(), ..choice };
        }
    };
    Choice::of(labels.unwrap_or_else(Labels::Refused), &[])
}

/// Multi-label data may also give an image one row for each of its classes.
fn with_one_class_each(labels: Labels, files: &[PathBuf], body: &[Row]) -> Labels {
    let mut seen = HashMap::new();
    for ((file, group), row) in files.iter().zip(labels.groups()).zip(body) {
        let Some(group) = group else { continue };
        let (first, line) = *seen.entry(file).or_insert((group, row.line));
        if first != group {
            return Labels::Refused(multi_label(format!(
                "line {}: {} has another label on line {line}",
                row.line,
                quoted(&name_of(file))
            )));
        }
    }
    labels
}

/// The table and the folders of its images. Results may well be written beside the table.
fn paths(table: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    let own = folder_of(table).canonicalize().unwrap_or_default();
    let folders: BTreeSet<_> = files.iter().map(|file| folder_of(file)).collect();
    let is_apart = |folder: &&Path| folder.canonicalize().is_ok_and(|real| !own.starts_with(real));
    [table].into_iter().chain(folders.into_iter().filter(is_apart)).map(Path::to_owned).collect()
}
