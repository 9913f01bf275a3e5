//! The set-ups beside the default, and `compare`.

use std::fs;

use cagfuzz::data::write_png;
use cagfuzz::{Dataset, demo};

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count};

#[test]
fn compare_adds_a_control_and_deephunter_and_each_row_is_what_fuzz_gives() {
    let sandbox = Sandbox::new();
    let task = format!(
        "{SAMPLE} {QUICK_GATE} --generator transforms --seeds 60 --queries 300 --no-shrink"
    );
    let table = sandbox.json(&format!(
        "compare {task} --setup '--search gradient' --repeats 2 --seed 7 --transfer-to lenet5"
    ));
    let rows = table["setups"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["name"])),
        ["as given", "--search gradient", "unguided", "DeepHunter"]
    );

    let alone = [
        task.clone(),
        format!("{task} --search gradient"),
        format!("{task} --guide none"),
        task.replace("transforms", "deephunter --guide nc --scheduler deephunter"),
    ];
    for (number, (row, flags)) in rows.iter().zip(alone).enumerate() {
        let run = sandbox.json(&format!("fuzz {flags} --seed 8 --out run{number}"));
        assert_eq!(row["broken_seeds"]["values"][1], count(&run, "broken_seeds") as f64);
        assert!(
            row["broken_seeds"]["interval"]
                .as_array()
                .unwrap()
                .iter()
                .all(|end| (0.0..=60.0).contains(&end.as_f64().unwrap()))
                && row["transfer"][0]["mean"] == 1.0
                && row["coverage"].as_object().unwrap().len() == 1
        );
    }
    assert!(rows[0]["broken_seeds"]["mean"].as_f64() > rows[2]["broken_seeds"]["mean"].as_f64());
    sandbox.refuses(
        &format!("compare {task} --setup '--queries 9'"),
        "--setup '--queries 9': unexpected argument",
    );
}

#[test]
fn the_paper_preset_trains_its_own_aeg_and_says_where_it_departs() {
    let sandbox = Sandbox::offline();
    let sample = demo::data().unwrap();
    for index in (0..150).filter(|&index| sample.label(index) < Some(2)) {
        let path = sandbox.path(&format!("two/{}/{index}.png", sample.label(index).unwrap()));
        write_png(path, sample.shape(), sample.load(&[index]).unwrap().images().bytes()).unwrap();
    }
    let line = "fuzz --model lenet5 --data two --preset paper --queries 40";
    sandbox.refuses(&format!("{line} --out run"), "--features resnet18");

    let line = format!("{line} --features lenet5 --similarity 0.1");
    let run = sandbox.json(&format!("{line} --aeg-steps 2 --out run"));
    assert!(
        run["warnings"]
            .to_string()
            .contains("departs from the published method in --features, --similarity")
    );
    assert_eq!(
        (&run["guides"][0]["name"], &run["guides"][1]),
        (&"nc:threshold=0.1,scale=layer".into(), &serde_json::Value::Null)
    );
    assert!(
        fs::read_to_string(sandbox.path("run/findings/findings.csv"))
            .unwrap()
            .contains("round trip at checkpoint")
    );

    sandbox.json("aeg train --preset paper --data two --steps 2 --out paired");
    assert_eq!(sandbox.json(&format!("{line} --aeg paired --out given"))["digest"], run["digest"]);
    sandbox.refuses(
        &format!("{line} --aeg paired --aeg-limit 0.2 --out other"),
        "the published AEG has none",
    );
    sandbox.refuses(
        &format!("fuzz {SAMPLE} --aeg paired --out other"),
        "paired: this AEG was not trained on class 9",
    );
}

#[test]
fn surrogates_and_other_oracles_give_findings_that_replay() {
    let sandbox = Sandbox::new();
    let other = "'lenet5 --mean 0.05 --std 0.8'";
    for (number, (flags, oracle)) in [
        (format!("--aeg aeg --generator aeg --surrogate {other}"), "label"),
        (format!("--generator transforms --against {other}"), "disagreement"),
        ("--generator transforms --transforms noise,jpeg,gamma,perspective,occlusion --oracle prediction".into(), "prediction"),
    ]
    .into_iter()
    .enumerate()
    {
        let run = sandbox.json(&format!("fuzz {SAMPLE} {QUICK_GATE} --seeds 40 --queries 300 {flags} --out run{number}"));
        assert_eq!((&run["oracle"], count(&run, "surrogate_passes") > 0), (&oracle.into(), number == 0));
        assert_eq!(sandbox.json_exiting(1, &format!("replay run{number}"))["still_failing"], run["findings"]);
    }
}
