//! The findings that people have marked as no longer showing their labels.

use std::collections::HashMap;
use std::path::Path;

use cagfuzz_core::{Error, Result};

use crate::Results;

/// The user's own file, which the report saves and nothing here writes. Each line names a finding's file.
const MARKS: &str = "marks.txt";

/// `results`, with the marks that the run's `folder` holds.
pub(super) fn marked(folder: &Path, mut results: Results) -> Result<Results> {
    let path = folder.join(MARKS);
    if path.exists() {
        let numbers = HashMap::<_, _>::from_iter(
            results.findings().iter().zip(0..).map(|(own, number)| (own.file_name(number), number)),
        );
        let number = |name: &str| {
            numbers.get(name).copied().ok_or_else(|| {
                Error::file(&path, format!("names `{name}`, which is no finding of this run"))
            })
        };
        let text = cagfuzz_data::read_text(&path)?;
        let names = text.split(['\r', '\n']).map(str::trim).filter(|name| !name.is_empty());
        results.mark(&names.map(number).collect::<Result<Vec<_>>>()?);
    }
    Ok(results)
}
