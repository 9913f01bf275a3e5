//! `sweep` and `render`.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;

use cagfuzz::sweep::SweepFolder;
use serde_json::json;

use crate::browser::look;
use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count, stderr, wait_until};
use crate::sources::{rows, sandbox};

const LEVELS: &str = "--conditions fog,rotation --severities 4,1,2.5";

fn line() -> String {
    format!("sweep --model lenet5 --data list.csv {LEVELS}")
}

fn read(sandbox: &Sandbox, file: &str) -> String {
    fs::read_to_string(sandbox.path(file)).unwrap()
}

#[test]
fn every_answer_is_the_one_that_check_gives_for_the_rendered_file() {
    let sandbox = sandbox();
    let swept = sandbox.json(&format!("{} --out sweep", line()));
    assert_eq!(
        sandbox.json(&format!("render --data list.csv {LEVELS} --out changed"))["images"],
        360
    );
    let checked = sandbox.run("check --model lenet5 --data changed/images.csv --json");
    let checked: serde_json::Value = serde_json::from_slice(&checked.stdout).unwrap();
    let wrong = BTreeMap::from_iter(
        checked["wrong"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| (own["source"].as_str().unwrap(), own["predicted"].to_string())),
    );
    let (clean, changed): (Vec<_>, Vec<_>) = rows(&sandbox, "sweep/results.csv")
        .into_iter()
        .partition(|row| row["condition"] == "clean");
    assert_eq!((clean.len(), changed.len(), count(&checked, "images")), (60, 360, 360));
    for (row, file) in changed.iter().zip(rows(&sandbox, "changed/images.csv")) {
        assert!(
            ["source", "label", "condition", "severity", "camera"]
                .iter()
                .all(|key| row[*key] == file[*key])
        );
        assert_eq!(
            &row["predicted"],
            wrong.get(&*format!("changed/{}", file["file"])).unwrap_or(&row["label"])
        );
    }
    let right = changed.iter().filter(|row| {
        row["label"] == row["predicted"] && row["condition"] == "rotation" && row["severity"] == "4"
    });
    let last = &swept["conditions"][5];
    assert_eq!(
        json!([last["name"], last["severity"], last["correct"]]),
        json!(["rotation", 4.0, right.count()])
    );
    assert_eq!(swept["correct"], sandbox.json("check --model lenet5 --data list.csv")["correct"]);
    assert!(
        changed[0]["camera"].starts_with("'=")
            && !read(&sandbox, "sweep/report.html").contains("=<b>")
    );
}

#[test]
fn requirements_set_the_exit_code_and_junit() {
    let sandbox = sandbox();
    let line = format!("{} --out sweep --junit sweep/ci.xml --against lenet5", line());
    assert_eq!(
        sandbox.json(&format!("{line} --require clean>=50% --require no-worse"))["passed"],
        true
    );
    sandbox.json_exiting(1, &format!("{line} --require clean>=50% --require rotation@4>=90%"));
    let junit = read(&sandbox, "sweep/ci.xml");
    assert!(
        junit.contains(r#"tests="2" failures="1""#)
            && junit.contains("under rotation at severity 4"),
        "{junit}"
    );

    let fuzz = format!(
        "fuzz {SAMPLE} {QUICK_GATE} --generator transforms --seeds 3 --queries 30 --out run"
    );
    assert_eq!(
        sandbox.json(&format!("{fuzz} --require clean>=50% --fail-above 1"))["passed"],
        true
    );
    let failed = sandbox.json_exiting(1, &format!("{fuzz} --require clean>=99% --fail-above 1"));
    assert!(failed["requirements"][0]["found"].as_str().unwrap().contains("of 1000"));
    sandbox.refuses(&format!("{fuzz} --require fog>=1%"), "for a sweep");
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let sandbox = sandbox();
    for (flags, cause) in [
        ("--conditions mist", "`mist` is not a condition"),
        ("--severities 1,6", "from 0 to 5"),
        ("--severities nan", "from 0 to 5"),
        ("--by site", "no column `site`; it has class, camera"),
        ("--require snow>=50%", "add it to --conditions"),
        ("--require fog@3>=50%", "add it to --severities"),
        ("--require clean", "in quotes"),
        ("--require clean>=90", "percentage"),
        ("--require no-worse", "--against"),
        ("--require clean>=1% --label-column none", "needs labels"),
        ("--junit ci.xml", "--require"),
        ("--out test/0/inside", "lies inside"),
        ("--out train", "already holds files"),
    ] {
        let data = if flags.contains("inside") { "--data test" } else { "" };
        sandbox.refuses(&format!("{} --out sweep {data} {flags}", line()), cause);
        assert!(!sandbox.path("sweep").exists(), "{flags}");
    }
    sandbox.json(&format!("{} --out sweep", line()));
    sandbox.refuses(
        &format!("{} --out sweep --require clean>=1% --junit sweep/results.csv", line()),
        "two results",
    );
    sandbox.refuses(&format!("{} --out sweep --seed 1", line()), "random seed: 0, not 1");
    sandbox.refuses(&format!("render --data list.csv {LEVELS} --out sweep"), "new or empty");
    let first = rows(&sandbox, "list.csv");
    fs::copy(sandbox.path(&first[1]["path"]), sandbox.path(&first[0]["path"])).unwrap();
    sandbox.refuses(&format!("{} --out sweep", line()), "other settings (data");
}

#[test]
fn unreadable_images_are_left_out_and_unlabelled_ones_keep_their_clean_answer() {
    let sandbox = sandbox();
    fs::write(sandbox.path("unlabelled/997.png"), "damaged").unwrap();
    let swept =
        sandbox.json(&format!("sweep --model lenet5 --data unlabelled {LEVELS} --out sweep"));
    assert_eq!(
        json!([swept["images"], swept["correct"], swept["skipped"], swept["labelled"]]),
        json!([4, 4, 1, false])
    );
}

#[test]
fn shards_by_hand_or_by_slurms_scripts_give_the_whole_sweep() {
    let sandbox = sandbox();
    let line = format!("{} --require clean>=100%", line());
    sandbox.json_exiting(1, &format!("{line} --threads 1 --out whole"));
    // There are more shards than blocks of images, so the last is empty.
    for shard in 0..9 {
        sandbox.json(&format!("{line} --shard {shard}/9 --out s{shard}"));
    }
    sandbox.refuses("merge s0 s2 --out merged", "shard 1/9 is missing");
    sandbox.refuses("merge s0 s0 --out merged", "repeats shard 0/9");
    sandbox.refuses("merge whole s1 --out merged", "not one of 1");
    sandbox.json_exiting(1, "merge s8 s7 s6 s5 s4 s3 s2 s1 s0 --out merged");

    sandbox.json(&format!("slurm {line} --shards 2 --junit ci.xml --out queued --dry-run"));
    for (script, index, code) in [("search", "1", 0), ("search", "0", 0), ("merge", "", 1)] {
        let output = sandbox
            .program("sh")
            .env("SLURM_ARRAY_TASK_ID", index)
            .arg(format!("queued-shards/{script}.sh"))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
    }
    assert!(read(&sandbox, "ci.xml").contains(r#"failures="1""#));
    sandbox.refuses(
        &format!("slurm {line} --shards 2 --seed 1 --out queued --dry-run"),
        "random seed: 0, not 1",
    );
    assert_eq!(sandbox.json("report queued")["digest"], sandbox.json("report whole")["digest"]);
    let shown = |folder| {
        read(&sandbox, &format!("{folder}/report.html"))
            .split("To repeat")
            .next()
            .unwrap()
            .to_owned()
    };
    assert!(
        shown("merged") == shown("whole")
            && read(&sandbox, "merged/results.csv") == read(&sandbox, "whole/results.csv")
    );
}

#[test]
fn a_killed_sweep_resumes_to_the_same_results() {
    let sandbox = Sandbox::new();
    let line = format!("sweep {SAMPLE} --conditions frost,elastic_transform");
    let mut child = sandbox
        .command(&format!("{line} --threads 1 --out killed"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let saved = || {
        SweepFolder::read(sandbox.path("killed")).map_or(0, |own| own.summary().scores.clean.images)
    };
    wait_until("a checkpoint", || saved() > 0);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(saved() < 1000);
    sandbox.refuses("merge killed --out merged", "has not finished");
    let [resumed, whole] =
        ["killed", "whole"].map(|out| sandbox.json(&format!("{line} --out {out}")));
    assert_eq!(resumed["digest"], whole["digest"]);
    assert!(read(&sandbox, "killed/results.csv") == read(&sandbox, "whole/results.csv"));
}

const PROBE: &str = r#"<script>
document.body.style.width = "WIDTHpx";
addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  document.title = encodeURIComponent(JSON.stringify({
    overflow: document.body.scrollWidth - document.body.clientWidth,
    marked: all("marquee").length, curves: all("polyline").length, cells: all("td[style]").filter((own) => own.closest("[id=heat]")).length,
    pictures: all("img").filter((own) => own.naturalWidth == 28).length, top: document.querySelector("header").textContent,
  }));
});
</script>"#;

#[test]
#[ignore = "needs chromium"]
fn the_report_opens_with_the_verdict_fits_its_window_and_shows_names_as_text() {
    let sandbox = sandbox();
    let names = (0..10).map(|class| format!("</script><marquee>{}{class}\n", "x".repeat(60)));
    fs::write(sandbox.path("names.txt"), String::from_iter(names)).unwrap();
    sandbox
        .json(&format!("sweep {SAMPLE} {LEVELS} --classes names.txt --against lenet5 --out sweep"));
    for width in [1200, 360] {
        let seen = look(&sandbox, "sweep/report.html", PROBE, width);
        assert_eq!(
            ["overflow", "marked", "curves", "cells", "pictures"].map(|key| count(&seen, key)),
            [0, 0, 4, 6, 8],
            "at {width}"
        );
        for words in [
            "lenet5",
            "sample-images",
            "Preprocessing",
            "Clean accuracy is",
            "rotation costs accuracy from",
            "weakest slice, and clearly so, is class </script>",
        ] {
            assert!(seen["top"].as_str().unwrap().contains(words), "{words}: {seen}");
        }
    }
}
