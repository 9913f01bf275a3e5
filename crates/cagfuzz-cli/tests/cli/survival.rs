//! What can happen to a real process, and to its folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use cagfuzz::RngKey;
use serde_json::Value;

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count, stderr, wait_until};

/// Both generators, a coverage guide with a profile, and a calibrated gate: all that a run must keep.
fn fuzz(queries: usize, rest: &str) -> String {
    format!(
        "fuzz {SAMPLE} --features lenet5 --aeg aeg --guide margin --guide kmnc:k=20 --seeds 150 --queries {queries} {rest}"
    )
}

fn quick(rest: &str) -> String {
    format!("fuzz {SAMPLE} {QUICK_GATE} --generator transforms {rest}")
}

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

/// Every file under `folder`, with its bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                contents(&path)
            } else {
                [(path.clone(), fs::read(path).unwrap())].into()
            }
        })
        .collect()
}

fn essence(mut summary: Value) -> Value {
    for varying in ["search_seconds", "time", "out"] {
        summary[varying] = Value::Null;
    }
    summary
}

#[test]
fn after_kills_at_any_moment_on_any_threads_a_run_ends_as_an_unbroken_one() {
    let sandbox = Sandbox::new();
    let unbroken = sandbox.json(&fuzz(9000, "--out unbroken"));
    let (mut rng, mut killed_midway) = (RngKey::new(0).rng(), 0);
    for attempt in 0..8 {
        let saved = sandbox.queries_saved("run");
        let mut child =
            start(&sandbox, &fuzz(9000, &format!("--out run --threads {}", 1 + attempt % 3)));
        // The first kills fall in the preparation, and the rest soon after a checkpoint, or in one.
        let due = || match attempt {
            0 => sandbox.path("run").exists(),
            1 => sandbox.path("run/prepared/gate.json").exists(),
            _ if attempt % 2 == 0 => sandbox.queries_saved("run") > saved,
            _ => {
                sandbox.path("run/run.sqlite-journal").exists()
                    || sandbox.queries_saved("run") > saved
            }
        };
        wait_until("it is time to kill", || due() || child.try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_millis(if attempt % 2 == 0 {
            rng.below(200) as u64
        } else {
            0
        }));
        child.kill().unwrap();
        child.wait().unwrap();
        killed_midway += usize::from((1..8900).contains(&sandbox.queries_saved("run")));
    }
    assert!(killed_midway >= 2);
    assert_eq!(essence(sandbox.json(&fuzz(9000, "--out run"))), essence(unbroken));
    let findings =
        |run: &str| Vec::from_iter(contents(&sandbox.path(run).join("findings")).into_values());
    assert!(findings("run") == findings("unbroken"));
}

#[test]
fn a_signal_stops_cleanly_a_second_writer_is_refused_and_a_larger_budget_extends() {
    let sandbox = Sandbox::new();
    let endless = quick("--transforms rotate=2 --seeds 200 --queries 100000000 --out run --json");
    for (name, code) in [("INT", 130), ("TERM", 143)] {
        let before = sandbox.queries_saved("run");
        let child = start(&sandbox, &endless);
        wait_until("a checkpoint", || sandbox.queries_saved("run") > before);
        sandbox.refuses(&endless, "being written by another process");
        sandbox.refuses("report run", "being written by another process");
        signal(&child, name);

        let output = child.wait_with_output().unwrap();
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), &summary["finished"]), (Some(code), &false.into()));
        assert_eq!(count(&summary, "queries") as usize, sandbox.queries_saved("run"));
        assert!(
            fs::read_to_string(sandbox.path("run/report.html")).unwrap().contains("stopped early")
        );
    }

    let budget = sandbox.queries_saved("run") + 300;
    let extended = sandbox
        .json(&quick(&format!("--transforms rotate=2 --seeds 200 --queries {budget} --out run")));
    assert_eq!(
        (count(&extended, "queries") as usize, &extended["finished"]),
        (budget, &true.into())
    );
    fs::remove_dir_all(sandbox.path("run/findings")).unwrap();
    assert_eq!(sandbox.json("report run"), extended);
    assert_eq!(
        contents(&sandbox.path("run/findings")).len() as u64,
        count(&extended, "findings") + 1
    );
}

#[test]
fn anything_else_on_an_existing_run_is_refused_and_damages_nothing() {
    let sandbox = Sandbox::new();
    let line = quick("--queries 100 --out run");
    let first = sandbox.json(&line);
    let before = contents(&sandbox.path("run"));
    for (change, cause) in [
        ("--mean 0.01 --std 1", "model: "),
        ("--limit 900", "data: "),
        ("--seeds 20", "seeds: 1000, not 20"),
        ("--seed 1", "random seed: 0, not 1"),
        ("--transforms rotate", "not rotate=10"),
        ("--scheduler recency", "scheduler: low-margin, not recency"),
        ("--guide margin --guide tknc", "criteria: "),
        ("--no-shrink", "shrinking: true, not false"),
        ("--oracle prediction", "oracle: label, not prediction"),
        ("--feature-layer fc1", "features: "),
        ("--shard 0/2", "shard: 0/1, not 0/2"),
    ] {
        sandbox.refuses(&format!("{line} {change}"), cause);
    }
    assert!(contents(&sandbox.path("run")) == before);

    // Files count by their contents, not their names.
    fs::copy(sandbox.path("lenet5"), sandbox.path("moved")).unwrap();
    assert_eq!(sandbox.json(&line.replace("lenet5", "moved"))["digest"], first["digest"]);

    sandbox.refuses(&quick("--queries 99 --out run"), "already spent 100 queries");
    sandbox.json(&quick("--queries 150 --out run"));
    let report = fs::read_to_string(sandbox.path("run/report.html")).unwrap();
    assert!(
        report.contains("--queries 100 --out run --json\ncagfuzz fuzz")
            && report.matches("cagfuzz fuzz").count() == 2
    );

    // SQLite's header holds the format version at byte 60, big-endian.
    let (database, mut bytes) =
        (sandbox.path("run/run.sqlite"), fs::read(sandbox.path("run/run.sqlite")).unwrap());
    bytes[63] = 9;
    let cut_short = bytes[..bytes.len() / 2].to_vec();
    for (damaged, cause) in [
        (bytes, "is in format 9"),
        (cut_short, "damaged"),
        (b"a shopping list".repeat(99), "not the database of a CAGFuzz run"),
    ] {
        fs::write(&database, &damaged).unwrap();
        for line in [&line, "report run", "replay run", "merge run --out all"] {
            sandbox.refuses(line, cause);
        }
        assert!(fs::read(&database).unwrap() == damaged);
    }
    sandbox.refuses("report .", "is not a run");
}

#[test]
fn a_disk_that_fills_gives_a_clear_error_and_the_run_goes_on_when_there_is_room() {
    let sandbox = Sandbox::new();
    let line = |out: &str| quick(&format!("--seeds 150 --queries 1500 --out {out}"));
    let unbroken = sandbox.json(&line("unbroken"));
    // The limit, in blocks of 512 bytes, leaves room for the first round's checkpoint and not for the last.
    sandbox.json(&quick("--seeds 150 --queries 128 --out one-round"));
    let blocks = fs::metadata(sandbox.path("one-round/run.sqlite")).unwrap().len() / 512 + 16;
    let script = format!("ulimit -f {blocks} && exec \"$0\" {}", line("run"));
    let output = sandbox
        .program("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_cagfuzz")])
        .output()
        .unwrap();

    assert_eq!(output.status.code(), Some(2), "{}", stderr(&output));
    assert!(stderr(&output).contains("the disk may be full"), "{}", stderr(&output));
    assert!(sandbox.queries_saved("run") > 0);
    assert_eq!(essence(sandbox.json(&line("run"))), essence(unbroken));
}
