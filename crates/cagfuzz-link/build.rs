//! Stops a build against a missing or wrong libtorch. It runs here, in a crate that waits for
//! nothing, so that its message comes before the C++ compiler's or the linker's.

use std::path::Path;
use std::{env, fs};

#[path = "src/version.rs"]
#[allow(unreachable_pub, reason = "the library exports these")]
mod version;

#[allow(clippy::print_stdout, reason = "cargo reads a build script's output")]
fn main() {
    let variable = |name: &str| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var_os(name)
    };
    // torch-sys checks a PyTorch that it finds through Python, and docs.rs links nothing.
    let exempt = ["LIBTORCH_USE_PYTORCH", "LIBTORCH_BYPASS_VERSION_CHECK", "DOCS_RS"];
    if !cfg!(feature = "check") || exempt.into_iter().any(|name| variable(name).is_some()) {
        return;
    }
    let Some(libtorch) = variable("LIBTORCH_INCLUDE").or_else(|| variable("LIBTORCH")) else {
        return;
    };
    let libtorch = Path::new(&libtorch);
    println!("cargo::rerun-if-changed={}", libtorch.join(version::HEADERS[0]).display());
    let lockfile = variable("CAGFUZZ_LOCKFILE").and_then(|path| fs::read_to_string(path).ok());
    let wanted = lockfile.as_deref().and_then(version::wanted_libtorch);
    if let Err(message) = version::check_libtorch(libtorch, wanted) {
        println!(
            "cargo::error={message}. In a CAGFuzz checkout, unset LIBTORCH and run `cargo xtask setup`."
        );
    }
}
