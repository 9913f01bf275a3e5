//! Conditions that `aeg train` has learned from a user's own images.

use std::path::PathBuf;

use cagfuzz_aeg::LearnedChange;
use cagfuzz_core::{Error, Fingerprint, ImageShape, Result};
use cagfuzz_transforms::Conditions;

/// The `named` conditions and those in `files`, for images of `shape`. If there are neither, the `usual` ones.
pub(super) fn joined(
    named: Option<&Conditions>,
    files: &[PathBuf],
    usual: fn() -> Conditions,
    shape: ImageShape,
) -> Result<Conditions> {
    let named = named.cloned().or_else(|| files.is_empty().then(usual)).unwrap_or_default();
    files.iter().try_fold(named, |all, path| {
        let change = LearnedChange::open(path)?;
        change
            .check_shape(shape)
            .and_then(|()| all.with(change))
            .map_err(|cause| Error::file(path, cause))
    })
}

/// Their contents, so that a job is not resumed with another change of the same name.
pub(super) fn setting(files: &[PathBuf]) -> Result<Option<(&'static str, String)>> {
    let each = files.iter().map(|path| Ok(Fingerprint::of_file(path)?.to_string()));
    let each = each.collect::<Result<Vec<_>>>()?;
    Ok((!files.is_empty()).then(|| ("learned changes", each.join(" "))))
}
