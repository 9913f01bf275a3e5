//! Submits a campaign or a sweep as Slurm jobs. Slurm does all the scheduling, and files carry all the rest.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cagfuzz::spec::{self, Host, Rate, Report};
use cagfuzz::sweep::SweepFolder;
use cagfuzz::torch::Device;
use cagfuzz::{Error, Result, RunFolder, Shard, Spec, write_bytes};
use serde_json::json;

use crate::given::Given;
use crate::shell;
use crate::ui::Ui;

const SCRIPT_START: &[u8] = b"#!/bin/sh\ncd ";
const SPEC_START: &str = "# Written by `cagfuzz slurm`, for its jobs.\n";

/// One job: its name, what its script runs, and its own options for sbatch.
struct Job(&'static str, Vec<u8>, Vec<String>);

/// How a campaign is split, and where its parts go.
struct Plan {
    shards: usize,
    at_once: Option<NonZeroUsize>,
    threads: Option<usize>,
    /// The flags that only the merge is given.
    verdict: Vec<OsString>,
    /// The merged run's folder.
    out: PathBuf,
    /// Beside it, the one that the jobs work in.
    work: PathBuf,
}

pub(crate) fn submit(
    job: &str,
    mut given: Given,
    threads: Option<usize>,
    ui: &mut Ui,
) -> Result<Report> {
    let (shards, at_once) =
        (given.take("shards")?.map_or(4, NonZeroUsize::get), given.take("at_once")?);
    let dry_run = given.take("dry_run")?.unwrap_or(false);
    let options = sbatch_options(&given.take_all("sbatch")?, threads)?;
    let mut spec = given.spec(job)?.absolute()?;
    let (out, verdict) = take_for_merge(&mut spec, shards)?;
    let (out, work) = folders(&out.ok_or_else(|| Error::invalid("--out is required"))?)?;
    let plan = Plan { shards, at_once, threads, verdict, out, work };
    let scripts = plan.write(&spec, ui)?;

    let (mut lines, mut ids) = (Vec::new(), serde_json::Map::new());
    let mut submitted: Vec<String> = Vec::new();
    for (Job(name, _, own), script) in scripts {
        if dry_run {
            lines.push(format!("Wrote {}", script.display()));
            continue;
        }
        let after = submitted
            .last()
            .map(|id| [format!("--dependency=afterok:{id}"), "--kill-on-invalid-dep=yes".into()]);
        let options = [options.clone(), own, after.into_iter().flatten().collect()].concat();
        let id = sbatch(name, &script, &plan.work, &options).inspect_err(|_| cancel(&submitted))?;
        lines.push(format!("Submitted {name} as job {id}."));
        ids.insert(name.into(), json!(id));
        submitted.push(id);
    }
    let (work, out) = (plan.work.display().to_string(), plan.out.display().to_string());
    lines.push(format!("Shards and logs go to {work}, and the merged run to {out}."));
    Ok(Report::new(lines, json!({"jobs": ids, "shards": shards, "work": work, "out": out})))
}

/// Takes the folder out of `spec`, and the flags that belong to the merge.
fn take_for_merge(spec: &mut Spec, shards: usize) -> Result<(Option<PathBuf>, Vec<OsString>)> {
    match &mut spec.job {
        _ if shards > Shard::MAX_COUNT => {
            Err(Error::invalid(format!("give at most {} --shards", Shard::MAX_COUNT)))
        }
        spec::Job::Fuzz(fuzz) if shards > fuzz.task.most_seeds() => Err(Error::invalid(format!(
            "{shards} shards are more than the {} seeds",
            fuzz.task.most_seeds()
        ))),
        spec::Job::Fuzz(fuzz)
            if fuzz.shard.is_none() && !fuzz.prepare_only && fuzz.prepared.is_none() =>
        {
            let flag =
                fuzz.fail_above.take().map(|Rate(rate)| format!("--fail-above={rate}").into());
            Ok((fuzz.out.take(), flag.into_iter().collect()))
        }
        spec::Job::Sweep(sweep) if sweep.shard.is_none() => {
            // With no requirement it stays, for the rehearsal to refuse.
            let junit = sweep.junit.take_if(|_| !sweep.require.is_empty());
            Ok((
                sweep.out.take(),
                junit.into_iter().flat_map(|path| ["--junit".into(), path.into()]).collect(),
            ))
        }
        _ => Err(Error::invalid(
            "`slurm` sets --shard, --prepare-only and --prepared itself; give `--shards N`",
        )),
    }
}

fn sbatch_options(given: &[String], threads: Option<usize>) -> Result<Vec<String>> {
    let options = given.iter().map(|text| shell::split(text)).collect::<Result<Vec<_>>>()?.concat();
    // sbatch takes any start of a long option that is no other's.
    if options.iter().any(|word| word.starts_with("--ar") || word.starts_with("-a")) {
        return Err(Error::invalid(
            "`slurm` sets sbatch's --array itself, for the search alone; give `--shards N`, and `--at-once N` to limit the tasks that run at a time",
        ));
    }
    Ok(threads
        .map(|threads| format!("--cpus-per-task={threads}"))
        .into_iter()
        .chain(options)
        .collect())
}

fn folders(given: &Path) -> Result<(PathBuf, PathBuf)> {
    let out: PathBuf = given.components().collect();
    let mut name = out
        .file_name()
        .ok_or_else(|| Error::file(given, "has no name of its own; give `--out` a new folder"))?
        .to_owned();
    name.push("-shards");
    let work = out.with_file_name(name);
    let holds_files = |folder: &Path| {
        folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    };
    let submitted_before = is_script(&work.join("merge.sh"));
    if holds_files(&out)
        && !(submitted_before && (RunFolder::read(&out).is_ok() || SweepFolder::is_at(&out)))
    {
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

impl Plan {
    /// Writes `spec` and a script for each job, once the campaign has been rehearsed.
    fn write(&self, spec: &Spec, ui: &mut Ui) -> Result<Vec<(Job, PathBuf)>> {
        // A mistake should show now, not after a wait in the queue. This also fetches any weights.
        let mut here = spec.clone();
        // The GPU is for the jobs, and need not be where they are submitted from.
        if matches!(spec.device.parse::<Device>(), Ok(_) | Err(Error::Unsupported(_))) {
            here.device = "cpu".into();
        }
        match &mut here.job {
            spec::Job::Fuzz(fuzz) => fuzz.out = Some(self.work.join("prepared")),
            spec::Job::Sweep(sweep) => {
                (sweep.out, sweep.shard) =
                    (Some(self.work.join("shard-0")), Some(Shard::new(0, self.shards)?))
            }
            _ => {}
        }
        let mut inputs =
            here.rehearse(Host::new(&mut |event| ui.show(event)).wording(shell::as_flags))?;
        [&self.out, &self.work]
            .into_iter()
            .try_for_each(|folder| inputs.check_folder(folder, &[""]))?;

        let is_spec = |path: &Path| {
            std::fs::read(path).is_ok_and(|text| text.starts_with(SPEC_START.as_bytes()))
        };
        let mut file = inputs.claim(&self.work.join("spec.toml"), is_spec)?;
        let jobs = self.jobs(spec.job.name(), file.path())?;
        let claim =
            |Job(name, ..): &Job| inputs.claim(&self.work.join(format!("{name}.sh")), is_script);
        let claims = jobs.iter().map(claim).collect::<Result<Vec<_>>>()?;
        let mut scripts = Vec::new();
        for (job, mut claim) in jobs.into_iter().zip(claims) {
            claim.write(|path| write_script(path, &job.1))?;
            scripts.push((job, claim.path().to_owned()));
        }
        file.write(|path| write_bytes(path, SPEC_START.to_owned() + &spec.to_toml()?))?;
        Ok(scripts)
    }

    fn jobs(&self, job: &str, spec: &Path) -> Result<Vec<Job>> {
        let program = std::env::current_exe()
            .map_err(|cause| Error::context("cannot tell where this program is", cause))?;
        let line = |command: &str, rest: Vec<OsString>| {
            shell::line([program.clone().into(), command.into()].into_iter().chain(rest))
        };
        let mut flags = vec!["--config".into(), spec.into()];
        flags.extend(self.threads.map(|threads| OsString::from(format!("--threads={threads}"))));
        let run = |rest: &[OsString]| line(job, [&flags, rest].concat());
        let Self { shards, work, out, .. } = self;
        let (mut jobs, mut shared) = (Vec::new(), Vec::new());
        if job == "fuzz" {
            let prepared = OsString::from(work.join("prepared"));
            let prepare = run(&["--prepare-only".into(), "--out".into(), prepared.clone()]);
            jobs.push(Job("prepare", prepare, vec!["--output=prepare.log".into()]));
            shared = vec!["--prepared".into(), prepared];
        }
        let mut search = run(&[shared, vec!["--out".into(), work.join("shard-").into()]].concat());
        search.extend(
            format!("\"$SLURM_ARRAY_TASK_ID\" --shard \"$SLURM_ARRAY_TASK_ID/{shards}\"").bytes(),
        );
        let mut to_merge: Vec<OsString> =
            (0..*shards).map(|index| work.join(format!("shard-{index}")).into()).collect();
        to_merge.extend(["--out".into(), out.into()]);
        to_merge.extend(self.verdict.clone());
        let limit = self.at_once.map(|most| format!("%{most}")).unwrap_or_default();
        let array =
            vec![format!("--array=0-{}{limit}", shards - 1), "--output=shard-%a.log".into()];
        jobs.push(Job("search", search, array));
        jobs.push(Job("merge", line("merge", to_merge), vec!["--output=merge.log".into()]));
        Ok(jobs)
    }
}

/// `exec` lets Slurm's signals reach the command itself.
fn write_script(path: &Path, command: &[u8]) -> Result<()> {
    let here = std::env::current_dir().map_err(|cause| Error::file(".", cause))?;
    write_bytes(
        path,
        [SCRIPT_START, &shell::line([here]), b" || exit 2\nexec ", command, b"\n"].concat(),
    )
}

fn is_script(path: &Path) -> bool {
    let script = std::fs::read(path).unwrap_or_default();
    script.starts_with(SCRIPT_START)
        && String::from_utf8_lossy(&script).contains(" || exit 2\nexec ")
}

/// Returns the job's id. It starts in `work`, so that the names of its logs hold none of the user's text.
fn sbatch(name: &str, script: &Path, work: &Path, options: &[String]) -> Result<String> {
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
