//! Shards, and the jobs that run them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::sandbox::{SAMPLE, Sandbox, count, stderr, wait_until};

/// It needs all three things that shards share: an AEG, a profile and a threshold.
fn task(queries: usize) -> String {
    format!("{SAMPLE} --features lenet5 --aeg-steps 3 --watch snac --seeds 41 --queries {queries}")
}

/// Runs the shards one by one, each preparing for itself, and gives the merged digest.
fn by_hand(sandbox: &Sandbox, task: &str, shards: usize) -> serde_json::Value {
    let names = Vec::from_iter((0..shards).map(|index| format!("hand{index}")));
    for (index, name) in names.iter().enumerate() {
        sandbox.json(&format!("fuzz {task} --shard {index}/{shards} --out {name}"));
    }
    sandbox.json(&format!("merge {} --out by-hand", names.join(" ")))
}

#[test]
fn merging_refuses_missing_repeated_foreign_and_unfinished_shards() {
    let sandbox = Sandbox::new();
    let merged = by_hand(&sandbox, &task(601), 2);
    assert_eq!((count(&merged, "seeds"), count(&merged, "queries")), (41, 601));
    assert_eq!(sandbox.json_exiting(1, "replay by-hand")["still_failing"], merged["findings"]);
    assert_eq!(
        sandbox.json_exiting(1, "merge hand1 hand0 --out again --fail-above 0")["digest"],
        merged["digest"]
    );

    sandbox.json(&format!("fuzz {} --shard 1/2 --seed 1 --out foreign", task(601)));
    sandbox.json(&format!("fuzz {} --shard 1/2 --out richer", task(700)));
    let endless = format!(
        "fuzz {} --generator aeg --aeg-limit 0.001 --shard 1/2 --out killed",
        task(100_000_000)
    );
    let mut child = sandbox.command(&endless).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a checkpoint", || sandbox.queries_saved("killed") > 0);
    child.kill().and_then(|()| child.wait()).unwrap();
    for (shards, cause) in [
        ("hand0", "shard 1/2 is missing"),
        ("hand0 hand1 ./hand1", "repeats shard 1/2"),
        ("hand0 foreign", "random seed: 1, not 0"),
        ("hand0 richer", "budget: 700 queries, not 601 queries"),
        ("hand0 killed", "killed: has not finished"),
        ("by-hand", "is itself a merged run"),
    ] {
        sandbox.refuses(&format!("merge {shards} --out refused"), cause);
    }
    assert!(!sandbox.path("refused").exists());
    sandbox.refuses(&format!("fuzz {} --out by-hand", task(601)), "merged shards: 2, not none");
    sandbox.refuses(
        &format!("fuzz {} --seed 1 --prepared hand0 --out late", task(601)),
        "prepared with other settings",
    );
}

#[test]
fn the_job_scripts_keep_names_as_text_and_give_what_shards_run_by_hand_do() {
    let mut sandbox = Sandbox::new();
    let out = "it's $(touch struck) %j";
    let line =
        format!("--threads 1 slurm --shards 2 {} --out \"{}\"", task(400), out.replace('$', "\\$"));
    sandbox.json(&format!("{line} --dry-run"));
    let work = sandbox.path(&format!("{out}-shards"));
    for (script, index) in [("prepare", ""), ("search", "1"), ("search", "0"), ("merge", "")] {
        let output = sandbox
            .program("sh")
            .current_dir("/")
            .env("SLURM_ARRAY_TASK_ID", index)
            .arg(work.join(format!("{script}.sh")))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        assert_eq!(
            ["Training the AEG", "Profiling", "Calibrating"]
                .iter()
                .any(|stage| stderr(&output).contains(stage)),
            script == "prepare"
        );
    }
    assert!(!sandbox.path("struck").exists());
    sandbox.refuses(&format!("{line} --dry-run --seed 1"), "random seed: 0, not 1");
    assert_eq!(fs::read_dir(work.join("prepared/prepared")).unwrap().count(), 3);
    let merged: serde_json::Value =
        serde_json::from_slice(&fs::read(sandbox.path(out).join("summary.json")).unwrap()).unwrap();
    assert_eq!(merged["digest"], by_hand(&sandbox, &task(400), 2)["digest"]);

    // An sbatch that takes the first job and refuses the array.
    let tools = [
        (
            "sbatch",
            "case \"$*\" in *--array*) echo 'array too large' >&2; exit 1;; esac; echo '41;east'",
        ),
        ("scancel", "echo \"$@\" > cancelled"),
    ];
    sandbox.set("PATH", sandbox.path(""));
    sandbox.refuses(&line, "sbatch cannot be started");
    for (name, script) in tools {
        fs::write(sandbox.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    sandbox.refuses(&line, "sbatch refused the search job: array too large");
    assert_eq!(fs::read_to_string(sandbox.path("cancelled")).unwrap(), "41\n");
}

#[test]
#[ignore = "needs the Slurm that `cargo xtask slurm` starts"]
fn a_task_killed_and_requeued_on_a_real_slurm_changes_nothing() {
    assert!(std::env::var_os("SLURM_CONF").is_some(), "run this with `cargo xtask slurm`");
    let sandbox = Sandbox::new();
    let slurm = |program: &str, arguments: &[&str]| {
        let output = sandbox.program(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    };
    let task = format!("{} --aeg-limit 0.01", task(24_000));
    let jobs = &sandbox.json(&format!("slurm --shards 4 --threads 1 {task} --out run"))["jobs"];
    let victim = format!("{}_1", jobs["search"].as_str().unwrap());

    wait_until("the task has a checkpoint", || sandbox.queries_saved("run-shards/shard-1") > 0);
    // Frozen, it cannot stop cleanly, and Slurm has to kill it.
    slurm("scancel", &["--full", "--signal=STOP", &victim]);
    assert!(sandbox.queries_saved("run-shards/shard-1") < 6000);
    slurm("scontrol", &["requeue", &victim]);
    wait_until("the queue is empty", || slurm("squeue", &["--noheader"]).is_empty());

    let log = fs::read_to_string(sandbox.path("run-shards/shard-1.log")).unwrap();
    assert_eq!(
        (
            log.matches("Checking the set-up: 500/500").count(),
            log.matches("Choosing seeds: 41/41").count()
        ),
        (2, 1),
        "{log}"
    );
    assert_eq!(sandbox.json("report run")["digest"], by_hand(&sandbox, &task, 4)["digest"]);

    let sweep = format!("sweep {SAMPLE} --conditions contrast --threads 1");
    sandbox.json(&format!("slurm {sweep} --shards 2 --out swept"));
    wait_until("the queue is empty", || slurm("squeue", &["--noheader"]).is_empty());
    assert_eq!(
        sandbox.json("report swept")["digest"],
        sandbox.json(&format!("{sweep} --out whole"))["digest"]
    );
}
