//! The witness, and the marks that overrule it.

use std::fs;

use cagfuzz::ImageShape;
use cagfuzz::data::write_png;
use serde_json::Value;

use crate::browser::look;
use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count, stderr};
use crate::sources::rows;

fn scores(asked: &Value) -> Vec<f64> {
    serde_json::from_value(asked["scores"].clone()).unwrap()
}

#[test]
fn a_finding_is_confirmed_where_the_witness_gets_both_seed_and_mutant_right() {
    let sandbox = Sandbox::split();
    sandbox.json("train --arch lenet4 --data train --epochs 20 --out other.safetensors");
    let line =
        format!("fuzz --model lenet5 --data test {QUICK_GATE} --aeg aeg --seeds 40 --queries 800");
    let run = sandbox.json(&format!("{line} --witness other.safetensors --out run"));
    let wrong = |data: &str| {
        let output = sandbox.run(&format!("check --model other.safetensors --data {data} --json"));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["wrong"].to_string()
    };
    let (seeds, mutants, findings) = (
        wrong("test"),
        wrong("run/findings/findings.csv"),
        rows(&sandbox, "run/findings/findings.csv"),
    );
    for row in &findings {
        let verdict = if mutants.contains(&row["file"]) { "doubted" } else { "confirmed" };
        assert_eq!(
            row["witness"],
            if seeds.contains(&row["source"]) { "" } else { verdict },
            "{row:?}"
        );
    }
    assert!(
        ["", "doubted", "confirmed"]
            .iter()
            .all(|verdict| findings.iter().any(|row| row["witness"] == *verdict))
    );
    let confirmed =
        findings.iter().filter(|row| row["witness"] == "confirmed").map(|row| &row["source"]);
    assert_eq!(
        count(&run, "confirmed_seeds"),
        std::collections::BTreeSet::from_iter(confirmed).len() as u64
    );
    assert_eq!(run["everyday"]["broken_seeds"], run["generators"][1]["broken_seeds"]);
    assert!(
        count(&run["generators"][0], "survive_jpeg") < count(&run["generators"][0], "broken_seeds")
    );
    assert_eq!(sandbox.json("report run")["confirmed_seeds"], run["confirmed_seeds"]);

    let alone = sandbox.json(&format!("{line} --out alone"));
    assert_eq!((&alone["digest"], count(&alone, "confirmed_seeds")), (&run["digest"], 0));
    assert!(alone["witness"]["description"].as_str().unwrap().contains("--train"));
    sandbox.refuses(&format!("{line} --witness lenet5 --out refused"), "cannot vouch");

    let shards = [0, 1].map(|at| {
        sandbox.json(&format!("{line} --witness other.safetensors --shard {at}/2 --out s{at}"))
    });
    let merged = sandbox.json("merge s0 s1 --out merged");
    assert_eq!(
        count(&merged, "confirmed_seeds"),
        shards.iter().map(|own| count(own, "confirmed_seeds")).sum::<u64>()
    );
}

#[test]
fn a_witness_is_made_once_says_its_accuracy_and_never_confirms_a_blank_or_noise() {
    let sandbox = Sandbox::new();
    for copy in 0..5 {
        let bars = |[class, row, column, _]: [usize; 4]| {
            if [row, column][class] / 3 == copy + 2 { 200 } else { 0 }
        };
        sandbox.class_folders(&format!("part{copy}"), [1, 28, 28], 2, bars);
    }
    let files =
        (0..120).map(|at| format!("part{}/{}/{}.png,{}\n", at / 24, at % 2, at % 24 / 2, at % 2));
    fs::write(sandbox.path("train.csv"), format!("path,label\n{}", String::from_iter(files)))
        .unwrap();
    let mut rng = cagfuzz::RngKey::new(0).rng();
    for (class, at) in (0..8).map(|at| (at % 2, at / 2)) {
        let pixels = Vec::from_iter((0..784).map(|_| [0, 128, 255, rng.below(256)][at] as u8));
        write_png(
            sandbox.path(&format!("junk/{class}/{at}.png")),
            ImageShape::new(1, 28, 28).unwrap(),
            &pixels,
        )
        .unwrap();
    }
    let first = sandbox.json("witness --data part2 --train train.csv");
    assert!(
        scores(&first).iter().all(|&score| score > 0.0)
            && first["witness"]["accuracy"]["images"] == 24,
        "{first}"
    );
    let again = sandbox.run("witness --data junk --train train.csv --json");
    assert!(!stderr(&again).contains("loss"));
    for junk in [
        serde_json::from_slice(&again.stdout).unwrap(),
        sandbox.json("witness --data junk --witness lenet5"),
    ] {
        assert!(
            scores(&junk).len() == 8 && scores(&junk).iter().all(|&score| score < 0.0),
            "{junk}"
        );
    }
    let poor = sandbox.json("witness --data part2 --train part1");
    assert!(poor["witness"]["present"] == false && count(&poor, "confirmed") == 0);
}

const PROBE: &str = r#"<script>
document.querySelectorAll("article input")[1].click();
const save = document.getElementById("save");
save.addEventListener("click", (event) => event.preventDefault());
save.click();
const file = document.querySelectorAll("article a")[1].getAttribute("href");
document.title = encodeURIComponent(JSON.stringify([file, decodeURIComponent(save.href.split(",")[1])]));
</script>"#;

#[test]
#[ignore = "needs chromium"]
fn the_report_saves_the_marks_that_are_ticked() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!(
        "fuzz {SAMPLE} {QUICK_GATE} --generator transforms --seeds 20 --queries 200 --out run"
    ));
    let seen = look(&sandbox, "run/report.html", PROBE, 1200);
    assert_eq!(
        format!("{}\n", seen[0].as_str().unwrap()),
        format!("findings/{}", seen[1].as_str().unwrap())
    );
}

#[test]
fn marked_findings_are_left_out_and_classes_can_be_named_afterwards() {
    let sandbox = Sandbox::split();
    let run = sandbox.json(&format!("fuzz --model lenet5 --data train {QUICK_GATE} --generator transforms --seeds 20 --queries 200 --out run"));
    let files = Vec::from_iter(
        rows(&sandbox, "run/findings/findings.csv").into_iter().map(|row| row["file"].clone()),
    );
    fs::write(sandbox.path("run/marks.txt"), files[..2].join("\r\n")).unwrap();
    let report = sandbox.json("report run --classes a,b,c,d,e,f,g,h,i,<boot>");
    assert_eq!(
        (&report["broken_seeds"], count(&report["everyday"], "broken_seeds")),
        (&run["broken_seeds"], files.len() as u64 - 2)
    );
    assert_eq!(
        count(&sandbox.json_exiting(1, "replay run"), "still_failing"),
        files.len() as u64 - 2
    );
    sandbox.json("report run");
    assert!(
        !fs::read_to_string(sandbox.path("run/report.html"))
            .unwrap()
            .contains(r#""label":"class "#)
    );
    sandbox.refuses("report run --classes a,b", "has 10 classes");

    fs::write(sandbox.path("run/marks.txt"), files.join("\n")).unwrap();
    assert_eq!(sandbox.json("replay run")["passed"], true);
    let harden = format!(
        "harden --model lenet5 --train train --data test {QUICK_GATE} --generator transforms --findings run --out better"
    );
    sandbox.refuses(&harden, "no findings to train on");
    fs::write(sandbox.path("run/marks.txt"), "other.png").unwrap();
    sandbox.refuses("replay run", "`other.png`, which is no finding");
}
