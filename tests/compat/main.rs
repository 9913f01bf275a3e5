//! The two promises: programs that follow the manual keep working, and what a release stored opens.
//!
//! The manual's own examples are in `examples/` and the doc tests. Never change a stored file here.

mod documented;
mod stored;
mod traits;

use std::path::{Path, PathBuf};

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compat/files").join(name)
}

fn io<T>(result: std::io::Result<T>) -> cagfuzz::Result<T> {
    result.map_err(|cause| cagfuzz::Error::invalid(cause.to_string()))
}
