//! The command's share of what `tests/compat` keeps: its flags, and stored runs and studies.

use std::fs;
use std::path::Path;

use crate::sandbox::{Sandbox, count};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/compat/files");

#[test]
fn every_released_flag_is_still_there() {
    let sandbox = Sandbox::new();
    for line in fs::read_to_string(Path::new(FILES).join("flags.txt")).unwrap().lines() {
        let (command, flags) = line.split_once(": ").unwrap();
        let help = String::from_utf8(sandbox.run(&format!("{command} --help")).stdout).unwrap();
        let listed = help.lines().filter_map(|line| line.split_whitespace().next());
        let listed = Vec::from_iter(listed);
        for flag in flags.split(' ') {
            assert!(listed.contains(&flag), "{command} {flag}");
        }
    }
}

#[test]
fn a_stored_run_is_extended_from_its_stored_flags() {
    let sandbox = Sandbox::new();
    assert!(sandbox.program("cp").args(["-R", FILES, "old"]).status().unwrap().success());
    assert!(sandbox.program("gunzip").arg("old/aeg.safetensors.gz").status().unwrap().success());
    let before = sandbox.json("report old/run");
    let line = "fuzz --config old/fuzz.toml --queries 400 --out old/run";
    sandbox.refuses(line, "rotate=60,exposure=0.9, not rotate=60,contrast=0.9");
    let after = sandbox.json(&format!("{line} --transforms rotate=60,exposure=0.9"));
    assert!(count(&after, "queries") > count(&before, "queries"));
    assert!(count(&after, "findings") >= count(&before, "findings"));
    assert_eq!(after["seed_queries"], before["seed_queries"]);
    assert_eq!(sandbox.json("report old/run")["digest"], after["digest"]);
}

#[test]
fn a_stored_run_still_says_where_its_model_was() {
    let sandbox = Sandbox::new();
    assert!(sandbox.program("cp").args(["-R", FILES, "old"]).status().unwrap().success());
    sandbox.refuses("replay old/run", "model.safetensors: is gone");
    let replay = sandbox.json_exiting(1, "replay old/run --model old/model.safetensors");
    assert_eq!(
        (&replay["still_failing"], &replay["same_model"]),
        (&replay["findings"], &true.into())
    );
}

#[test]
fn a_stored_study_is_merged_and_resumed() {
    let sandbox = Sandbox::new();
    assert!(sandbox.program("cp").args(["-R", FILES, "old"]).status().unwrap().success());
    let expected = fs::read_to_string(Path::new(FILES).join("expected.json")).unwrap();
    let expected: serde_json::Value = serde_json::from_str(&expected).unwrap();
    let merged = sandbox.json("merge old/study --out study");
    assert_eq!(merged["rows"][1]["values"]["cc"], expected["cc"]);
    assert_eq!(sandbox.json("study old/study.toml --out study")["rows"], merged["rows"]);
}
