//! A model's file, and the side files that hold its weights.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use cagfuzz_core::{Error, Result};
use cagfuzz_graph::limits;

use super::proto::{self, Graph};

/// A model's bytes, if there are not too many.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| Error::unreadable(path, cause);
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::file(path, "is not a file; name the model's own file"));
    }
    if metadata.len() > limits::FILE_BYTES {
        let limit = limits::FILE_BYTES >> 30;
        return Err(Error::file(path, format!("is over the limit of {limit} GiB for a model")));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let file = File::open(path).map_err(unreadable)?;
    file.take(metadata.len()).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// They are read here, so that they can only come from the model's own folder.
pub fn side_files(graph: &Graph, folder: Option<&Path>) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = BTreeMap::new();
    for tensor in graph.initializers.iter().filter(|tensor| tensor.location != 0) {
        let (location, path) = side_file(&tensor.external, folder)?;
        files.insert(location.to_owned(), path);
    }
    files.into_iter().map(|(location, path)| Ok((location, read(&path)?))).collect()
}

/// The value of `key`.
pub fn entry<'e>(entries: &'e [proto::Entry], key: &str) -> Option<&'e str> {
    entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

/// The name that `entries` give a side file, and where that lies.
pub fn side_file<'e>(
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
