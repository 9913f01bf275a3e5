//! JSON Lines as the rows of a table: one object a line, as in Hugging Face's `metadata.jsonl`.

use serde_json::{Deserializer, Map, Value};

use crate::table::Row;

const MAX_KEYS: usize = 4096;

/// Whether the text starts with a JSON object, or with a list of them.
pub(super) fn is_json(text: &str) -> bool {
    let start: String = text.chars().filter(|c| !c.is_whitespace()).take(3).collect();
    start.trim_start_matches('[').starts_with("{\"")
}

/// The keys as a header, and the rows. A key that is null or absent is an empty cell.
pub(super) fn read(text: &str) -> Result<(Row, Vec<Row>), String> {
    let (mut keys, mut rows) = (Vec::<String>::new(), Vec::new());
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let mut object: Map<String, Value> = serde_json::from_str(text).map_err(|cause| {
            format!(
                "line {line}: is not a JSON object ({}); write one a line, as in \
                 {{\"file_name\": \"0.png\", \"label\": 7}}",
                cause.to_string().replace("line 1 ", "")
            )
        })?;
        let mut cells: Vec<_> = keys.iter().map(|key| cell(object.remove(key))).collect();
        for key in keys_in_order(text) {
            if object.is_empty() {
                break;
            } else if let Some(value) = object.remove(&key) {
                cells.push(cell(Some(value)));
                keys.push(key);
            }
        }
        if keys.len() > MAX_KEYS {
            return Err(format!("line {line}: has more than {MAX_KEYS} keys; remove some"));
        }
        rows.push(Row { line, cells });
    }
    Ok((Row { line: 0, cells: keys }, rows))
}

fn cell(value: Option<Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.trim().into(),
        Some(other) => other.to_string(),
    }
}

/// A parsed object forgets the order of its keys, which numbers one-hot classes.
fn keys_in_order(object: &str) -> impl Iterator<Item = String> {
    let mut rest = object;
    let keys_and_values = std::iter::from_fn(move || {
        // Past the `{`, `:` or `,`.
        rest = rest.trim_start().get(1..)?;
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        let value = values.next()?.ok()?;
        rest = &rest[values.byte_offset()..];
        Some(value)
    });
    keys_and_values.step_by(2).filter_map(|key| key.as_str().map(str::to_owned))
}
