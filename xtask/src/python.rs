//! Builds the Python wheel, installs it in an environment of its own, and runs its tests.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use crate::checkout::{Checkout, Result, output_of, run};

const TOOLS: [&str; 9] = [
    "maturin",
    "pytest",
    "datasets",
    "pandas",
    "pillow",
    "nbclient",
    "ipykernel",
    "onnx",
    "pycocotools",
];
/// Only beside a PyTorch that is there: the one that pip would fetch brings gigabytes of CUDA.
const WITH_TORCH: [&str; 3] = ["keras", "timm", "transformers"];

pub(crate) fn test(checkout: &Checkout, arguments: &[OsString]) -> Result<()> {
    let target = env::var_os("CARGO_TARGET_DIR").map_or(checkout.root.join("target"), Into::into);
    let target = std::path::absolute(target)?;
    let (home, wheels) = (target.join("python-test"), target.join("python-wheel"));
    let mut base = Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
    if !home.exists() {
        run(base.args(["-m", "venv", "--system-site-packages"]).arg(&home))?;
    }
    let python = |words: &[&str]| {
        let mut python = Command::new(home.join("bin/python"));
        checkout.prepare(&mut python).args(words).current_dir(&checkout.root);
        python
    };
    let has_torch = output_of(&mut python(&["-c", "import torch, torchvision"])).is_some();
    if !has_torch {
        eprintln!(
            "This Python has no torch and torchvision, so their tests are skipped. For another, set PYTHON and remove {}",
            home.display()
        );
    }
    let install = || python(&["-m", "pip", "install", "--quiet", "--no-compile"]);
    run(install().args(TOOLS).args(WITH_TORCH.iter().filter(|_| has_torch)))?;
    if wheels.exists() {
        fs::remove_dir_all(&wheels)?;
    }
    run(python(&["-m", "maturin", "build", "--profile", "dev", "--auditwheel", "skip", "--out"])
        .arg(&wheels))?;
    let wheel = fs::read_dir(&wheels)?.next().ok_or("maturin made no wheel")??.path();
    run(install().args(["--force-reinstall", "--no-deps"]).arg(&wheel))?;
    run(install().arg(&wheel))?;
    run(python(&["-m", "pytest"])
        .args(arguments)
        .env("CAGFUZZ", target.join("debug/cagfuzz"))
        .env("HF_HUB_OFFLINE", "1"))
}
