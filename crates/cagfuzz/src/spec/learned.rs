//! Conditions of a user's own: those that `aeg train` has learned, and those that the host lends.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, ImageShape, Result, RngKey};
use cagfuzz_transforms::{Condition, Conditions};

use super::lent::Lent;

/// The `named` conditions and those in `files`, for images of `shape`. If there are neither, the `usual` ones.
pub(super) fn joined(
    named: Option<&Conditions>,
    files: &[PathBuf],
    usual: fn() -> Conditions,
    shape: ImageShape,
    lent: &Lent,
) -> Result<Conditions> {
    let named = named.cloned().or_else(|| files.is_empty().then(usual)).unwrap_or_default();
    files.iter().try_fold(named, |all, path| {
        let own = lent.conditions.get(path).cloned().map_or_else(|| open(path, shape), Ok)?;
        all.with_shared(own).map_err(|cause| Error::file(path, cause))
    })
}

#[cfg(feature = "torch")]
fn open(path: &Path, shape: ImageShape) -> Result<Arc<dyn Condition>> {
    let change = cagfuzz_aeg::LearnedChange::open(path)?;
    change.check_shape(shape).map_err(|cause| Error::file(path, cause))?;
    Ok(Arc::new(change))
}

#[cfg(not(feature = "torch"))]
fn open(_: &Path, _: ImageShape) -> Result<Arc<dyn Condition>> {
    Err(crate::device::needs_libtorch("a learned change"))
}

/// Their contents, so that a job is not resumed with another change of the same name. A lent one is known by what it does to noise.
pub(super) fn setting(
    files: &[PathBuf],
    shape: ImageShape,
    lent: &Lent,
) -> Result<Option<(&'static str, String)>> {
    let each = files.iter().map(|path| {
        let Some(own) = lent.conditions.get(path) else { return Fingerprint::of_file(path) };
        let mut rng = RngKey::new(0).rng();
        let mut image = Vec::from_iter((0..shape.values()).map(|_| rng.below(256) as u8));
        own.apply(shape, &mut image, 1.0, RngKey::new(0)).map(|()| Fingerprint::of(image))
    });
    let each = each.map(|own| Ok(own?.to_string())).collect::<Result<Vec<_>>>()?;
    Ok((!files.is_empty()).then(|| ("own conditions", each.join(" "))))
}
