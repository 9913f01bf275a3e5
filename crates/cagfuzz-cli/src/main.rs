//! The `cagfuzz` command.

mod args;
mod commands;
mod stop;
mod ui;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::process::ExitCode;

use cagfuzz::torch::Device;
use cagfuzz::{Error, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use commands::{aeg, check, compare, demo, fuzz, harden, replay, slurm, stored, train, transfer};
use ui::{Report, Ui};

/// Finds small changes to images that make a classifier fail.
#[derive(Parser)]
// The last of a repeated flag wins, so that a remedy can be pasted at the end of a command.
#[command(name = "cagfuzz", version, args_override_self = true)]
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
    /// Write a run's report and findings again
    Report(stored::Rewrite),
    /// Run a run's findings again; exit 1 if any still fails
    Replay(replay::Replay),
    /// Count how many of a run's findings fool other models
    Transfer(transfer::Transfer),
    /// Run generators and guides side by side, at one budget and one gate
    Compare(Box<compare::Compare>),
    /// Retrain a model on its own failures, and judge whether that helped
    Harden(Box<harden::Harden>),
    /// Attack a model within a budget, and measure the examples
    Attack(commands::attack::Attack),
    /// Measure a run's findings as an attack's examples are measured
    Metrics(commands::metrics::Metrics),
    /// Estimate robustness with no attack: CLEVER and the Lipschitz bound
    Robustness(Box<commands::robustness::Robustness>),
    /// Measure every metric over many models, and how the metrics correlate
    Study(commands::study::Study),
    /// Correlate the numeric columns of a table
    Correlate(commands::correlate::Correlate),
    /// Join the shards of a campaign or a study
    Merge(stored::Merge),
    /// Submit a campaign to Slurm, in shards
    Slurm(Box<slurm::Slurm>),
    /// Train a built-in architecture
    Train(train::Train),
    /// Work with the CycleGAN generator
    #[command(subcommand)]
    Aeg(aeg::Command),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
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
    #[arg(long = "device", global = true, default_value = "auto", value_name = "DEVICE")]
    device_name: String,
    #[arg(skip = Device::CPU)]
    device: Device,
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    json: bool,
    /// The whole command line, with the flags from any `--config` in it.
    #[arg(skip)]
    words: Vec<OsString>,
}

impl Common {
    /// The command line as a user would type it again.
    fn line(&self) -> String {
        let words = std::iter::once("cagfuzz".into()).chain(self.words.iter().skip(1).cloned());
        String::from_utf8_lossy(&args::shell_line(words)).into()
    }
}

fn main() -> ExitCode {
    let outcome =
        args::config::expand(Cli::command(), std::env::args_os().collect()).and_then(|words| {
            let mut cli = Cli::parse_from(&words);
            cli.common.words = words;
            cli.common.device = device(&cli)?;
            let mut ui = Ui::default();
            let report = run(&cli, &mut ui)?;
            let code = report.print(cli.common.json, &mut ui)?;
            // A run that a signal cut short must not pass for done, or a dependent job would start.
            Ok(stop::exit_code()
                .filter(|_| report.json["finished"] == false)
                .map_or(code, ExitCode::from))
        });
    match outcome {
        Ok(code) => code,
        Err(error) => {
            ui::say(format_args!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

fn device(Cli { command, common }: &Cli) -> Result<Device> {
    match common.device_name.parse() {
        // The GPU is for the jobs, and need not be where they are submitted from.
        Ok(_) | Err(Error::Unsupported(_)) if matches!(command, Command::Slurm(_)) => {
            Ok(Device::CPU)
        }
        Ok(device) if device != Device::CPU => {
            ui::say(format_args!("Running on {device}."));
            Ok(device)
        }
        other => other,
    }
}

fn run(Cli { command, common }: &Cli, ui: &mut Ui) -> Result<Report> {
    if let Some(threads) = common.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get().into());
        pool.build_global()
            .map_err(|cause| Error::invalid(format!("cannot start {threads} threads: {cause}")))?;
    }
    match command {
        Command::Demo(demo) => demo.run(common, ui),
        Command::Check(check) => check.run(common, ui),
        Command::Coverage(coverage) => coverage.run(common, ui),
        Command::Fuzz(fuzz) => fuzz.run(common, ui),
        Command::Report(report) => report.run(ui),
        Command::Replay(replay) => replay.run(common, ui),
        Command::Transfer(transfer) => transfer.run(common, ui),
        Command::Compare(compare) => compare.run(common, ui),
        Command::Harden(harden) => harden.run(common, ui),
        Command::Attack(attack) => attack.run(common, ui),
        Command::Metrics(metrics) => metrics.run(common, ui),
        Command::Robustness(robustness) => robustness.run(common, ui),
        Command::Study(study) => study.run(common, ui),
        Command::Correlate(correlate) => correlate.run(common, ui),
        Command::Merge(merge) => merge.run(ui),
        Command::Slurm(slurm) => slurm.run(common, ui),
        Command::Completions { shell } => Ok(completions(*shell)),
        Command::Train(train) => train.run(common, ui),
        Command::Aeg(aeg::Command::Train(train)) => train.run(common, ui),
    }
}

fn completions(shell: clap_complete::Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cagfuzz", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    Report { json: serde_json::json!({"script": script}), lines: vec![script], passed: true }
}
