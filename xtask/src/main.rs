//! Commands for a checkout of CAGFuzz, run as `cargo xtask COMMAND`.
#![allow(clippy::print_stderr, reason = "this is a command-line tool")]

mod assets;
mod checkout;
mod installation;
mod installers;
mod libtorch;
mod onnxruntime;
mod peers;
mod python;
mod semver;
mod setup;
mod slurm;

use std::env;
use std::process::ExitCode;

use checkout::Checkout;
use libtorch::Build;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  setup [--cuda] find or install libtorch and ONNX Runtime, and fetch the gate's weights
  install [ARGS] set up, then install the command with `cargo install ARGS`
  demo [ARGS]    set up, then run `cagfuzz demo ARGS`
  test [ARGS]    set up, then run `cargo test --workspace ARGS` with the hub offline, and the Python tests
  python [ARGS]  build the wheel, and run `pytest ARGS` on it with $PYTHON or python3
  check-install  package the last commit, and use it from outside the checkout, as packages and by git
  semver COMMIT  check that nothing public in that commit has been changed or removed
  peers          time the coverage kernels beside dnn-tip, numpy and PyTorch, with $PYTHON or python3
  slurm          start a Slurm of one node on loopback, run the cluster test on it, and stop it
  assets [DIR]   make the demo's sample and model again from the Fashion-MNIST files in DIR
                 (by default, where Debian's dataset-fashion-mnist puts them)";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let command = arguments.first().and_then(|command| command.to_str()).unwrap_or_default();
    let checkout = Checkout::current();
    let set_up = || setup::run(&checkout, Build::Any);
    let outcome = match (command, arguments.get(1..).unwrap_or_default()) {
        ("setup", []) => set_up(),
        ("setup", [flag]) if flag == "--cuda" => setup::run(&checkout, Build::Cuda),
        ("install", rest) => set_up().and_then(|()| installation::install(&checkout, rest)),
        ("check-install", []) => set_up().and_then(|()| installation::check(&checkout)),
        ("semver", [commit]) => set_up().and_then(|()| semver::check(&checkout, commit)),
        ("peers", []) => peers::compare(&checkout),
        ("slurm", []) => set_up().and_then(|()| slurm::test(&checkout)),
        ("demo", rest) => {
            set_up().and_then(|()| checkout::run(checkout.cagfuzz().arg("demo").args(rest)))
        }
        ("test", rest) => set_up().and_then(|()| {
            checkout::run(
                checkout.cargo("test").arg("--workspace").args(rest).env("HF_HUB_OFFLINE", "1"),
            )?;
            python::test(&checkout, &[])
        }),
        ("python", rest) => set_up().and_then(|()| python::test(&checkout, rest)),
        ("assets", folder @ ([] | [_])) => {
            set_up().and_then(|()| assets::make(&checkout, folder.first()))
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(if matches!(command, "help" | "--help" | "-h") { 0 } else { 2 });
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
