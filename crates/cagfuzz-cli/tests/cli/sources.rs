//! Results name the user's own files, and carry their columns.

use std::collections::BTreeMap;
use std::fs;

use cagfuzz::torch::Device;
use cagfuzz::{Dataset, Model, demo, predicted_class};
use serde_json::{Value, json};

use crate::sandbox::{QUICK_GATE, Sandbox};

const IMAGES: usize = 60;

fn file(index: usize) -> String {
    format!("test/{}/{index}.png", demo::data().unwrap().label(index).unwrap())
}

/// With `list.csv`, whose last column has the name of one of ours.
pub(crate) fn sandbox() -> Sandbox {
    let (sandbox, sample) = (Sandbox::split(), demo::data().unwrap());
    let row =
        |index| format!("{},{},=<b>{index},r{index}\n", file(index), sample.label(index).unwrap());
    let rows = String::from_iter((0..IMAGES).map(row));
    fs::write(sandbox.path("list.csv"), format!("path,label,camera,recipe\n{rows}")).unwrap();
    sandbox
}

pub(crate) fn rows(sandbox: &Sandbox, table: &str) -> Vec<BTreeMap<String, String>> {
    let mut table = csv::Reader::from_path(sandbox.path(table)).unwrap();
    table.deserialize().collect::<Result<_, _>>().unwrap()
}

#[test]
fn check_lists_exactly_the_files_that_the_model_gets_wrong() {
    let (sandbox, sample) = (sandbox(), demo::data().unwrap());
    let images = sample.load(&Vec::from_iter(0..IMAGES)).unwrap();
    let logits = demo::model(Device::CPU).unwrap().logits(images.images()).unwrap();
    let wrong = logits.iter().map(predicted_class).enumerate().filter_map(|(index, predicted)| {
        let label = sample.label(index).filter(|&label| label != predicted)?;
        Some(json!([file(index), label, predicted]))
    });
    let (expected, line) = (Vec::from_iter(wrong), "check --model lenet5 --data list.csv");
    let listed = sandbox.json(line)["wrong"].take();
    let facts = |own: &Value| json!([own["source"], own["label"], own["predicted"]]);
    assert_eq!(Vec::from_iter(listed.as_array().unwrap().iter().map(facts)), expected);
    let text = String::from_utf8(sandbox.run(line).stdout).unwrap();
    assert!(text.contains(expected[0][0].as_str().unwrap()), "{text}");
}

#[test]
fn findings_carry_their_file_its_columns_and_readable_parameters_through_a_merge() {
    let sandbox = sandbox();
    let line = format!(
        "fuzz --model lenet5 --data list.csv {QUICK_GATE} --generator transforms --seeds 20 --queries 300"
    );
    for shard in 0..2 {
        sandbox.json(&format!("{line} --shard {shard}/2 --out shard{shard}"));
    }
    sandbox.json("merge shard0 shard1 --out run");
    sandbox.json_exiting(1, "replay run --junit replay.xml");
    let read = |name| fs::read_to_string(sandbox.path(name)).unwrap();
    let (page, junit) = (read("run/report.html"), read("replay.xml"));
    let findings = rows(&sandbox, "run/findings/findings.csv");
    assert!(findings.len() > 5 && !page.contains("=<b>"));
    for row in &findings {
        let index = row["seed_index"].parse().unwrap();
        assert_eq!(row["source"], file(index));
        assert_eq!(
            (&row["camera"], &row["data_recipe"]),
            (&format!("'=<b>{index}"), &format!("r{index}"))
        );
        assert!(page.contains(&format!("{index}.png")) && junit.contains(&file(index)));
        let parameters: BTreeMap<String, f64> = serde_json::from_str(&row["parameters"]).unwrap();
        for change in row["cause"].split(" + ") {
            assert!(parameters.keys().any(|name| name.starts_with(change)), "{row:?}");
        }
    }
}

#[test]
fn attacks_and_rankings_name_a_file_or_a_row_of_one() {
    let sandbox = sandbox();
    sandbox.json("attack --model lenet5 --data list.csv --attack fgsm --eps 0.1 --out attack");
    let examples = rows(&sandbox, "attack/examples.csv");
    assert!(!examples.is_empty());
    for row in examples {
        assert_eq!(row["source"], file(row["recipe"][1..].parse().unwrap()));
    }
    sandbox.json(
        "coverage --model lenet5 --data sample-images-idx3-ubyte --limit 9 --criterion nc --out ranking.csv",
    );
    for row in rows(&sandbox, "ranking.csv") {
        assert_eq!(row["source"], format!("sample-images-idx3-ubyte[{}]", row["index"]));
    }
}
