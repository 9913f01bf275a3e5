//! The `cagfuzz` command. It turns flags into a [`Spec`](cagfuzz::Spec), runs that, and prints the report.

mod commands;
mod flags;
mod given;
mod shell;
mod slurm;
mod stop;
mod study;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use cagfuzz::spec::{Host, Job, Report};
use cagfuzz::torch::Device;
use cagfuzz::{Error, Event, Result};
use cagfuzz_study::Study;
use clap::ArgMatches;

use given::Given;
use ui::Ui;

const MAX_THREADS: usize = 1024;

fn main() -> ExitCode {
    let words = Vec::from_iter(std::env::args_os());
    let mut root = commands::all();
    if words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--config")) {
        // The file may hold what is required.
        let optional = |own: clap::Command| own.mut_args(|flag| flag.required(false));
        root = root.mut_subcommands(|own| optional(own).mut_subcommands(optional));
    }
    let matches = root.try_get_matches_from_mut(&words).unwrap_or_else(|cause| cause.exit());
    let (mut command, mut matches, mut names) = (&root, &matches, Vec::new());
    while let Some((own, inner)) =
        matches.subcommand().and_then(|(name, inner)| Some((command.find_subcommand(name)?, inner)))
    {
        (command, matches) = (own, inner);
        names.push(own.get_name());
    }
    let name = names.join(" ");
    Given::new(command, matches)
        .and_then(|given| run(&name, given, matches, &words))
        .unwrap_or_else(|error| {
            let wording = if name == "study" { study::wording } else { shell::as_flags };
            ui::say(format_args!("error: {}", error.worded(&wording)));
            ExitCode::from(2)
        })
}

fn run(name: &str, mut given: Given, matches: &ArgMatches, words: &[OsString]) -> Result<ExitCode> {
    let (json, threads) = (given.take("json")?.unwrap_or(false), given.take("threads")?);
    threads.map_or(Ok(()), start_threads)?;
    stop::survive_file_size_limit()?;
    let mut ui = Ui::default();
    let report = match name {
        "completions" => completions(matches),
        "slurm" => slurm::submit("fuzz", given, threads, &mut ui)?,
        "slurm sweep" => slurm::submit("sweep", given, threads, &mut ui)?,
        "study" => study::run(given, matches, &mut ui)?,
        _ => run_job(name, given, words, &mut ui)?,
    };
    ui.print(&report, json)?;
    // A run that a signal cut short must not pass for done, or a dependent job would start.
    let stopped = stop::exit_code().filter(|_| report.json["finished"] == false);
    Ok(stopped.unwrap_or(u8::from(!report.passed)).into())
}

fn run_job(name: &str, given: Given, words: &[OsString], ui: &mut Ui) -> Result<Report> {
    let spec = given.spec(name)?;
    match &spec.job {
        Job::Merge(merge) if merge.shards.iter().any(Study::is_in) => {
            return study::merge(merge, ui);
        }
        Job::Fuzz(fuzz) if fuzz.out.is_none() => return Err(Error::invalid("--out is required")),
        Job::Sweep(sweep) if sweep.out.is_none() => {
            return Err(Error::invalid("--out is required"));
        }
        _ => {}
    }
    if let Some(device) = spec.device.parse().ok().filter(|&device: &Device| device != Device::CPU)
    {
        ui::say(format_args!("Running on {device}."));
    }
    // Until a campaign with a folder has had a round, there is nothing to lose, and a signal ends the process.
    let mut listen = matches!(spec.job, Job::Fuzz(_) | Job::Demo(_));
    let on_event = &mut |event: Event<'_>| {
        if matches!(event, Event::Round(_)) && std::mem::take(&mut listen) {
            stop::listen().unwrap_or_else(|cause| ui.warn(cause));
        }
        ui.show(event);
    };
    let line = shell::line(["cagfuzz".into()].iter().chain(&words[1..]));
    let host = Host::new(on_event).wording(shell::as_flags).stop_when(stop::requested());
    spec.run_for(host.command(String::from_utf8_lossy(&line)))
}

fn start_threads(threads: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&threads) {
        return Err(Error::invalid(format!("give --threads a number from 1 to {MAX_THREADS}")));
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global()
        .map_err(|cause| Error::context(format!("cannot start {threads} threads"), cause))
}

fn completions(matches: &ArgMatches) -> Report {
    let mut script = Vec::new();
    if let Some(&shell) = matches.get_one::<clap_complete::Shell>("shell") {
        clap_complete::generate(shell, &mut commands::all(), "cagfuzz", &mut script);
    }
    let script = String::from_utf8_lossy(&script).into_owned();
    Report::new(vec![script.clone()], serde_json::json!({"script": script}))
}
