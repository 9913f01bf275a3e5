//! Rows of delimited text.

/// A row that is not blank, with its cells trimmed.
#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) line: u64,
    pub(crate) cells: Vec<String>,
}

impl Row {
    pub(crate) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Up to the last cell that is not empty.
    pub(crate) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

pub(crate) fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Text in memory, with rows of any length, leaves the parser no way to fail.
    let records = reader.into_records().flatten();
    let rows = records.map(move |record| {
        // A record's position is that of the empty lines before it.
        let line = record.position().map_or(0, |at| {
            let from_there = text.bytes().skip(at.byte() as usize);
            at.line() + from_there.take_while(|&byte| byte == b'\n').count() as u64
        });
        // The parser takes a quotation mark after a space literally.
        let cells = record.iter().map(|cell| {
            let cell = cell.trim();
            cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).into()
        });
        Row { line, cells: cells.collect() }
    });
    rows.filter(|row| row.width() > 0)
}
