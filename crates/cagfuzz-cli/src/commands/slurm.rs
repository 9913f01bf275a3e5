//! Submits a campaign as three Slurm jobs. Slurm does all the scheduling, and files carry all the rest.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cagfuzz::{Error, Result, RunFolder, Shard, write_bytes};
use clap::Args;
use serde_json::json;

use super::fuzz::Fuzz;
use crate::Common;
use crate::args::{self, shell_line, without_flag};
use crate::ui::{Report, Ui};

const SCRIPT_START: &[u8] = b"#!/bin/sh\ncd ";

#[derive(Args)]
pub(crate) struct Slurm {
    /// The number of tasks in the job array
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=Shard::MAX_COUNT as i64))]
    shards: u32,
    /// The most tasks of the array that run at a time
    #[arg(long, value_name = "N")]
    at_once: Option<NonZeroU32>,
    /// More options for sbatch, for all three jobs, such as '--partition=cpu --time=2:00:00'; repeatable
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Check everything and write the job scripts, but submit nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    fuzz: Fuzz,
}

/// One job: its name, what its script runs, and its own options for sbatch.
struct Job(&'static str, Vec<u8>, Vec<String>);

impl Slurm {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let fuzz = &self.fuzz;
        if fuzz.shard.is_some() || fuzz.prepare_only || fuzz.prepared.is_some() {
            return Err(Error::invalid(
                "`slurm` sets --shard, --prepare-only and --prepared itself; give `--shards N`",
            ));
        }
        if self.shards as usize > fuzz.task.seeds() {
            return Err(Error::invalid(format!(
                "{} shards are more than the {} seeds",
                self.shards,
                fuzz.task.seeds()
            )));
        }
        let mut options = self
            .sbatch
            .iter()
            .map(|text| args::split_words(text))
            .collect::<Result<Vec<_>>>()?
            .concat();
        // sbatch takes any start of a long option that is no other's.
        if options.iter().any(|word| word.starts_with("--ar") || word.starts_with("-a")) {
            return Err(Error::invalid(
                "`slurm` sets sbatch's --array itself, for the search alone; give `--shards N`, and `--at-once N` to limit the tasks that run at a time",
            ));
        }
        options.splice(0..0, common.threads.map(|threads| format!("--cpus-per-task={threads}")));
        // A mistake should show now, not after a wait in the queue. This also fetches any weights.
        let ready = fuzz.open(common, ui)?;
        let (out, work) = self.folders()?;
        let mut inputs = ready.inputs();
        [&out, &work].into_iter().try_for_each(|folder| inputs.check_folder(folder, &[""]))?;
        let jobs = self.jobs(common, &out, &work)?;
        let claim = |Job(name, ..): &Job| inputs.claim(&work.join(format!("{name}.sh")), is_script);
        let scripts = jobs.iter().map(claim).collect::<Result<Vec<_>>>()?;
        if work.join("prepared").exists() {
            RunFolder::create_or_resume(work.join("prepared"), fuzz.setup(&ready, ui)?)?;
        }

        let (mut lines, mut ids) = (Vec::new(), serde_json::Map::new());
        let mut submitted: Vec<String> = Vec::new();
        for (Job(name, command, own), mut claim) in jobs.into_iter().zip(scripts) {
            claim.write(|path| write_script(path, &command))?;
            let script = claim.path();
            if self.dry_run {
                lines.push(format!("Wrote {}", script.display()));
                continue;
            }
            let after = submitted.last().map(|id| {
                [format!("--dependency=afterok:{id}"), "--kill-on-invalid-dep=yes".into()]
            });
            let options = [options.clone(), own, after.into_iter().flatten().collect()].concat();
            let id = submit(name, script, &work, &options).inspect_err(|_| cancel(&submitted))?;
            lines.push(format!("Submitted {name} as job {id}."));
            ids.insert(name.into(), json!(id));
            submitted.push(id);
        }
        lines.push(format!(
            "Shards and logs go to {}, and the merged run to {}.",
            work.display(),
            out.display()
        ));
        let json = json!({"jobs": ids, "shards": self.shards, "work": work.display().to_string(), "out": out.display().to_string()});
        Ok(Report { lines, json, passed: true })
    }

    /// The merged run's folder, and beside it the one that the jobs work in.
    fn folders(&self) -> Result<(PathBuf, PathBuf)> {
        let given = &self.fuzz.out;
        let out: PathBuf = std::path::absolute(given)
            .map_err(|cause| Error::file(given, cause))?
            .components()
            .collect();
        let mut name = out
            .file_name()
            .ok_or_else(|| Error::file(given, "has no name of its own; give `--out` a new folder"))?
            .to_owned();
        name.push("-shards");
        let work = out.with_file_name(name);
        let holds_files = |folder: &Path| {
            folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
        };
        let submitted_before = is_script(&work.join("prepare.sh"));
        if holds_files(&out) && !(submitted_before && RunFolder::read(&out).is_ok()) {
            return Err(Error::file(
                given,
                "already holds files, which are left as they are; give `--out` a new or empty folder",
            ));
        }
        if holds_files(&work) && !submitted_before {
            return Err(Error::file(
                &work,
                "is where the shards would go, but holds other files; give another `--out`",
            ));
        }
        Ok((out, work))
    }

    fn jobs(&self, common: &Common, out: &Path, work: &Path) -> Result<[Job; 3]> {
        let program = std::env::current_exe().map_err(|cause| {
            Error::invalid(format!("cannot tell where this program is: {cause}"))
        })?;
        let mut flags = ["shards", "at-once", "sbatch", "out", "fail-above"]
            .iter()
            .fold(common.words[1..].to_vec(), |words, name| without_flag(&words, name));
        // Only flags that every command takes can stand before the command's name, and none has it as a value.
        flags.remove(flags.iter().position(|word| word == "slurm").unwrap_or(0));
        flags.retain(|word| word != "--dry-run");
        let line = |command: &str, rest: Vec<OsString>| {
            shell_line([program.clone().into(), command.into()].into_iter().chain(rest))
        };
        let fuzz = |rest: &[OsString]| line("fuzz", [&flags, rest].concat());
        let prepared = OsString::from(work.join("prepared"));

        let prepare = fuzz(&["--prepare-only".into(), "--out".into(), prepared.clone()]);
        let mut search =
            fuzz(&["--prepared".into(), prepared, "--out".into(), work.join("shard-").into()]);
        search.extend(
            format!("\"$SLURM_ARRAY_TASK_ID\" --shard \"$SLURM_ARRAY_TASK_ID/{}\"", self.shards)
                .bytes(),
        );
        let mut to_merge: Vec<OsString> =
            (0..self.shards).map(|index| work.join(format!("shard-{index}")).into()).collect();
        to_merge.extend(["--out".into(), out.into()]);
        to_merge
            .extend(self.fuzz.verdict.fail_above.map(|rate| format!("--fail-above={rate}").into()));
        let limit = self.at_once.map(|most| format!("%{most}")).unwrap_or_default();
        Ok([
            Job("prepare", prepare, vec!["--output=prepare.log".into()]),
            Job(
                "search",
                search,
                vec![
                    format!("--array=0-{}{limit}", self.shards - 1),
                    "--output=shard-%a.log".into(),
                ],
            ),
            Job("merge", line("merge", to_merge), vec!["--output=merge.log".into()]),
        ])
    }
}

/// `exec` lets Slurm's signals reach the command itself.
fn write_script(path: &Path, command: &[u8]) -> Result<()> {
    let here = std::env::current_dir().map_err(|cause| Error::file(".", cause))?;
    write_bytes(
        path,
        [SCRIPT_START, &shell_line([here]), b" || exit 2\nexec ", command, b"\n"].concat(),
    )
}

fn is_script(path: &Path) -> bool {
    let script = std::fs::read(path).unwrap_or_default();
    script.starts_with(SCRIPT_START)
        && String::from_utf8_lossy(&script).contains(" || exit 2\nexec ")
}

/// Returns the job's id. It starts in `work`, so that the names of its logs hold none of the user's text.
fn submit(name: &str, script: &Path, work: &Path, options: &[String]) -> Result<String> {
    let mut sbatch = Command::new("sbatch");
    sbatch.current_dir(work).env_remove("SBATCH_ARRAY_INX").args([
        "--parsable",
        "--requeue",
        "--open-mode=append",
        &format!("--job-name=cagfuzz-{name}"),
    ]);
    let output = sbatch.args(options).arg(script).stdin(Stdio::null()).output().map_err(|cause| {
        Error::invalid(format!("sbatch cannot be started ({cause}); run this where Slurm is installed, or write the scripts alone with --dry-run"))
    })?;
    // `--parsable` prints the id, and after a semicolon the cluster's name if there are several.
    let printed = String::from_utf8_lossy(&output.stdout);
    let id = printed
        .lines()
        .last()
        .and_then(|line| line.trim().split(';').next())
        .filter(|id| id.parse::<u64>().is_ok());
    id.filter(|_| output.status.success()).map(str::to_owned).ok_or_else(|| {
        Error::invalid(format!(
            "sbatch refused the {name} job: {}",
            format!("{printed}{}", String::from_utf8_lossy(&output.stderr)).trim()
        ))
    })
}

/// Takes back the jobs of a campaign that could not be submitted whole.
fn cancel(ids: &[String]) {
    if !ids.is_empty()
        && !Command::new("scancel").args(ids).status().is_ok_and(|status| status.success())
    {
        crate::ui::say(format_args!(
            "warning: jobs {} were submitted, and could not be cancelled",
            ids.join(", ")
        ));
    }
}
