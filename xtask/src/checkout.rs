//! The checkout that this runs in, and cargo within it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) struct Checkout {
    pub(crate) root: PathBuf,
}

impl Checkout {
    pub(crate) fn current() -> Self {
        // Read at run time too, in case the checkout has moved since this was built.
        let xtask = env::var_os("CARGO_MANIFEST_DIR")
            .map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
        Self { root: xtask.parent().unwrap_or(Path::new("..")).to_owned() }
    }

    /// The link that `.cargo/config.toml` gives as `LIBTORCH`.
    pub(crate) fn libtorch_link(&self) -> PathBuf {
        self.root.join(".libtorch")
    }

    /// A cargo command that uses the libtorch which set-up chose, and no other.
    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        self.prepare(&mut cargo).arg(subcommand);
        cargo
    }

    /// Gives the same environment to a program that runs cargo.
    pub(crate) fn prepare<'c>(&self, cargo: &'c mut Command) -> &'c mut Command {
        cargo.env("LIBTORCH", self.libtorch_link());
        for other_choice in ["LIBTORCH_USE_PYTORCH", "LIBTORCH_INCLUDE", "LIBTORCH_LIB"] {
            cargo.env_remove(other_choice);
        }
        // Build scripts watch these. Passed on, they would make a plain cargo command rebuild.
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| {
                name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
            }) {
                cargo.env_remove(name);
            }
        }
        cargo
    }

    /// The `cagfuzz` binary, built if need be.
    pub(crate) fn cagfuzz(&self) -> Command {
        let mut cargo = self.cargo("run");
        cargo.arg("--manifest-path").arg(self.root.join("Cargo.toml"));
        // This package alone has the features that `cargo install` picks, so the two share a build.
        cargo.args(["--package", "cagfuzz-cli", "--release", "--"]);
        cargo
    }
}

/// Runs a command with this program's own input and output.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} failed ({status})").into()),
        Err(cause) => Err(format!("{program} could not be started: {cause}").into()),
    }
}

/// What a command prints, if it starts and succeeds.
pub(crate) fn output_of(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
