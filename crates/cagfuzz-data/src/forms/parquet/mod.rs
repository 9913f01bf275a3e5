//! Parquet as Hugging Face stores image sets: a column of encoded images, and one of labels.

mod column;

use std::fs::File;
use std::path::Path;

use cagfuzz_core::{Error, Result};
use parquet::basic::{ConvertedType, Type};
use parquet::data_type::{BoolType, ByteArrayType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::file::metadata::{FileMetaData, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use self::column::Column;
use super::choices::Choices;
use super::columns;
use super::headings::{is_path_heading, suggests_labels};
use crate::files::{contained, damaged, explain};
use crate::labels::{Labels, multi_label};
use crate::source::Source;
use crate::text::{listed, quoted};

pub(super) fn open(path: &Path, choices: &Choices) -> Result<Source> {
    contained(|| read(path, choices.label_column.as_deref()))
        .map_err(Error::invalid)
        .flatten()
        .map_err(|cause| Error::file(path, cause))
}

fn read(path: &Path, wanted: Option<&str>) -> Result<Source> {
    let file = File::open(path).map_err(explain).map_err(Error::invalid)?;
    let metadata = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .map_err(|cause| format!("is Parquet that is cut short or {}", damaged(cause)))
        .map_err(Error::invalid)?;
    let features = features(metadata.file_metadata());
    let columns: Vec<&ColumnDescriptor> =
        metadata.file_metadata().schema_descr().columns().iter().map(|column| &**column).collect();

    let images_at = image_column(&columns)?;
    let images = Box::new(Column::new(path, &metadata, images_at).map_err(Error::invalid)?);
    let is_plain =
        |at: usize| columns[at].path().parts().len() == 1 && columns[at].max_rep_level() == 0;
    // Lists and records count only if they are meant as labels, so that they are refused.
    let is_meant = |name: &str| suggests_labels(name) || wanted == Some(name);
    let mut others: Vec<_> = (0..columns.len())
        .filter(|&at| at != images_at && (is_plain(at) || is_meant(heading(columns[at]))))
        .collect();
    others.dedup_by_key(|at| heading(columns[*at]));
    let all = others.iter().map(|&at| heading(columns[at])).map(|name| columns::Column {
        is_declared: features[name]["_type"] == "ClassLabel",
        ..columns::Column::new(name)
    });
    let mut read = |other: usize| {
        let (at, name) = (others[other], heading(columns[others[other]]));
        let names = features[name]["names"].as_array().into_iter().flatten();
        let names = names.map(|name| name.as_str().map_or(name.to_string(), str::to_owned));
        let labels = match is_plain(at) {
            true => read_labels(
                &Column::new(path, &metadata, at).map_err(Error::invalid)?,
                columns[at],
                names.collect(),
            ),
            false => Err(multi_label("holds lists or records".into())),
        };
        labels.map_err(|cause| Error::context(format!("column {}", quoted(name)), cause))
    };
    let columns::Choice { labels, note, .. } =
        columns::Columns { all: all.collect(), read: &mut read, lines: &[] }.labels(wanted);
    Ok(Source { images, labels, paths: vec![path.into()], notes: Vec::from_iter(note) })
}

/// What the `datasets` library says about each column, or null.
fn features(metadata: &FileMetaData) -> Value {
    let mut entries = metadata.key_value_metadata().into_iter().flatten();
    let entry = entries.find(|entry| entry.key == "huggingface");
    let json = entry.and_then(|entry| serde_json::from_str::<Value>(entry.value.as_ref()?).ok());
    json.map_or(Value::Null, |json| json["info"]["features"].clone())
}

/// The name that users see: `image` for the leaf `image.bytes`.
fn heading(column: &ColumnDescriptor) -> &str {
    column.path().parts().first().map_or("", String::as_str)
}

/// The `bytes` of an image struct, or a plain binary column.
fn image_column(columns: &[&ColumnDescriptor]) -> Result<usize> {
    let holds_bytes = |column: &ColumnDescriptor| {
        column.physical_type() == Type::BYTE_ARRAY
            && column.max_rep_level() == 0
            && column.logical_type_ref().is_none()
            && column.converted_type() == ConvertedType::NONE
    };
    let mut found: Vec<_> = (0..columns.len()).filter(|&at| holds_bytes(columns[at])).collect();
    if found.iter().any(|&at| is_path_heading(heading(columns[at]))) {
        found.retain(|&at| is_path_heading(heading(columns[at])));
    }
    match found[..] {
        [at] => Ok(at),
        [] => Err(Error::invalid(format!(
            "has no column of encoded images among {}; store PNG or JPEG bytes under `image`, \
             or list paths in a CSV manifest",
            listed(columns.iter().map(|column| heading(column)))
        ))),
        _ => Err(Error::invalid(format!(
            "has several columns of images ({}); name only the wanted one `image`",
            listed(found.iter().map(|&at| heading(columns[at])))
        ))),
    }
}

fn read_labels(
    column: &Column,
    descriptor: &ColumnDescriptor,
    names: Vec<String>,
) -> Result<Labels> {
    let numbers = match descriptor.physical_type() {
        Type::BOOLEAN => column.read_all::<BoolType, _>(f64::from).map_err(Error::invalid)?,
        Type::INT32 => column.read_all::<Int32Type, _>(f64::from).map_err(Error::invalid)?,
        Type::INT64 => {
            column.read_all::<Int64Type, _>(|number| number as f64).map_err(Error::invalid)?
        }
        Type::FLOAT => column.read_all::<FloatType, _>(f64::from).map_err(Error::invalid)?,
        Type::DOUBLE => {
            column.read_all::<DoubleType, _>(|number| number).map_err(Error::invalid)?
        }
        Type::BYTE_ARRAY => {
            let labels = column
                .read_all::<ByteArrayType, _>(|bytes| {
                    String::from_utf8_lossy(bytes.data()).trim().to_owned()
                })
                .map_err(Error::invalid)?;
            let labels = labels.into_iter().map(Option::unwrap_or_default).collect();
            return Ok(Labels::Written { labels, lines: Vec::new() });
        }
        other => {
            return Err(Error::invalid(format!("has type {other}; store class numbers or names")));
        }
    };
    // A `ClassLabel` of -1 is a label withheld, as in a competition's test split.
    let is_withheld = |number: f64| !names.is_empty() && number == -1.0;
    let numbers = numbers.into_iter().map(|number| number.filter(|&number| !is_withheld(number)));
    Labels::from_floats(numbers.collect(), names)
}
