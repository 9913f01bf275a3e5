//! Chooses a libtorch and an ONNX Runtime, links the checkout to them, and fetches the gate's weights.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cagfuzz_hub::{GATE_WEIGHTS, Hub};
use cagfuzz_link::{check_cuda, check_libtorch, wanted_libtorch};

use crate::checkout::{self, Checkout, Result, output_of};
use crate::libtorch::{self, Build};

/// Finds the package without importing it, which takes seconds.
const FIND_PYTORCH: &str =
    "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";

pub(crate) fn run(checkout: &Checkout, build: Build) -> Result<()> {
    if env::var_os("CXX").is_none() && output_of(Command::new("c++").arg("--version")).is_none() {
        return Err(
            "building against libtorch needs a C++ compiler: install g++, or set CXX".into()
        );
    }
    let lockfile = fs::read_to_string(checkout.root.join("Cargo.lock"))?;
    let wanted = wanted_libtorch(&lockfile)
        .ok_or("Cargo.lock holds no tch release whose libtorch is known")?;
    let link = checkout.libtorch_link();
    let libtorch = match find(&link, wanted, build) {
        Some(found) => found,
        None => libtorch::into_cache(wanted, build)?,
    };
    let libtorch = libtorch.canonicalize()?;
    let version = check(&libtorch, wanted, build)?;
    if link.canonicalize().ok().as_ref() != Some(&libtorch) {
        relink(checkout, &libtorch)?;
    }
    let kind = if check_cuda(&libtorch.join("lib")).is_ok() { ", with CUDA," } else { "" };
    eprintln!("Using libtorch {version}{kind} in {}", libtorch.display());
    match crate::onnxruntime::set_up(checkout) {
        Ok(library) => eprintln!("Using ONNX Runtime in {}", library.display()),
        Err(cause) => eprintln!(
            "warning: {cause}. Without ONNX Runtime some models run more slowly, and some ONNX files not at all. ORT_DYLIB_PATH may name one."
        ),
    }
    fetch_weights()
}

/// Its full version, or why it will not do.
fn check(folder: &Path, wanted: &str, build: Build) -> std::result::Result<String, String> {
    let version = check_libtorch(folder, Some(wanted))?;
    if build == Build::Cuda {
        check_cuda(&folder.join("lib"))?;
    }
    Ok(version)
}

/// The first of the right version among `LIBTORCH`, the last choice, and Python's PyTorch.
fn find(link: &Path, wanted: &str, build: Build) -> Option<PathBuf> {
    let suits = |folder: &PathBuf, source: &str, advice: &str| {
        let verdict = check(folder, wanted, build);
        verdict.inspect_err(|reason| eprintln!("Not using {source}: {reason}.{advice}")).is_ok()
    };
    // Cargo sets the variable to the link when the user has not set it.
    let given = env::var_os("LIBTORCH").map(PathBuf::from).filter(|given| given != link);
    let given = given
        .filter(|given| suits(given, "LIBTORCH", " Unset it before running plain cargo commands."));
    let linked = || check(link, wanted, build).is_ok().then(|| link.to_owned());
    let installed = || {
        let found = ["python3", "python"]
            .iter()
            .find_map(|python| output_of(Command::new(python).args(["-c", FIND_PYTORCH])));
        found.map(PathBuf::from).filter(|found| suits(found, "the installed PyTorch", ""))
    };
    given.or_else(linked).or_else(installed)
}

fn relink(checkout: &Checkout, libtorch: &Path) -> Result<()> {
    let link = checkout.libtorch_link();
    if link.is_symlink() {
        // Cargo sees the same path as before, and would keep what it built against the old target.
        for profile in ["dev", "release"] {
            checkout::run(checkout.cargo("clean").args([
                "--quiet",
                "--package",
                "torch-sys",
                "--profile",
                profile,
            ]))?;
        }
        fs::remove_file(&link)?;
    }
    let linked = std::os::unix::fs::symlink(libtorch, &link);
    Ok(linked.map_err(|cause| {
        format!("{} cannot be made a link to libtorch: {cause}", link.display())
    })?)
}

fn fetch_weights() -> Result<()> {
    let (hub, (repository, file)) = (Hub::from_env()?, GATE_WEIGHTS);
    if hub.cached(repository, file)?.is_none() {
        eprintln!("Fetching the gate's weights, {repository}");
        hub.fetch(repository, file, &mut |_, _| {}).map_err(|cause| {
            format!("libtorch is ready, but {cause}. Without a network, bring that file and run `cargo run --release -- demo --features FILE`")
        })?;
    }
    Ok(())
}
