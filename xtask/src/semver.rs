//! Compares the libraries' public API with that of an earlier commit.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use crate::checkout::{Checkout, Result, output_of, run};

pub(crate) fn check(checkout: &Checkout, commit: &OsStr) -> Result<()> {
    if output_of(checkout.cargo("semver-checks").arg("--version")).is_none() {
        return Err(
            "this needs cargo-semver-checks: `cargo install --locked cargo-semver-checks`".into()
        );
    }
    let host = output_of(Command::new("rustc").args(["--print", "host-tuple"]))
        .ok_or("rustc does not run")?;
    // Nothing is linked, so these settings stand in for the build scripts that compile C and C++.
    // SQLite's must run, because it also writes the bindings.
    let folder = checkout.root.join("target/semver");
    fs::create_dir_all(folder.join(".cargo"))?;
    let overrides =
        ["tch", "zstd"].map(|library| format!("[target.{host}.{library}]\nrustc-link-lib = []\n"));
    fs::write(folder.join(".cargo/config.toml"), overrides.concat())?;

    let mut cargo = checkout.cargo("semver-checks");
    cargo.current_dir(&folder).arg("--manifest-path").arg(checkout.root.join("Cargo.toml"));
    // A minor release may only add, whatever the version numbers say.
    run(cargo.args(["--workspace", "--release-type", "minor", "--baseline-rev"]).arg(commit))
}
