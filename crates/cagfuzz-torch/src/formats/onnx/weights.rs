//! Stored tensors, from the model's own file or from one beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use cagfuzz_core::{Error, Result};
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

fn entry<'e>(entries: &'e [proto::Entry], key: &str) -> Option<&'e str> {
    entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

/// The name that `entries` give a side file, and where that lies.
pub(super) fn side_file<'e>(
    entries: &'e [proto::Entry],
    folder: Option<&Path>,
) -> Result<(&'e str, PathBuf)> {
    let location =
        entry(entries, "location").ok_or_else(|| Error::invalid("its side file is not named"))?;
    let folder = folder.ok_or_else(|| "is read only when the model is opened by path".into());
    let path = folder.and_then(|folder| inside(folder, location));
    Ok((
        location,
        path.map_err(|cause| Error::invalid(format!("its side file `{location}` {cause}")))?,
    ))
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

/// The plain file at `location`, if it lies in `folder` once links are followed.
fn inside(folder: &Path, location: &str) -> Result<PathBuf, String> {
    let outside = || String::from("is not a file in the model's folder");
    let downward = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(location).components().all(downward) {
        return Err(outside());
    }
    let resolve = |path: &Path| {
        path.canonicalize().map_err(|cause| format!("must lie beside the model: {cause}"))
    };
    let path = resolve(&folder.join(location))?;
    let folder = resolve(folder)?;
    // In Hugging Face's cache, each file of a snapshot is a link into its repository's `blobs`.
    let blobs = folder
        .ancestors()
        .find(|above| above.ends_with("snapshots"))
        .map(|own| own.with_file_name("blobs"));
    let is_inside = path.starts_with(&folder) || path.parent() == blobs.as_deref();
    if is_inside && path.is_file() { Ok(path) } else { Err(outside()) }
}
