//! Installs ONNX Runtime, and links to it from the two places where `cagfuzz-runtime` looks.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::checkout::{Checkout, Result};
use crate::installers::{cache, condas, install, pip};

const RELEASE: &str = "1.32";
/// conda-forge's builds come later. This is the oldest that `cagfuzz-runtime` can load.
const OLDEST: &str = "1.22";

/// Returns the library that builds will use.
pub(crate) fn set_up(checkout: &Checkout) -> Result<PathBuf> {
    let link = checkout.root.join(".onnxruntime");
    let given = env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let library = match given.or(link.is_file().then(|| link.clone())) {
        Some(chosen) => chosen,
        None => into_cache()?,
    };
    let library =
        library.canonicalize().map_err(|cause| format!("{}: {cause}", library.display()))?;
    fs::create_dir_all(cache()?)?;
    for link in [link, cache()?.join("libonnxruntime.so")] {
        if link.canonicalize().ok().as_ref() != Some(&library) {
            link.is_symlink().then(|| fs::remove_file(&link)).transpose()?;
            std::os::unix::fs::symlink(&library, &link)?;
        }
    }
    Ok(library)
}

fn into_cache() -> Result<PathBuf> {
    let prefix = cache()?.join(format!("onnxruntime-{RELEASE}"));
    let wheel = pip(
        &prefix,
        vec!["--no-deps".into(), "--quiet".into(), format!("onnxruntime=={RELEASE}.*")],
    );
    let condas = condas(&prefix, format!("onnxruntime-cpp>={OLDEST}[build=*cpu]"));
    install("ONNX Runtime", &prefix, wheel.chain(condas), "pip, micromamba, mamba or conda")?;
    let is_library = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libonnxruntime.so"))
    };
    let within = |folder: &Path| {
        folder.read_dir().ok()?.flatten().map(|entry| entry.path()).find(is_library)
    };
    let library =
        ["onnxruntime/capi", "lib"].iter().find_map(|folder| within(&prefix.join(folder)));
    Ok(library.ok_or_else(|| format!("{} holds no libonnxruntime.so", prefix.display()))?)
}
