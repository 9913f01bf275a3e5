//! A campaign that searches the conditions.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count};
use crate::sources::rows;

fn generators(run: &Value) -> Vec<&str> {
    run["generators"].as_array().unwrap().iter().map(|own| own["name"].as_str().unwrap()).collect()
}

#[test]
fn findings_have_a_severity_within_the_limit_and_the_curve_counts_them() {
    let sandbox = Sandbox::new();
    let line = format!(
        "fuzz {SAMPLE} {QUICK_GATE} --generator conditions --max-severity 2.5 --seeds 30 --queries 300"
    );
    let run = sandbox.json(&format!("{line} --out run"));
    let findings = rows(&sandbox, "run/findings/findings.csv");
    let severities =
        Vec::from_iter(findings.iter().map(|row| row["severity"].parse::<f64>().unwrap()));
    assert!(findings.len() > 15 && severities.iter().any(|&own| own < 1.5));
    for (row, &severity) in findings.iter().zip(&severities) {
        let parameters: BTreeMap<String, f64> = serde_json::from_str(&row["parameters"]).unwrap();
        let own = Vec::from_iter(row["cause"].split(" + ").map(|name| parameters[name]));
        assert!(
            own.len() <= 3 && own.contains(&severity) && own.iter().all(|&own| own <= severity),
            "{row:?}"
        );
        assert!(severity <= 2.5 && row["recipe"].contains('('), "{row:?}");
    }
    for point in run["survival"].as_array().unwrap() {
        let broken =
            severities.iter().filter(|&&own| own <= point["severity"].as_f64().unwrap() + 1e-4);
        assert_eq!(count(point, "seeds"), 30 - broken.count() as u64);
    }
    assert_eq!(sandbox.json_exiting(1, "replay run")["still_failing"], run["findings"]);
    assert_eq!(sandbox.json(&format!("{line} --threads 1 --out alone"))["digest"], run["digest"]);
    sandbox.refuses(&format!("{line} --max-severity 2 --out run"), "up to severity 2.5, not");
    sandbox.refuses(&format!("{line} --max-severity 0 --out other"), "above 0");
    sandbox.refuses(&format!("{line} --generator transforms --transforms standard --generator aeg --conditions mist --out other"), "`mist`");
}

#[test]
fn conditions_take_the_transforms_place_from_64_pixels_on_unless_flags_choose() {
    let sandbox = Sandbox::new();
    sandbox.class_folders("large", [1, 64, 64], 2, |[class, row, ..]| (class * 150 + row) as u8);
    sandbox.json("train --arch lenet1 --data large --epochs 30 --out model.safetensors");
    let large = "--model model.safetensors --data large";
    for (at, (flags, second)) in [
        (large, "conditions"),
        (&format!("{large} --transforms blur"), "transforms"),
        (SAMPLE, "transforms"),
        (&format!("{SAMPLE} --conditions fog"), "conditions"),
    ]
    .into_iter()
    .enumerate()
    {
        let run = sandbox.json(&format!(
            "fuzz {flags} {QUICK_GATE} --aeg aeg --seeds 2 --queries 20 --out run{at}"
        ));
        assert_eq!(generators(&run), ["aeg", second], "{flags}");
    }
    sandbox.refuses(
        &format!("fuzz {SAMPLE} --generator aeg --max-severity 2 --out other"),
        "would not be used",
    );
}
