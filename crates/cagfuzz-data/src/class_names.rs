use std::path::Path;

use cagfuzz_core::{Error, Result};
use serde_json::Value;

use crate::labels::whole_number;
use crate::table::{Row, rows};
use crate::text::{quoted, read_text, simplified};

const SEPARATORS: [char; 3] = [',', ';', '\t'];
const NAME_HEADINGS: &[&str] =
    &["name", "names", "classname", "classnames", "class", "classes", "label", "labels"];
const NUMBER_HEADINGS: &[&str] = &["id", "index", "classid"];
const COMMENT_MARKS: [&str; 3] = ["# ", "// ", "```"];

/// Reads class names in the order of the model's outputs, for [`Reader::class_names`].
///
/// The file holds one name a line (each may follow its number, as in `0 cat`), one line of names
/// between commas, a table of numbers and names, or JSON: a list, or an object from numbers to
/// names or from names to numbers.
///
/// [`Reader::class_names`]: crate::Reader::class_names
pub fn read_class_names(path: impl AsRef<Path>) -> Result<Vec<String>> {
    let path = path.as_ref();
    parse(&read_text(path)?).map_err(|cause| Error::file(path, cause))
}

fn parse(text: &str) -> Result<Vec<String>, String> {
    let is_comment = |line: &str| COMMENT_MARKS.iter().any(|mark| line.starts_with(mark));
    let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| !is_comment(line)).collect();
    let text: String = lines.iter().flat_map(|(_, line)| [line, "\n"]).collect();
    let names = if text.trim_start().starts_with(['[', '{']) {
        from_json(&text)?
    } else if let Some(names) = from_table(&text).or_else(|| from_numbered_lines(&text)) {
        names?
    } else {
        from_lines(&lines)?
    };
    if names.is_empty() {
        return Err("names no classes; list one name a line".into());
    }
    match names.iter().position(String::is_empty) {
        Some(class) => Err(format!("class {class} has no name; give it one")),
        None => Ok(names),
    }
}

fn from_lines(lines: &[(usize, &str)]) -> Result<Vec<String>, String> {
    let lines = lines.iter().map(|&(at, line)| (at, line.trim().trim_end_matches(SEPARATORS)));
    let mut lines: Vec<_> = lines.skip_while(|(_, line)| line.is_empty()).collect();
    while lines.pop_if(|(_, line)| line.is_empty()).is_some() {}
    // An empty line or a heading would shift every class after it by one.
    if let Some((number, _)) = lines.iter().find(|(_, line)| line.is_empty()) {
        return Err(format!("line {number} is empty; remove it, or give that class a name"));
    }
    let is_heading = |cell: &str| {
        let cell = simplified(cell);
        NAME_HEADINGS.iter().chain(NUMBER_HEADINGS).any(|heading| *heading == cell)
    };
    match lines[..] {
        [(number, line), _, ..] if line.split(SEPARATORS).any(is_heading) => Err(format!(
            "line {number}: {} looks like a heading; list only names, or number them from 0",
            quoted(line)
        )),
        [(_, line)] => Ok(line.split(SEPARATORS).map(unquoted).collect()),
        _ => Ok(lines.iter().map(|(_, line)| unquoted(line)).collect()),
    }
}

/// The names, if the text is a table with a column of class numbers beside them.
fn from_table(text: &str) -> Option<Result<Vec<String>, String>> {
    b",;\t|".iter().find_map(|&delimiter| {
        let rows: Vec<_> = rows(text, delimiter).collect();
        let has_number = |row: &Row| row.cells.iter().any(|cell| whole_number(cell).is_some());
        let (above, body) = rows.split_at(rows.iter().position(has_number)?);
        let width = body.iter().map(Row::width).max().filter(|&w| w > 1 && body.len() > 1)?;
        let (numbers, numbers_at) = (0..width).find_map(|at| {
            let numbers: Option<Vec<_>> =
                body.iter().map(|row| whole_number(row.cell(at))).collect();
            Some((numbers.filter(|numbers| numbers.contains(&0) || at == 0)?, at))
        })?;
        let is_filled = |at| body.iter().any(|row| !row.cell(at).is_empty());
        let others: Vec<_> = (0..width).filter(|&at| at != numbers_at && is_filled(at)).collect();
        let headed = NAME_HEADINGS.iter().find_map(|heading| {
            others.iter().find(|&&at| above.iter().any(|row| simplified(row.cell(at)) == *heading))
        });
        Some(match (headed, &others[..]) {
            (Some(&at), _) | (None, &[at]) => in_order(
                numbers.into_iter().zip(body.iter().map(|row| row.cell(at).into())).collect(),
            ),
            _ => {
                Err("has several columns that could be the names; head the right one `name`".into())
            }
        })
    })
}

/// The names, if every line is like `0 cat` or `0: cat`.
fn from_numbered_lines(text: &str) -> Option<Result<Vec<String>, String>> {
    let pairs = text.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| {
        let (number, name) = line.split_once([':', ' '])?;
        Some((number.parse::<usize>().ok()?, unquoted(name)))
    });
    let pairs: Vec<_> = pairs.collect::<Option<_>>()?;
    // Without a 0, the numbers may belong to the names: "30 km/h".
    pairs.iter().any(|(number, _)| *number == 0).then(|| in_order(pairs))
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
