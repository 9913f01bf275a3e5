//! Bounds on what a file may claim. Each is checked before memory is set aside.

use cagfuzz_core::{Error, advice};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Pixels in one stored image, before resizing.
pub(crate) const IMAGE_PIXELS: u64 = 1 << 27;
/// One image file, and also its decoded samples.
pub(crate) const IMAGE_BYTES: u64 = GIB;
/// A manifest or a list of class names.
pub(crate) const TEXT_BYTES: u64 = 512 * MIB;
/// One array, once decompressed.
pub(crate) const EXPANDED_BYTES: u64 = 16 * GIB;
/// What is held in memory of one array or one Parquet row group.
pub(crate) const KEPT_BYTES: u64 = 4 * GIB;
pub(crate) const IMAGES: usize = 1 << 24;
pub(crate) const CLASSES: usize = 1 << 20;

/// Refuses `bytes` of `what` if they are more than `limit`.
pub(crate) fn check_bytes(what: &str, bytes: u64, limit: u64) -> Result<(), String> {
    if bytes > limit {
        let (bytes, limit) = (bytes.div_ceil(MIB), limit / MIB);
        return Err(format!("{what} would take {bytes} MiB, and the limit is {limit} MiB"));
    }
    Ok(())
}

/// Refuses a data set of more than [`IMAGES`] images.
pub(crate) fn check_count(images: usize) -> Result<(), String> {
    if images > IMAGES {
        return Err(format!("has {images} images, and the limit is {IMAGES}; split it"));
    }
    Ok(())
}

/// Refuses an array that is too large to read through, or whose wanted part is too large to keep.
pub(crate) fn check_array(images: usize, stored: u64, kept: u64) -> Result<(), Error> {
    check_count(images).map_err(Error::invalid)?;
    check_bytes("its array", stored, EXPANDED_BYTES)
        .map_err(|cause| cause + "; split it")
        .map_err(Error::invalid)?;
    check_bytes("its pixels", kept, KEPT_BYTES).map_err(|cause| {
        Error::invalid(cause).advise(advice!("set {}, or save the images as files", limit))
    })
}
