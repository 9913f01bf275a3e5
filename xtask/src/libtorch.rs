//! Installs libtorch into the user's cache folder.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::checkout::{Result, output_of, run};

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
        install(release, &prefix, build)?;
        File::create(prefix.join(COMPLETE))?;
    }
    let wheel = prefix.join("torch");
    Ok(if wheel.is_dir() { wheel } else { prefix })
}

/// Tries each installer on `PATH` in turn, and leaves nothing of one that fails.
fn install(release: &str, prefix: &Path, build: Build) -> Result<()> {
    let clear = || if prefix.exists() { fs::remove_dir_all(prefix) } else { Ok(()) };
    clear()?;
    // conda picks a CUDA build only where it sees a driver, which a cluster's login node lacks.
    let condas = ["micromamba", "mamba", "conda"].into_iter().filter(|_| build == Build::Any);
    let condas = condas.filter(is_on_path).map(|name| (name, conda(name, release, prefix)));
    let last = std::iter::once_with(|| Some(("pip", pip(release, prefix, build)?))).flatten();
    let mut failures: Vec<String> = Vec::new();
    for (name, mut installer) in condas.chain(last) {
        if let Some(cause) = failures.last() {
            eprintln!("{cause}, so {name} is tried instead");
        }
        eprintln!("Installing libtorch {release} with {name} into {}", prefix.display());
        // Standard output is kept for `demo --json`.
        match run(installer.stdin(Stdio::null()).stdout(std::io::stderr())) {
            Ok(()) => return Ok(()),
            Err(cause) => failures.push(cause.to_string()),
        }
        clear()?;
    }
    Err(match build {
        _ if !failures.is_empty() => format!(
            "{}. Install libtorch {release} some other way, and set LIBTORCH to it",
            failures.join("; ")
        )
        .into(),
        Build::Any => {
            "libtorch is installed with micromamba, mamba, conda or pip, and none is on PATH".into()
        }
        Build::Cuda => "libtorch for CUDA is installed with pip, which is not on PATH".into(),
    })
}

fn is_on_path(name: &&str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|at| at.join(name).is_file())
}

fn conda(name: &str, release: &str, prefix: &Path) -> Command {
    let build = if cfg!(target_arch = "x86_64") { "cpu_mkl*" } else { "cpu_generic*" };
    let mut conda = Command::new(name);
    conda.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    conda.arg("--prefix").arg(prefix).arg(format!("libtorch={release}.0={build}"));
    conda
}

fn pip(release: &str, prefix: &Path, build: Build) -> Option<Command> {
    let pips: [&[&str]; 4] =
        [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];
    let words = pips.into_iter().find(|words| {
        output_of(Command::new(words[0]).args(&words[1..]).arg("--version")).is_some()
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
    Some(pip)
}
