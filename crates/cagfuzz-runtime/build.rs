//! Records where set-up has put ONNX Runtime, so that an installed program finds it with no variable set.

use std::{env, fs};

#[allow(clippy::print_stdout, reason = "cargo reads a build script's output")]
fn main() {
    println!("cargo::rerun-if-env-changed=CAGFUZZ_ONNXRUNTIME");
    let Ok(link) = env::var("CAGFUZZ_ONNXRUNTIME") else { return };
    // The link is resolved so that the program outlives the checkout. One that set-up has yet to make is followed later.
    let library =
        fs::canonicalize(&link).map_or(link.clone(), |library| library.display().to_string());
    if library != link {
        println!("cargo::rerun-if-changed={link}");
    }
    println!("cargo::rustc-env=CAGFUZZ_ONNXRUNTIME_FOUND={library}");
}
