use std::path::Path;

use cagfuzz_core::{Error, Result};
use serde_json::Value;

use crate::text::{quoted, read_text, simplified};

const SEPARATORS: [char; 3] = [',', ';', '\t'];
const HEADINGS: [&str; 8] =
    ["class", "classes", "classname", "classnames", "label", "labels", "name", "names"];

/// Reads class names in the order of the model's outputs, for [`Reader::classes`](crate::Reader::classes).
///
/// The file holds one name a line (each may follow its number, as in `0 cat`), one line of names
/// between commas, or JSON: a list, or an object from numbers to names or from names to numbers.
pub fn read_class_names(path: impl AsRef<Path>) -> Result<Vec<String>> {
    let path = path.as_ref();
    let text = read_text(path)?;
    let is_json = text.trim_start().starts_with(['[', '{']);
    let names = if is_json { from_json(&text) } else { from_lines(&text) };
    match names {
        Ok(names) if names.is_empty() => Err("names no classes; list one name a line".into()),
        names => names,
    }
    .map_err(|cause| Error::file(path, cause))
}

fn from_lines(text: &str) -> Result<Vec<String>, String> {
    let lines = (1..).zip(text.lines().map(|line| line.trim().trim_end_matches(SEPARATORS)));
    let mut lines: Vec<(usize, &str)> = lines.filter(|(_, line)| !line.starts_with("# ")).collect();
    if let Some(names) = numbered(&lines)? {
        return Ok(names);
    }
    while lines.pop_if(|(_, line)| line.is_empty()).is_some() {}
    let lines = &lines[lines.iter().take_while(|(_, line)| line.is_empty()).count()..];
    // Either of these would shift every class after it by one.
    if let Some((number, _)) = lines.iter().find(|(_, line)| line.is_empty()) {
        return Err(format!("line {number} is empty; remove it, or give that class a name"));
    }
    match lines {
        [(number, line), _, ..] if HEADINGS.contains(&&*simplified(line)) => Err(format!(
            "line {number}: {} looks like a heading; remove it, or number the lines from 0",
            quoted(line)
        )),
        [(_, line)] => Ok(line.split(SEPARATORS).map(unquoted).collect()),
        _ => Ok(lines.iter().map(|(_, line)| unquoted(line)).collect()),
    }
}

/// The names, if below any headings each line is a number from 0 on and then a name.
fn numbered(lines: &[(usize, &str)]) -> Result<Option<Vec<String>>, String> {
    let split = |line: &str| {
        let (number, name) = line.split_once([',', ';', '\t', ':', ' ', '|'])?;
        Some((unquoted(number).parse::<usize>().ok()?, unquoted(name)))
    };
    let rows = lines.iter().filter(|(_, line)| !line.is_empty()).map(|(_, line)| split(line));
    let rows: Option<Vec<_>> = rows.skip_while(Option::is_none).collect();
    match rows {
        Some(rows) if rows.len() > 1 && rows.iter().any(|(number, _)| *number == 0) => {
            in_order(rows).map(Some)
        }
        _ => Ok(None),
    }
}

fn from_json(text: &str) -> Result<Vec<String>, String> {
    let json: Value = serde_json::from_str(text)
        .map_err(|cause| format!("is not valid JSON ({cause}); list one name a line instead"))?;
    let pairs: Option<Vec<(usize, String)>> = match json.get("id2label").unwrap_or(&json) {
        Value::Array(names) => {
            (0..).zip(names).map(|(number, name)| Some((number, name.as_str()?.into()))).collect()
        }
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| match value {
                Value::String(name) => Some((key.parse().ok()?, name.clone())),
                // Keras's ImageNet index pairs the folder name with a readable one.
                Value::Array(names) => Some((key.parse().ok()?, names.first()?.as_str()?.into())),
                _ => Some((value.as_u64()?.try_into().ok()?, key.clone())),
            })
            .collect(),
        _ => None,
    };
    in_order(pairs.ok_or(r#"is JSON, but neither ["cat", "dog"] nor {"0": "cat", "1": "dog"}"#)?)
}

fn in_order(mut pairs: Vec<(usize, String)>) -> Result<Vec<String>, String> {
    pairs.sort();
    match (0..).zip(&pairs).find(|(expected, (number, _))| number != expected) {
        Some((expected, (number, name))) => Err(format!(
            "{} has number {number} where {expected} is due; number the classes from 0, once each",
            quoted(name)
        )),
        None => Ok(pairs.into_iter().map(|(_, name)| name).collect()),
    }
}

fn unquoted(name: &str) -> String {
    let name = name.trim();
    let inside = |quote: char| name.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(name).trim().to_owned()
}
