//! Times the coverage kernels beside dnn-tip, numpy and PyTorch.

use std::env;
use std::process::Command;

use crate::checkout::{Checkout, Result, run};

/// Installs the peers into a virtual environment under `target`, and runs the benchmark with it.
pub(crate) fn compare(checkout: &Checkout) -> Result<()> {
    let environment = checkout.root.join("target/peers");
    let base = env::var_os("PYTHON").unwrap_or("python3".into());
    // PyTorch is gigabytes, so one that is already installed is used.
    run(Command::new(base)
        .args(["-m", "venv", "--clear", "--system-site-packages"])
        .arg(&environment))?;
    let python = environment.join(if cfg!(windows) { "Scripts/python" } else { "bin/python" });
    run(Command::new(&python).args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "dnn-tip==0.1.1",
        "numpy",
        "torch",
    ]))?;
    let mut bench = checkout.cargo("bench");
    bench.args(["--package", "cagfuzz", "--no-default-features", "--bench", "coverage"]);
    run(bench.env("CAGFUZZ_PEERS", python))
}
