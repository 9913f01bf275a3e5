//! Stored tensors, from the model's own file or from one beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use cagfuzz_core::{Error, Result};
use cagfuzz_runtime::onnx::files::{entry, side_file};
use tch::{Kind, Tensor};

use crate::backend::OrBackend;
use crate::import::tensor_from_bytes;
use crate::limits;
use cagfuzz_runtime::onnx::proto::{self, BOOL, DOUBLE, FLOAT, FLOAT16, INT32, INT64};

/// The type that ONNX gives this number. Booleans are read as bytes.
fn kind(data_type: i32) -> Option<Kind> {
    Some(match data_type {
        FLOAT => Kind::Float,
        INT32 => Kind::Int,
        INT64 => Kind::Int64,
        BOOL => Kind::Uint8,
        FLOAT16 => Kind::Half,
        DOUBLE => Kind::Double,
        16 => Kind::BFloat16,
        _ => return None,
    })
}

pub(super) fn is_float(data_type: i32) -> bool {
    matches!(kind(data_type), Some(Kind::Half | Kind::BFloat16 | Kind::Float | Kind::Double))
}

pub(super) fn load(stored: proto::Tensor, folder: Option<&Path>) -> Result<Tensor> {
    let Some(kind) = kind(stored.data_type) else {
        return Err(Error::Unsupported(format!("data type {} is not supported", stored.data_type)));
    };
    if stored.dims.contains(&0) {
        return Tensor::f_from_slice::<f32>(&[]).or_backend();
    }
    let size = kind.elt_size_in_bytes();
    let needed = limits::count(&stored.dims)? as u64 * size as u64;
    let bytes = match kind {
        _ if stored.location != 0 => external(&stored.external, folder, needed)?,
        _ if !stored.raw.is_empty() => stored.raw,
        Kind::Float => stored.floats.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Kind::Double => stored.doubles.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Kind::Int64 => stored.longs.iter().flat_map(|value| value.to_le_bytes()).collect(),
        _ => stored.ints.iter().flat_map(|n| n.to_le_bytes().into_iter().take(size)).collect(),
    };
    tensor_from_bytes(&bytes, &stored.dims, kind)
}

/// The `needed` bytes that `entries` point to.
fn external(entries: &[proto::Entry], folder: Option<&Path>, needed: u64) -> Result<Vec<u8>> {
    let (location, path) = side_file(entries, folder)?;
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("its side file `{location}` {cause}"))
    };
    let number =
        |key, default: u64| entry(entries, key).map_or(Some(default), |text| text.parse().ok());
    let Some(offset) = number("offset", 0).filter(|_| number("length", needed) == Some(needed))
    else {
        return Err(failed(&"is given an offset or length that does not fit the tensor"));
    };

    let unreadable = |cause| failed(&format!("cannot be read: {cause}"));
    let mut file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() < offset.saturating_add(needed) {
        return Err(failed(&"is too short"));
    }
    let mut bytes = vec![0; needed as usize];
    file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
    file.read_exact(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
