use std::collections::BTreeSet;
use std::path::Path;

use cagfuzz_core::{Error, Result, Sample, write_atomically};

/// Writes a CSV file. After its own `headings`, each row has the source and the other columns of its sample.
pub(crate) fn write_table<'s>(
    path: &Path,
    headings: &[&str],
    rows: impl Iterator<Item = (Vec<String>, &'s Sample)> + Clone,
) -> Result<()> {
    let columns = BTreeSet::from_iter(rows.clone().flat_map(|(_, sample)| sample.columns.keys()));
    let mut header = Vec::from_iter(headings.iter().chain(&["source"]).map(|&own| own.to_owned()));
    for &column in &columns {
        let mut heading = as_text(column);
        // Reading the table as data must find our own columns, whatever the user's are called.
        while header.contains(&heading) {
            heading.insert_str(0, "data_");
        }
        header.push(heading);
    }
    write_atomically(path, |file| {
        let mut table = csv::Writer::from_writer(file);
        let rows = rows.map(|(mut cells, Sample { source, columns: own, .. })| {
            let theirs = columns.iter().map(|&column| own.get(column).map_or("", String::as_str));
            cells.extend([source.as_str()].into_iter().chain(theirs).map(as_text));
            cells
        });
        let written = [header].into_iter().chain(rows).try_for_each(|row| table.write_record(row));
        written.and_then(|()| Ok(table.flush()?)).map_err(|cause| Error::unwritable(path, cause))
    })
}

/// Keeps a spreadsheet from running a cell as a formula, and the file from being taken for a binary one.
pub(crate) fn as_text(cell: &str) -> String {
    let cell = cell.replace(char::is_control, " ");
    let is_formula =
        cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    let quote = if is_formula { "'" } else { "" };
    format!("{quote}{cell}")
}
