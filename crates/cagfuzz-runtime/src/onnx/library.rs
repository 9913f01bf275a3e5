//! Finds ONNX Runtime and loads it, once, when it is first needed.
#![allow(unsafe_code, reason = "a variable must be set before any thread starts")]

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use cagfuzz_core::{Error, Result};
use ort::ep::ExecutionProvider;

/// Microsoft's builds report to Microsoft, and only this variable stops all of it.
const NO_TELEMETRY: &str = "ORT_DISABLE_TELEMETRY";

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
static ON_START: extern "C" fn() = {
    extern "C" fn refuse_telemetry() {
        if env::var_os(NO_TELEMETRY).is_none() {
            // SAFETY: this runs before `main`, when no other thread can be reading the environment.
            unsafe { env::set_var(NO_TELEMETRY, "1") };
        }
    }
    refuse_telemetry
};

/// Whether it was found.
static LOADED: LazyLock<Result<bool>> = LazyLock::new(|| {
    let chosen = env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let built_with = option_env!("CAGFUZZ_ONNXRUNTIME_FOUND").map(PathBuf::from);
    let cached = dirs::cache_dir().map(|cache| cache.join("cagfuzz/libonnxruntime.so"));
    let Some(path) =
        chosen.or_else(|| built_with.into_iter().chain(cached).find(|path| path.is_file()))
    else {
        return Ok(false);
    };
    let failed = |cause: String| {
        Error::Backend(format!(
            "ONNX Runtime cannot be loaded: {cause}. Run `cargo xtask setup`, or correct ORT_DYLIB_PATH"
        ))
    };
    let path = std::path::absolute(path).map_err(|cause| failed(cause.to_string()))?;
    ort::init_from(path).map_err(|cause| failed(cause.to_string()))?.with_telemetry(false).commit();
    Ok(true)
});

/// Whether there is one. It is an error if there is, and it cannot be loaded.
pub fn is_installed() -> Result<bool> {
    LOADED.clone()
}

pub(super) fn require() -> Result<()> {
    let missing = "ONNX Runtime is not installed. Run `cargo xtask setup`, or set ORT_DYLIB_PATH to a libonnxruntime.so";
    is_installed()?.then_some(()).ok_or_else(|| Error::Backend(missing.into()))
}

/// Whether it is a build for NVIDIA's GPUs.
pub fn has_cuda() -> Result<bool> {
    require()?;
    ort::ep::CUDA::default().is_available().map_err(backend)
}

pub(super) fn backend<T>(error: ort::Error<T>) -> Error {
    Error::Backend(format!("ONNX Runtime: {}", error.message().trim()))
}
