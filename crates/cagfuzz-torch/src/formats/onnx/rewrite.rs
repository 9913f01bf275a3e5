//! A copy of an ONNX file with other weights. Fields are copied as bytes, so those that are not read here survive.

use std::path::Path;

use cagfuzz_core::{Error, Result};
use prost::{Message, encode_length_delimiter};

use super::weights;
use crate::backend::OrBackend;
use crate::backend::tensor_bytes;
use crate::export::Changes;
use cagfuzz_runtime::onnx::proto::{self, Field};

const GRAPH: usize = 7;
const INITIALIZER: usize = 5;
/// The fields of a tensor that hold its values or say where they are.
const VALUES: [usize; 7] = [4, 5, 7, RAW, 10, 13, 14];
const RAW: usize = 9;
/// Protocol buffers can be no larger.
const MAX_BYTES: usize = i32::MAX as usize;

pub(in crate::formats) fn rewrite(
    model: &[u8],
    folder: Option<&Path>,
    changes: &Changes<'_>,
) -> Result<Vec<u8>> {
    let bytes = replacing(model, GRAPH, &|graph| {
        replacing(graph, INITIALIZER, &|tensor| initializer(tensor, folder, changes))
    })?;
    if bytes.len() > MAX_BYTES {
        return Err(Error::invalid(
            "with its weights is over the 2 GiB that one ONNX file holds; export it as .pt2",
        ));
    }
    Ok(bytes)
}

fn initializer(message: &[u8], folder: Option<&Path>, changes: &Changes<'_>) -> Result<Vec<u8>> {
    let stored = proto::Tensor::decode(message).map_err(|_| damaged())?;
    let changed = changes.get(stored.name.as_str()).filter(|_| weights::is_float(stored.data_type));
    if changed.is_none() && stored.location == 0 {
        return Ok(message.into());
    }
    let old = weights::load(stored, folder)?;
    let values = match changed {
        Some(new) => new.f_to_kind(old.kind()).or_backend()?,
        None => old,
    };
    let mut bytes: Vec<u8> = fields(message)?
        .iter()
        .filter(|field| !VALUES.contains(&field.number))
        .flat_map(|field| field.whole)
        .copied()
        .collect();
    append(&mut bytes, RAW, &tensor_bytes(&values).or_backend()?)?;
    Ok(bytes)
}

/// `message`, with what `replace` makes of each field of this `number`.
fn replacing(
    message: &[u8],
    number: usize,
    replace: &dyn Fn(&[u8]) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(message.len());
    for field in fields(message)? {
        match field.record.filter(|_| field.number == number) {
            Some(record) => append(&mut bytes, number, &replace(record)?)?,
            None => bytes.extend_from_slice(field.whole),
        }
    }
    Ok(bytes)
}

fn fields(mut message: &[u8]) -> Result<Vec<Field<'_>>> {
    std::iter::from_fn(|| {
        (!message.is_empty()).then(|| Field::take(&mut message).ok_or_else(damaged))
    })
    .collect()
}

/// Adds a field of variable length.
fn append(message: &mut Vec<u8>, number: usize, record: &[u8]) -> Result<()> {
    [number << 3 | 2, record.len()]
        .into_iter()
        .try_for_each(|varint| encode_length_delimiter(varint, message))
        .map_err(|_| damaged())?;
    message.extend_from_slice(record);
    Ok(())
}

fn damaged() -> Error {
    Error::invalid("is a damaged or incomplete ONNX file")
}
