//! A condition that is learned from two sets of images.

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count};
use crate::sources::rows;

#[test]
fn a_learned_change_is_a_condition_in_sweep_render_and_fuzz() {
    let sandbox = Sandbox::new();
    sandbox.class_folders("pale", [1, 28, 28], 1, |[_, row, ..]| 150 + row as u8);
    let train =
        "aeg train --data sample-images-idx3-ubyte --limit 50 --to pale --out field.safetensors";
    assert!(sandbox.json(&format!("{train} --steps 60"))["mean_change"].as_f64().unwrap() > 0.1);

    let sweep = format!("sweep {SAMPLE} --limit 40 --learned field.safetensors --severities 0,5");
    let alone = sandbox.json_exiting(1, &format!("{sweep} --require 'field@5>=99%' --out alone"));
    let cells = alone["conditions"].as_array().unwrap();
    assert!(
        cells.len() == 2 && cells[1]["name"] == "field" && cells[0]["correct"] == alone["correct"],
        "{alone}"
    );
    assert!(count(&cells[1], "correct") < count(&alone, "correct"));
    assert_eq!(
        sandbox.json(&format!("{sweep} --conditions fog --out both"))["conditions"][3],
        cells[1]
    );
    sandbox.json("render --data sample-images-idx3-ubyte --limit 40 --learned field.safetensors --severities 5 --out shown");
    let rendered = sandbox.json("sweep --model lenet5 --data shown/images.csv --conditions fog --severities 0 --force --out again");
    assert_eq!(rendered["correct"], cells[1]["correct"]);

    let fuzz = format!(
        "fuzz {SAMPLE} --features lenet5 --similarity -1 --generator conditions --learned field.safetensors --max-severity 5 --seeds 20 --queries 60 --out run"
    );
    sandbox.json(&fuzz);
    let findings = rows(&sandbox, "run/findings/findings.csv");
    assert!(!findings.is_empty() && findings.iter().all(|row| row["cause"] == "field"));

    sandbox.json(&format!("{train} --steps 2"));
    sandbox.refuses(&fuzz, "own conditions");
    sandbox.refuses(&format!("{sweep} --out alone"), "own conditions");
    sandbox.refuses(
        &format!("fuzz {SAMPLE} {QUICK_GATE} --aeg field.safetensors --out other"),
        "--learned",
    );
    sandbox.refuses(
        &format!("sweep {SAMPLE} --learned aeg --out other"),
        "where `learned change` is needed",
    );
    sandbox.refuses(&format!("{train} --preset paper"), "only one of");
}
