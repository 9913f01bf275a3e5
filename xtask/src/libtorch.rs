//! Installs libtorch into the user's cache folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;
use crate::checkout::{output_of, run};

/// Written last, so that an install that was cut short is made again.
const COMPLETE: &str = "cagfuzz-complete";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Build {
    /// Any will do, so the smallest is installed.
    Any,
    Cuda,
}

/// A folder that holds libtorch of the given release, such as `2.13`.
pub(crate) fn into_cache(release: &str, build: Build) -> Result<PathBuf> {
    let cache = dirs::cache_dir()
        .ok_or("there is no cache folder to install libtorch in: set HOME")?
        .join("cagfuzz");
    let unwritable = |cause| format!("{} cannot be written: {cause}", cache.display());
    fs::create_dir_all(&cache).map_err(unwritable)?;
    // Two checkouts may be set up at once.
    let lock = File::create(cache.join("libtorch.lock")).map_err(unwritable)?;
    lock.lock()?;

    let ending = if build == Build::Cuda { "-cuda" } else { "" };
    let prefix = cache.join(format!("libtorch-{release}{ending}"));
    if !prefix.join(COMPLETE).exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let (name, mut installer) = installer(release, &prefix, build)?;
        eprintln!("Installing libtorch {release} with {name} into {}", prefix.display());
        // Standard output is kept for `demo --json`.
        run(installer.stdin(Stdio::null()).stdout(std::io::stderr())).map_err(|cause| {
            format!("{cause}. Install libtorch {release} some other way, and set LIBTORCH to it")
        })?;
        File::create(prefix.join(COMPLETE))?;
    }
    let wheel = prefix.join("torch");
    Ok(if wheel.is_dir() { wheel } else { prefix })
}

fn installer(release: &str, prefix: &Path, build: Build) -> Result<(&'static str, Command)> {
    let works = |words: &[&str]| {
        output_of(Command::new(words[0]).args(&words[1..]).arg("--version")).is_some()
    };
    // conda picks a CUDA build only where it sees a driver, which a cluster's login node lacks.
    let mut condas = ["micromamba", "mamba", "conda"].into_iter().filter(|_| build == Build::Any);
    if let Some(name) = condas.find(|name| works(&[name])) {
        let build = if cfg!(target_arch = "x86_64") { "cpu_mkl*" } else { "cpu_generic*" };
        let mut conda = Command::new(name);
        conda.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        conda.arg(prefix).arg(format!("libtorch={release}.0={build}"));
        return Ok((name, conda));
    }
    let pips: [&[&str]; 4] =
        [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];
    let words = pips.into_iter().find(|words| works(words));
    let words = words.ok_or(match build {
        Build::Any => {
            "libtorch is installed with micromamba, mamba, conda or pip, and none is on PATH"
        }
        Build::Cuda => "libtorch for CUDA is installed with pip, which is not on PATH",
    })?;
    let mut pip = Command::new(words[0]);
    // Only the C++ libraries are used, so the wheel need not suit this Python.
    pip.args(&words[1..]).args([
        "install",
        "--only-binary=:all:",
        "--python-version=3.12",
        "--target",
    ]);
    pip.arg(prefix).arg(format!("torch=={release}.0"));
    if build == Build::Any {
        // Of its gigabytes of CUDA dependencies, it cannot load without these two.
        pip.args(["--no-deps", "nvidia-cuda-runtime==13.0.*", "nvidia-cuda-cupti==13.0.*"]);
    }
    Ok(("pip", pip))
}
