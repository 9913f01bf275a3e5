//! No command loses a file, whatever it is told to write to.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::sandbox::{QUICK_GATE, Sandbox, stderr, wait_until};

const SEARCH: &str = "--generator transforms --seeds 10 --queries 60";

fn harden(rest: &str) -> String {
    format!(
        "harden --model lenet5 --train train --data test {QUICK_GATE} {SEARCH} --batch 8 --no-controls {rest}"
    )
}

fn with_a_run() -> Sandbox {
    let sandbox = Sandbox::split();
    sandbox.json(&format!("fuzz --model lenet5 --data test {QUICK_GATE} {SEARCH} --out run"));
    sandbox
}

#[test]
fn no_output_replaces_an_input_or_a_strangers_file_or_lands_in_the_data() {
    let sandbox = with_a_run();
    fs::write(sandbox.path("notes"), "mine").unwrap();
    symlink("test/3", sandbox.path("alias")).unwrap();
    let kept = ["notes", "lenet5", "test/9/0.png", "run/run.sqlite"];
    let contents = || kept.map(|name| fs::read(sandbox.path(name)).unwrap());
    let before = contents();
    for command in [
        harden("--steps 1 --out"),
        "train --arch lenet1 --data test --out".into(),
        "aeg train --data test --out".into(),
        "attack --model lenet5 --data test --attack fgsm --eps 0.1 --out".into(),
        "coverage --model lenet5 --data test --criterion nc --out".into(),
        format!("fuzz --model lenet5 --data test {QUICK_GATE} {SEARCH} --out"),
        format!("slurm --dry-run --model lenet5 --data test {QUICK_GATE} {SEARCH} --out"),
        "replay run --junit".into(),
    ] {
        for out in ["notes", "test/9/0.png", "run/run.sqlite", "test/new", "alias/new"] {
            sandbox.refuses(&format!("{command} {out}"), "");
        }
        assert!(contents() == before, "{command}");
        assert!(!sandbox.path("test/new").exists() && !sandbox.path("test/3/new").exists());
    }
}

#[test]
fn side_files_are_spared_too() {
    let sandbox = Sandbox::split();
    for (command, side) in [
        (harden("--steps 1 --out a"), "a.html"),
        (harden("--steps 1 --out b"), "b.hardened.checkpoint"),
        ("train --arch lenet1 --data test --out c".into(), "c.checkpoint"),
        ("aeg train --data test --out d".into(), "d.sheet.png"),
        ("aeg train --data test --out e".into(), "e.checkpoint"),
    ] {
        fs::write(sandbox.path(side), "mine").unwrap();
        sandbox.refuses(&command, side);
        assert_eq!(fs::read(sandbox.path(side)).unwrap(), b"mine");
    }
}

#[test]
fn junit_goes_through_standard_output_and_through_a_link() {
    let sandbox = with_a_run();
    let output = sandbox.run("replay run --junit /dev/stdout");
    symlink("reports/real.xml", sandbox.path("link")).unwrap();
    sandbox.json_exiting(1, "replay run --junit link");
    assert!(sandbox.path("link").is_symlink());
    assert_eq!(output.stdout, fs::read(sandbox.path("reports/real.xml")).unwrap());
    assert!(output.stdout.starts_with(b"<?xml") && stderr(&output).contains("still fail"));
}

#[test]
fn a_model_and_its_verdict_change_together_and_have_one_writer() {
    let sandbox = Sandbox::split();
    sandbox.json(&harden("--steps 1 --out better"));
    let pair = || ["better", "better.html"].map(|name| fs::read(sandbox.path(name)).unwrap());
    let (before, long) = (pair(), harden("--steps 100000 --out better"));

    let mut child = sandbox.command(&long).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a checkpoint", || sandbox.path("better.hardened.checkpoint").exists());
    let second = sandbox.run(&long);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(stderr(&second).contains("is being written by another process"));
    assert!(pair() == before);
    sandbox.refuses("train --arch lenet5 --data test --out better", "not an earlier result");
}

#[test]
fn a_changed_training_image_stops_a_resume() {
    let sandbox = Sandbox::split();
    let line = format!(
        "fuzz --model lenet5 --data test --train train --features lenet5 {SEARCH} --out run"
    );
    sandbox.json(&line);
    let mut images = Vec::from_iter(fs::read_dir(sandbox.path("train/4")).unwrap().flatten());
    images.sort_by_key(fs::DirEntry::file_name);
    fs::copy(images[0].path(), images[1].path()).unwrap();
    sandbox.refuses(&line, "training data");
}

#[test]
fn a_model_whose_name_is_not_unicode_is_found_again() {
    let (sandbox, name) = (Sandbox::split(), OsStr::from_bytes(b"mod\xe8le"));
    fs::copy(sandbox.path("lenet5"), sandbox.path("").join(name)).unwrap();
    let mut fuzz =
        sandbox.command(&format!("fuzz --data test {QUICK_GATE} {SEARCH} --out run --model"));
    assert!(fuzz.arg(name).output().unwrap().status.success());
    assert_eq!(sandbox.json_exiting(1, "replay run")["same_model"], true);
}
