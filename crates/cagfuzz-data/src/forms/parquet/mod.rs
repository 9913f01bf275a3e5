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
use super::headings::{is_bookkeeping, is_path_heading, label_rank};
use crate::files::{contained, damaged, explain};
use crate::labels::Labels;
use crate::source::Source;
use crate::text::{listed, quoted};

pub(super) fn open(path: &Path) -> Result<Source> {
    contained(|| read(path)).map_err(|cause| Error::file(path, cause))
}

fn read(path: &Path) -> Result<Source, String> {
    let file = File::open(path).map_err(explain)?;
    let metadata = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .map_err(|cause| format!("is Parquet that is cut short or {}", damaged(cause)))?;
    let features = features(metadata.file_metadata());
    let columns: Vec<&ColumnDescriptor> =
        metadata.file_metadata().schema_descr().columns().iter().map(|column| &**column).collect();

    let images = Column::new(path, &metadata, image_column(&columns)?)?;
    let labels = match label_column(&columns, &features)? {
        Some(at) => {
            let name = columns[at].name();
            let names = features[name]["names"].as_array().into_iter().flatten();
            let names = names.map(|name| name.as_str().map_or(name.to_string(), str::to_owned));
            read_labels(&Column::new(path, &metadata, at)?, columns[at], names.collect())
                .map_err(|cause| format!("column {} {cause}", quoted(name)))?
        }
        None => Labels::none(),
    };
    Ok(Source { images: Box::new(images), labels })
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
fn image_column(columns: &[&ColumnDescriptor]) -> Result<usize, String> {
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
        [] => Err(format!(
            "has no column of encoded images among {}; store PNG or JPEG bytes under `image`, \
             or list paths in a CSV manifest",
            listed(columns.iter().map(|column| heading(column)))
        )),
        _ => Err(format!(
            "has several columns of images ({}); name only the wanted one `image`",
            listed(found.iter().map(|&at| heading(columns[at])))
        )),
    }
}

/// The best-named column, or else the only `ClassLabel`, or else the only one that could be it.
fn label_column(columns: &[&ColumnDescriptor], features: &Value) -> Result<Option<usize>, String> {
    let plain = || (0..columns.len()).filter(|&at| columns[at].path().parts().len() == 1);
    let is_class = |&at: &usize| features[columns[at].name()]["_type"] == "ClassLabel";
    let rank = |at: usize| Some((!is_class(&at), label_rank(columns[at].name())?));
    let could_be = |&at: &usize| {
        let name = columns[at].name();
        !is_bookkeeping(name) && !is_path_heading(name) && !name.starts_with("__")
    };
    let found: Vec<_> = match plain().filter_map(rank).min() {
        Some(best) => plain().filter(|&at| rank(at) == Some(best)).collect(),
        None if plain().any(|at| is_class(&at)) => plain().filter(is_class).collect(),
        None => plain().filter(could_be).collect(),
    };
    let nested =
        columns.iter().map(|column| heading(column)).find(|&name| label_rank(name).is_some());
    match (&found[..], nested) {
        ([], Some(name)) => {
            Err(format!("column {} holds lists or records; store one label an image", quoted(name)))
        }
        ([] | [_], _) => Ok(found.first().copied()),
        _ => Err(format!(
            "its labels could be any of {}; name only the right column `label`",
            listed(found.iter().map(|&at| columns[at].name()))
        )),
    }
}

fn read_labels(
    column: &Column,
    descriptor: &ColumnDescriptor,
    names: Vec<String>,
) -> Result<Labels, String> {
    let numbers = match descriptor.physical_type() {
        Type::BOOLEAN => column.read_all::<BoolType, _>(f64::from)?,
        Type::INT32 => column.read_all::<Int32Type, _>(f64::from)?,
        Type::INT64 => column.read_all::<Int64Type, _>(|number| number as f64)?,
        Type::FLOAT => column.read_all::<FloatType, _>(f64::from)?,
        Type::DOUBLE => column.read_all::<DoubleType, _>(|number| number)?,
        Type::BYTE_ARRAY => {
            let labels = column.read_all::<ByteArrayType, _>(|bytes| {
                String::from_utf8_lossy(bytes.data()).trim().to_owned()
            })?;
            let labels = labels.into_iter().map(Option::unwrap_or_default).collect();
            return Ok(Labels::Written { labels, lines: Vec::new() });
        }
        other => return Err(format!("has type {other}; store class numbers or names")),
    };
    // A `ClassLabel` of -1 is a label withheld, as in a competition's test split.
    let is_withheld = |number: f64| !names.is_empty() && number == -1.0;
    let numbers = numbers.into_iter().map(|number| number.filter(|&number| !is_withheld(number)));
    Labels::from_floats(numbers.collect(), names)
}
