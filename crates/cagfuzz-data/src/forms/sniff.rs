//! Tells a file's form from its content.

use std::fs;
use std::path::Path;

use cagfuzz_core::{Error, Result};

use super::{cifar, idx};
use crate::files::{LFS_MAGIC, LFS_POINTER, start_of, unreadable};
use crate::pixels::starts_like_image;
use crate::text::starts_like_text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Manifest,
    IdxImages,
    IdxLabels,
    Cifar(cifar::Variant),
    Npz,
    Npy,
    Parquet,
}

const UNPACK: &str = "is an archive, or a damaged one; unpack it and pass what it holds";

/// What people pass by mistake: an offset, the signature there, and the way out.
const NEAR_MISSES: &[(usize, &[u8], &str)] = &[
    (0, LFS_MAGIC, LFS_POINTER),
    (0, idx::GZIP_MAGIC, UNPACK),
    (257, b"ustar", UNPACK),
    (0, b"\x89HDF", "is HDF5; save its arrays with `np.savez(file, images=x, labels=y)`"),
    (0, b"\x80\x02", "is a Python pickle; use CIFAR's binary version, or save it with `np.savez`"),
    (0, b"\x80\x03", "is a Python pickle; save its arrays with `np.savez`"),
    (0, b"\x80\x04", "is a Python pickle; save its arrays with `np.savez`"),
    (0, b"\x80\x05", "is a Python pickle; save its arrays with `np.savez`"),
    (0, b"\xFF\xFF\xFF\xFF", "is an Arrow stream; save the data set with `to_parquet`"),
    (0, b"\xD0\xCF\x11\xE0", "is a spreadsheet; save it as CSV"),
];

pub(super) fn sniff(path: &Path) -> Result<Form> {
    let refuse = |cause: &str| Err(Error::file(path, cause));
    let metadata = fs::metadata(path).map_err(unreadable(path))?;
    if !metadata.is_file() {
        return refuse("is not a regular file; save its content to one");
    }
    let start = start_of(path).map_err(unreadable(path))?;
    if start.is_empty() {
        return refuse("is empty, so it holds no images");
    }
    if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
        return Ok(Form::Npz);
    }
    if start.starts_with(b"\x93NUMPY") {
        return Ok(Form::Npy);
    }
    if start.starts_with(b"PAR1") {
        return Ok(Form::Parquet);
    }
    if let Some(rank) = idx::rank(path) {
        return Ok(if rank == 1 { Form::IdxLabels } else { Form::IdxImages });
    }
    let is_at = |offset, magic| start.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    if let Some((.., cause)) = NEAR_MISSES.iter().find(|(offset, magic, _)| is_at(*offset, magic)) {
        return refuse(cause);
    }
    if starts_like_image(&start) {
        return refuse("is one image; pass its folder, or list it in a CSV manifest");
    }
    // CIFAR has no signature, and label 9 is a tab: only here does the name break a tie.
    let is_text = starts_like_text(&start);
    let is_named = |extension: &str| path.extension().is_some_and(|own| own == extension);
    match cifar::Variant::of(metadata.len(), &start) {
        Some(variant) if !(is_text && ["csv", "tsv", "txt", "jsonl"].into_iter().any(is_named)) => {
            Ok(Form::Cifar(variant))
        }
        None if is_named("bin") && start[0] < 20 => refuse(&format!(
            "is cut short or is no CIFAR batch: its {} bytes are not whole records of 3073 \
             (CIFAR-10) or 3074 (CIFAR-100); copy or download it again",
            metadata.len()
        )),
        _ if is_text => Ok(Form::Manifest),
        _ => refuse(
            "is in no known form; pass a folder of images, a CSV, TSV or JSONL manifest, \
             IDX, a CIFAR binary batch, .npz, .npy or Parquet",
        ),
    }
}
