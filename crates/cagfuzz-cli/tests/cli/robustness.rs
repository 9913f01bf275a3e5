//! `attack`, `metrics`, `robustness` and `correlate`.

use std::fs;

use approx::assert_abs_diff_eq;
use serde_json::{Value, json};

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count, stderr};

pub(crate) fn number(json: &Value) -> f64 {
    json.as_f64().unwrap_or_else(|| panic!("{json} is not a number"))
}

#[test]
fn saved_examples_fool_the_model_when_read_back_and_threads_change_nothing() {
    let sandbox = Sandbox::new();
    let line = format!("attack {SAMPLE} --limit 80 --attack pgd --eps 8/255");
    let found = sandbox.json(&format!("{line} --out examples --threads 1"));
    let [broken, saved] =
        ["broken", "broken_rounded"].map(|key| found[key].as_array().unwrap().len() as u64);
    assert!(saved > 10);
    assert_eq!(count(&found, "correct"), count(&found, "robust") + broken);
    assert_eq!(found["correct"], sandbox.json(&format!("check {SAMPLE} --limit 80"))["correct"]);
    assert_eq!(found["metrics"]["mr"]["count"], found["correct"]);

    let again = sandbox.json(&format!("{line} --threads 3"));
    assert_eq!(
        (&again["broken"], &again["metrics"]["psd"]),
        (&found["broken"], &found["metrics"]["psd"])
    );
    let read_back = sandbox.json("check --model lenet5 --data examples/examples.csv");
    assert_eq!((count(&read_back, "images"), count(&read_back, "correct")), (saved, 0));
    sandbox.refuses(&format!("{line} --out examples"), "a new or empty folder");
}

#[test]
fn impossible_requests_name_the_way_out() {
    let sandbox = Sandbox::new();
    for (command, flags, cause) in [
        ("attack", "--eps 8", "did you mean 8/255"),
        ("attack", "--eps 8/0", "a fraction such as 8/255"),
        ("attack", "--eps -1", "from 0 up"),
        ("attack", "--attack pgd", "needs a budget"),
        ("attack", "--attack cw --norm linf", "only the norm l2"),
        ("robustness", "--radius 2", "one --radius for each --norm"),
        ("robustness", "--batches 1", "5 to 10000 batches"),
    ] {
        sandbox.refuses(&format!("{command} {SAMPLE} {flags}"), cause);
    }
}

#[test]
fn a_runs_findings_get_the_same_metrics_as_an_attack() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .json(&format!("fuzz {SAMPLE} {QUICK_GATE} --aeg aeg --seeds 20 --queries 400 --out run"));
    let metrics = &sandbox.json("metrics run")["metrics"];
    assert_abs_diff_eq!(number(&metrics["mr"]["value"]), number(&run["broken_seeds"]) / 20.0);
    assert_eq!(metrics["ass"]["count"], run["broken_seeds"]);
    assert!(number(&metrics["acac"]["value"]) > number(&metrics["actc"]["value"]));
    sandbox.refuses(
        "metrics run --model lenet5 --mean 0 --std 0.5",
        "not the model that the run tested",
    );
}

#[test]
fn clever_is_below_what_an_attack_needs_and_its_slopes_below_the_lipschitz_bound() {
    let sandbox = Sandbox::new();
    let line =
        format!("robustness {SAMPLE} --limit 100 --images 3 --norm linf --batches 10 --samples 8");
    let found = sandbox.json(&format!("{line} --before 'lenet5 --mean 0 --std 3'"));
    for (score, index) in found["clever"]["linf"]["scores"].as_array().unwrap().iter().zip(0..) {
        // A margin is the difference of two logits.
        assert!(number(&score["slope"]) <= 2.0 * 10f64.powf(number(&found["lipschitz"]["log10"])));
        let [near, far] = [0.5, 10.0].map(|times| {
            let eps = times * number(&score["score"]);
            let attacked =
                sandbox.json(&format!("attack {SAMPLE} --limit 40 --attack apgd-ce --eps {eps}"));
            attacked["broken"].as_array().unwrap().contains(&found["indices"][index])
        });
        assert!(!near && far, "{score}");
    }
    let correct = |flags: &str| {
        let output = sandbox.run(&format!("check {SAMPLE} --limit 100 --json {flags}"));
        number(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["correct"])
    };
    let gained = (correct("") - correct("--mean 0 --std 3")) / 100.0;
    assert!(gained > 0.0);
    assert_abs_diff_eq!(number(&found["defence"]["cav"]["value"]), gained, epsilon = 1e-9);
}

#[test]
fn groups_are_correlated_apart_and_a_constant_column_is_null() {
    let sandbox = Sandbox::new();
    let rows = (0..6).map(|x| format!("up,m{},{x},{},1\ndown,m{x},{x},{},1\n", x / 2, x * x, -x));
    fs::write(sandbox.path("t.csv"), format!("set,model,x,y,flat\n{}", String::from_iter(rows)))
        .unwrap();
    let pairs = &sandbox.json("correlate t.csv --by set --related model")["pairs"];
    let shown =
        |at: usize| json!(["group", "y", "kendall", "kendall_interval"].map(|key| &pairs[at][key]));
    // Three families are too few for an interval.
    assert_eq!(shown(0), json!(["up", "y", 1.0, null]));
    assert_eq!(shown(1), json!(["up", "flat", null, null]));
    assert_eq!(shown(3), json!(["down", "y", -1.0, [-1.0, -1.0]]));
    assert_abs_diff_eq!(
        number(&pairs[0]["kendall_p_holm"]),
        2.0 * number(&pairs[0]["kendall_p"]),
        epsilon = 1e-12
    );

    fs::write(sandbox.path("typo.csv"), "set,x,y\na,1,2\na,2,3\na,3,5\nA,4,4\n").unwrap();
    let warnings = stderr(&sandbox.run("correlate typo.csv --by set"));
    assert!(warnings.contains("`a` and `A`") && warnings.contains("under 3 rows"), "{warnings}");

    sandbox.refuses("correlate t.csv --by dataset", "no column `dataset`");
    sandbox.refuses("correlate t.csv --columns x,model", "`m0` under `model` is not a number");
    sandbox.refuses("correlate t.csv --columns x", "needs 3 rows and 2 columns");
    sandbox.refuses("correlate t.csv --resamples 1000000000", "give fewer");
}
