use std::fs;
use std::process::Stdio;

use approx::assert_abs_diff_eq;

use crate::sandbox::{QUICK_GATE, Sandbox, count, wait_until};

fn harden(rest: &str) -> String {
    format!(
        "harden --model lenet5 --train train --data test {QUICK_GATE} --generator transforms --transforms brightness=0.3,shift --batch 64 --queries 1500 {rest}"
    )
}

#[test]
fn hardening_beats_its_control_survives_a_kill_and_is_judged_as_written() {
    let sandbox = Sandbox::split();
    let original = fs::read(sandbox.path("lenet5")).unwrap();
    let verdict = sandbox.json(&harden("--steps 150 --out better"));
    let arms = verdict["arms"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(arms.iter().map(|arm| &arm["arm"])),
        ["original", "hardened", "control", "augmented"]
    );
    assert_eq!(verdict["helped"], true, "{verdict:#}");
    let value = |arm: usize, measure: &str| arms[arm][measure]["value"].as_f64().unwrap();
    assert_abs_diff_eq!(
        value(1, "accuracy") - value(0, "accuracy"),
        value(1, "cav"),
        epsilon = 1e-9
    );
    assert_abs_diff_eq!(value(1, "crr") - value(1, "csr"), value(1, "cav"), epsilon = 1e-9);
    assert_abs_diff_eq!(
        count(&sandbox.json("check --model better --data test"), "correct") as f64,
        200.0 * value(1, "accuracy"),
        epsilon = 1e-6
    );
    assert!(
        fs::read_to_string(sandbox.path("better.html")).unwrap().contains("<h1>Hardening helped")
    );

    let again = harden("--steps 150 --no-controls --threads 1 --out again");
    let mut child = sandbox.command(&again).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a checkpoint", || sandbox.path("again.hardened.checkpoint").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    sandbox.refuses(&format!("{again} --tries 2"), "other data or settings");
    assert_eq!(sandbox.json(&again)["arms"][1], arms[1]);
    assert!(fs::read(sandbox.path("again")).unwrap() == fs::read(sandbox.path("better")).unwrap());
    assert!(
        fs::read(sandbox.path("lenet5")).unwrap() == original
            && !sandbox.path("again.hardened.checkpoint").exists()
    );
}

#[test]
fn what_would_teach_the_test_is_refused_and_no_gain_is_called_none() {
    let sandbox = Sandbox::split();
    for set in ["test", "train"] {
        sandbox.json(&format!("fuzz --model lenet5 --data {set} {QUICK_GATE} --generator transforms --seeds 20 --queries 100 --no-shrink --out {set}-run"));
    }
    sandbox.json(&format!("fuzz --model lenet5 --data unlabelled {QUICK_GATE} --generator transforms --seeds 5 --queries 20 --out unlabelled-run"));
    fs::copy(sandbox.path("lenet5"), sandbox.path("copy")).unwrap();
    for (flags, cause) in [
        ("--out better --findings test-run", "made from images that the result is judged on"),
        ("--out lenet5", "is an input"),
        ("--out better.onnx", "would hold a .safetensors model"),
        ("--out aeg", "not an earlier result"),
        ("--out copy", "not an earlier result"),
        ("--out better --findings unlabelled-run", "have no labels"),
        ("--out better --state-dict weights.safetensors", "for .pt2 models"),
        ("--out better --learning-rate 1e30", "not finite"),
        ("--out better --freeze conv1,backbone", "no layer `backbone`"),
        ("--out better --oracle prediction", "learns from labels"),
    ] {
        sandbox.refuses(&harden(flags), cause);
    }
    sandbox.refuses(
        &harden("--out better").replace("--train train", "--train test"),
        "also among those that the result is judged on",
    );
    assert!(!sandbox.path("better").exists());

    let verdict = sandbox.json(&harden(
        "--out same --findings train-run --no-search --no-controls --steps 2 --learning-rate 1e-7",
    ));
    assert!(
        verdict["helped"] == false
            && verdict["verdict"][0].as_str().unwrap().contains("did not help")
    );
    let hasty = sandbox.json(
        &harden("--out same --no-controls --steps 2").replace("--queries 1500", "--queries 4"),
    );
    assert!(
        hasty["helped"] == false
            && hasty["verdict"][0].as_str().unwrap().starts_with("There is no verdict")
    );
}
