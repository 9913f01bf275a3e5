//! Installs a library into the user's cache folder, with whichever of conda and pip works.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::checkout::{Result, output_of, run};

/// Written last, so that an install that was cut short is made again.
const COMPLETE: &str = "cagfuzz-complete";

/// A tool's name, and its command.
pub(crate) type Installer = (&'static str, Command);

pub(crate) fn cache() -> Result<PathBuf> {
    Ok(dirs::cache_dir()
        .ok_or("there is no cache folder to install into: set HOME")?
        .join("cagfuzz"))
}

/// Fills `prefix` unless that has been done. It tries each of `installers` in turn, and leaves nothing of one that fails.
pub(crate) fn install(
    what: &str,
    prefix: &Path,
    installers: impl Iterator<Item = Installer>,
    tools: &str,
) -> Result<()> {
    let cache = cache()?;
    let unwritable = |cause| format!("{} cannot be written: {cause}", cache.display());
    fs::create_dir_all(&cache).map_err(unwritable)?;
    // Two checkouts may be set up at once.
    let lock = File::create(cache.join("libtorch.lock")).map_err(unwritable)?;
    lock.lock()?;
    if prefix.join(COMPLETE).exists() {
        return Ok(());
    }
    let clear = || if prefix.exists() { fs::remove_dir_all(prefix) } else { Ok(()) };
    clear()?;
    let mut failures: Vec<String> = Vec::new();
    for (name, mut installer) in installers {
        if let Some(cause) = failures.last() {
            eprintln!("{cause}, so {name} is tried instead");
        }
        eprintln!("Installing {what} with {name} into {}", prefix.display());
        // Standard output is kept for `demo --json`.
        match run(installer.stdin(Stdio::null()).stdout(std::io::stderr())) {
            Ok(()) => return Ok(fs::write(prefix.join(COMPLETE), "")?),
            Err(cause) => failures.push(cause.to_string()),
        }
        clear()?;
    }
    Err(if failures.is_empty() {
        format!("{what} is installed with {tools}, and none is on PATH")
    } else {
        failures.join("; ")
    }
    .into())
}

/// Each conda on `PATH`, set to install `package` from conda-forge.
pub(crate) fn condas(prefix: &Path, package: String) -> impl Iterator<Item = Installer> {
    let is_on_path = |name: &&str| {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|at| at.join(name).is_file())
    };
    ["micromamba", "mamba", "conda"].into_iter().filter(is_on_path).map(move |name| {
        let mut conda = Command::new(name);
        conda.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
        ]);
        conda.arg("--prefix").arg(prefix).arg(&package);
        (name, conda)
    })
}

/// pip, if there is one, with these `arguments`. It is looked for only when its turn comes.
pub(crate) fn pip(prefix: &Path, arguments: Vec<String>) -> impl Iterator<Item = Installer> {
    let pips: [&[&str]; 4] =
        [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];
    let works = |words: &&[&str]| {
        output_of(Command::new(words[0]).args(&words[1..]).arg("--version")).is_some()
    };
    pips.into_iter().filter(works).take(1).map(move |words| {
        let mut pip = Command::new(words[0]);
        // Only the C++ libraries are used, so the wheel need not suit this Python.
        pip.args(&words[1..]).args([
            "install",
            "--only-binary=:all:",
            "--python-version=3.12",
            "--target",
        ]);
        pip.arg(prefix).args(&arguments);
        ("pip", pip)
    })
}
