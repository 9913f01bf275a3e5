//! A table of image paths and labels, as scripts and spreadsheets write it.

mod layout;

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result};

use self::layout::Layout;
use crate::labels::{Labels, whole_number};
use crate::pixels::has_image_extension;
use crate::source::Source;
use crate::table::{Row, rows};
use crate::text::{quoted, read_text};

pub(super) fn open(path: &Path) -> Result<Source> {
    let text = read_text(path)?;
    read(&text, path.parent().unwrap_or(Path::new(""))).map_err(|cause| Error::file(path, cause))
}

fn read(text: &str, folder: &Path) -> Result<Source, String> {
    let layout = Layout::find(text, folder)?;
    let (mut files, mut labels, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows(text, layout.delimiter).filter(|row| row.line >= layout.first_line) {
        // Joining manifests end to end repeats the header.
        let is_header = layout.header.as_ref().is_some_and(|header| header.cells == row.cells);
        let is_comment =
            row.cell(0).starts_with('#') && !locate(folder, row.cell(layout.path_column)).is_file();
        if is_header || is_comment {
            continue;
        }
        check(&row, &layout, folder).map_err(|cause| format!("line {}: {cause}", row.line))?;
        files.push(locate(folder, row.cell(layout.path_column)));
        labels.extend(layout.label_column.map(|column| row.cell(column).to_owned()));
        lines.push(row.line);
    }
    match files.first() {
        None => return Err("lists no images: it has a header and no rows".into()),
        Some(first) if !files.iter().any(|file| file.is_file()) => {
            return Err(format!(
                "none of the files that it lists exists, such as {}; \
                 paths must be absolute or start from the manifest's own folder",
                quoted(&first.to_string_lossy())
            ));
        }
        Some(_) => {}
    }
    let is_number = |label: &String| label.is_empty() || whole_number(label).is_some();
    let labels = if layout.lists_findings() && labels.iter().all(is_number) {
        Labels::Final(labels.iter().map(|label| whole_number(label)).collect())
    } else {
        Labels::Written { labels, lines }
    };
    Ok(Source { images: Box::new(files), labels })
}

fn check(row: &Row, layout: &Layout, folder: &Path) -> Result<(), String> {
    let swallowed_rows = |cell: &String| {
        let mut later =
            cell.lines().skip(1).flat_map(|line| line.split(char::from(layout.delimiter)));
        later.any(|cell| has_image_extension(cell.trim_matches([' ', '"'])))
    };
    let label = layout.label_column.map_or("", |column| row.cell(column));
    if row.cells.iter().any(swallowed_rows) || label.contains('\n') {
        return Err("a quotation mark is not closed on this line; close or remove it".into());
    }
    if row.width() > layout.width {
        return Err(format!(
            "has {} cells where {} are due; put quotation marks round a cell that holds {}",
            row.width(),
            layout.width,
            quoted(&char::from(layout.delimiter).to_string())
        ));
    }
    let name = row.cell(layout.path_column);
    if !names_image(folder, name) {
        let name = if name.is_empty() { "an empty cell".into() } else { quoted(name) };
        return Err(format!("{name} is not the path of an image; correct or remove the line"));
    }
    if layout.label_column.is_some_and(|column| column >= row.cells.len()) {
        return Err(format!("{} has no label; add one, or an empty cell", quoted(name)));
    }
    Ok(())
}

/// A backslash separates folders, unless a file really has one in its name.
fn locate(folder: &Path, name: &str) -> PathBuf {
    let literal = folder.join(name);
    if name.contains('\\') && !literal.is_file() {
        return folder.join(name.replace('\\', "/"));
    }
    literal
}

fn names_image(folder: &Path, cell: &str) -> bool {
    has_image_extension(cell) || locate(folder, cell).is_file()
}
