//! The `cagfuzz` command.

mod args;
mod commands;
mod ui;

use std::num::NonZeroU16;
use std::process::ExitCode;

use cagfuzz::torch::Device;
use cagfuzz::{Error, Result};
use clap::{Args, Parser, Subcommand};

use commands::{aeg, check, demo, fuzz, train};
use ui::{Report, Ui};

/// Finds small changes to images that make a classifier fail.
#[derive(Parser)]
#[command(name = "cagfuzz", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole campaign on the bundled sample
    Demo(demo::Demo),
    /// Check that a model and data will give true results
    Check(check::Check),
    /// Measure the coverage of a test set, and rank its inputs
    Coverage(Box<commands::coverage::Coverage>),
    /// Search for a model's failures
    Fuzz(Box<fuzz::Fuzz>),
    /// Train a built-in architecture
    Train(train::Train),
    /// Work with the CycleGAN generator
    #[command(subcommand)]
    Aeg(aeg::Command),
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
struct Common {
    /// The number that every random choice derives from
    #[arg(long, global = true, default_value_t = 0, value_name = "S")]
    seed: u64,
    /// Threads to use, at most 1024 [default: one a core]
    #[arg(long, global = true, value_name = "N", value_parser = args::threads)]
    threads: Option<NonZeroU16>,
    /// Where networks run: auto, cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    json: bool,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    match run(&cli).and_then(|report| report.print(cli.common.json)) {
        Ok(code) => code,
        Err(error) => {
            ui::say(format_args!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

fn run(Cli { command, common }: &Cli) -> Result<Report> {
    if let Some(threads) = common.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get().into());
        pool.build_global()
            .map_err(|cause| Error::invalid(format!("cannot start {threads} threads: {cause}")))?;
    }
    let ui = &mut Ui::default();
    match command {
        Command::Demo(demo) => demo.run(common, ui),
        Command::Check(check) => check.run(common, ui),
        Command::Coverage(coverage) => coverage.run(common, ui),
        Command::Fuzz(fuzz) => fuzz.run(common, ui),
        Command::Train(train) => train.run(common, ui),
        Command::Aeg(aeg::Command::Train(train)) => train.run(common, ui),
    }
}
