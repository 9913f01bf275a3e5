//! What a release has promised: programs written against its API, and files that it stored.
//!
//! Add to this folder, but change nothing in it. If a change breaks one of these, it breaks users.

mod entry_points;
mod stored;
mod traits;

use std::path::{Path, PathBuf};

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compat/files").join(name)
}

fn io<T>(result: std::io::Result<T>) -> cagfuzz::Result<T> {
    result.map_err(|cause| cagfuzz::Error::invalid(cause.to_string()))
}
