use cagfuzz_core::{Claim, is_standard_output};
use serde_json::{Value, json};

use crate::{Preprocessing, Results};

/// What a job has to say when it is done.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// For people.
    pub lines: Vec<String>,
    /// For programs: one object.
    pub json: Value,
    /// False if the check that was asked for failed.
    pub passed: bool,
    /// The seeds and findings, if the job was a campaign.
    pub results: Option<Results>,
    /// Whether one of the job's files went to standard output, where nothing else should then go.
    pub took_output: bool,
}

impl Report {
    /// One that has passed.
    pub fn new(lines: Vec<String>, json: Value) -> Self {
        Self { lines, json, passed: true, results: None, took_output: false }
    }

    /// Adds how images were made ready for the model.
    pub(super) fn stating(mut self, preprocessing: &Preprocessing) -> Self {
        self.lines.push(format!("Preprocessing: {preprocessing}."));
        self.json["preprocessing"] = json!(preprocessing);
        self
    }

    pub(super) fn writing(self, file: &Claim) -> Self {
        Self { took_output: is_standard_output(file.path()), ..self }
    }
}

/// Lines of a table whose first column is set left and the others right.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let cell = |(column, text): (usize, &String)| match (column, width(column)) {
        (0, width) => format!("{text:<width$}"),
        (_, width) => format!("{text:>width$}"),
    };
    rows.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(cell)).join("   ")).collect()
}
