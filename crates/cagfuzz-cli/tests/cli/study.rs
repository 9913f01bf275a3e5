use std::fs;
use std::path::Path;
use std::process::Stdio;

use approx::assert_abs_diff_eq;
use cagfuzz_study::Study;
use serde_json::Value;

use crate::browser::look;
use crate::sandbox::{Sandbox, count, wait_until};

const DESIGN: &str = r#"
[measure]
clever_images = 2
clever_batches = 5
clever_samples = 2

[[data]]
name = "sample"
train = "train"
test = "test"
attack = { method = "fgsm", eps = "16/255" }
retrain = [{ attack = { method = "fgsm", eps = "16/255" }, examples = 700, steps = 20 }]

[[model]]
file = "lenet5"

[[model]]
arch = "lenet1"
epochs = 6
"#;

/// Five families are the fewest that give intervals.
fn five_families() -> String {
    let more = (1..4).map(|n| format!("[[model]]\nname = 'm{n}'\narch = 'lenet1'\nepochs = {n}\n"));
    DESIGN.to_owned() + &String::from_iter(more)
}

fn sandbox(design: &str) -> Sandbox {
    let sandbox = Sandbox::split();
    fs::write(sandbox.path("study.toml"), design).unwrap();
    sandbox
}

/// CC is a time, and the only value that does not repeat.
fn timeless(study: &Value) -> Value {
    let mut rows = study["rows"].clone();
    for row in rows.as_array_mut().unwrap() {
        row["values"].as_object_mut().unwrap().remove("cc");
    }
    rows
}

#[test]
fn every_value_is_what_its_own_command_gives() {
    let sandbox = sandbox(&five_families());
    let study = sandbox.json("study study.toml --out out");
    let [original, retrained] = [0, 1].map(|row| &study["rows"][row]["values"]);
    assert_eq!([original, retrained].map(|values| values.as_object().unwrap().len()), [27, 32]);
    let number = |value: &Value| value.as_f64().unwrap();
    let agree =
        |name: &str, own: f64| assert_abs_diff_eq!(number(&retrained[name]), own, epsilon = 1e-4);
    let subject = "--model out/models/sample/lenet5/fgsm.safetensors --data test";

    let attack = sandbox.json(&format!("attack {subject} --attack fgsm --eps 16/255"));
    agree("accuracy", number(&attack["correct"]) / 200.0);
    for (name, mean) in attack["metrics"].as_object().unwrap().iter().filter(|own| own.0 != "cc") {
        assert_abs_diff_eq!(number(&retrained[name]) / number(&mean["value"]), 1.0, epsilon = 1e-3);
        assert_eq!(study["rows"][1]["counts"][name], mean["count"]);
    }
    let robustness =
        sandbox.json(&format!("robustness {subject} --before lenet5 --images 1 --samples 1"));
    agree("lipschitz_log10", number(&robustness["lipschitz"]["log10"]));
    for (name, mean) in robustness["defence"].as_object().unwrap() {
        agree(name, number(&mean["value"]));
    }
    let specs = ["nc:threshold=0.1", "kmnc:k=1000", "nbc", "snac", "tknc:k=2", "tknp:k=2"];
    let coverage =
        sandbox.json(&format!("coverage {subject} --train train --criterion {}", specs.join(" ")));
    for spec in specs {
        let own = &coverage["criteria"][spec];
        let name = spec.split(':').next().unwrap();
        agree(name, number(&own["covered"]) / own["total"].as_f64().unwrap_or(1.0));
    }
    let swept = sandbox.json(&format!("sweep {subject} --severities 2,4 --out swept"));
    let cells = swept["conditions"].as_array().unwrap();
    agree("conditions", cells.iter().map(|cell| number(&cell["accuracy"])).sum::<f64>() / 42.0);
    assert!(number(&retrained["mr"]) < number(&original["mr"]) - 0.05, "{original} {retrained}");

    let table = sandbox.json("correlate out/models.csv --by dataset --related model");
    let pairs = study["pairs"].as_array().unwrap();
    assert_eq!(pairs.len(), 32 * 31 / 2);
    assert!(pairs.iter().any(|pair| pair["kendall_interval"].is_array()));
    let mut stored = csv::Reader::from_path(sandbox.path("out/correlations.csv")).unwrap();
    for ((own, other), line) in
        pairs.iter().zip(table["pairs"].as_array().unwrap()).zip(stored.records())
    {
        assert_eq!(own, other);
        let holm = line.unwrap()[4].parse().unwrap_or(-1.0);
        assert_abs_diff_eq!(
            holm,
            other["kendall_p_holm"].as_f64().unwrap_or(-1.0),
            epsilon = 1e-12
        );
    }
}

#[test]
fn a_killed_study_and_merged_shards_equal_a_whole_one() {
    let sandbox = sandbox(DESIGN);
    let whole = sandbox.json("study study.toml --out whole");
    assert_eq!(sandbox.json("study study.toml --out whole"), whole, "a model was measured again");

    let line = "study study.toml --out killed --threads 1";
    let mut child = sandbox.command(line).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a second model", || sandbox.path("killed/models/sample/lenet5/fgsm.json").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(timeless(&sandbox.json(line)), timeless(&whole));

    let shard = sandbox.json("study study.toml --shard 1/2 --out b");
    assert!(shard["rows"][0]["model"] == "lenet1" && shard["page"].is_null());
    sandbox.refuses("merge b --out merged", "no shard has finished sample/lenet5/original");
    sandbox.json("study study.toml --shard 0/2 --out a");
    sandbox.json("study study.toml --shard 2/3 --seed 1 --out other");
    sandbox.refuses("merge a b other --out merged", "same study as a (seed: 1, not 0)");
    let merged = sandbox.json("merge b a --out merged");
    assert_eq!(timeless(&merged), timeless(&whole));
    assert!(sandbox.path("merged/models/sample/lenet1/fgsm.safetensors").exists());
    assert_eq!(sandbox.json("study study.toml --out merged"), merged);

    fs::write(sandbox.path("study.toml"), DESIGN.replace("epochs = 6", "epochs = 7")).unwrap();
    sandbox.refuses("study study.toml --out whole", "epochs: 6, not 7");
    fs::write(sandbox.path("study.toml"), DESIGN.replace("lenet1", "lenet4")).unwrap();
    sandbox.refuses("study study.toml --out whole", "holds sample/lenet1/original");
    let inside = DESIGN.replace("\"lenet5\"", "'whole/models/sample/lenet1/fgsm.safetensors'");
    fs::write(sandbox.path("study.toml"), inside).unwrap();
    sandbox.refuses("study study.toml --out whole", "is an input, and lies inside whole");

    fs::write(sandbox.path("study.toml"), DESIGN).unwrap();
    fs::write(sandbox.path("merged/models/sample/lenet5/fgsm.json"), "").unwrap();
    sandbox.refuses("study study.toml --out merged", "fgsm.json");
    fs::copy(sandbox.path("test/9/0.png"), sandbox.path("test/2/1.png")).unwrap();
    sandbox.refuses("study study.toml --out whole", "test data");
}

#[test]
fn a_metric_that_cannot_be_had_is_left_empty_with_its_reason() {
    let sandbox = sandbox(&DESIGN.replace("[measure]", "[measure]\nprofile_images = 3"));
    let row = &sandbox.json("study study.toml --shard 0/2 --out out")["rows"][0];
    assert!(row["values"]["dsc"].is_null() && row["values"]["kmnc"].is_number());
    assert!(row["warnings"].to_string().contains("No dsc: "), "{row}");
}

#[test]
fn a_faulty_design_is_refused_before_anything_is_written() {
    let sandbox = sandbox(DESIGN);
    sandbox.refuses("study study.toml --out train", "is an input");
    sandbox.refuses("study study.toml --out unlabelled", "already holds files");
    for (from, to, cause) in [
        ("epochs", "epoch", "unknown field `epoch`"),
        ("epochs = 6", "epochs = 0", "nonzero"),
        ("\"lenet1\"", "\"lenet2\"", "`lenet2` is not an architecture"),
        ("\"lenet1\"", "\"lenet5\"", "the name `lenet5` is taken"),
        ("arch = \"lenet1\"", "name = 'x'", "needs a `file`, or an `arch`"),
        ("\"sample\"", "\"../up\"", "letters, digits"),
        ("\"sample\"", "\"=SUM(1)\"", "letters, digits"),
        ("epochs = 6", "data = 'other'", "one of: sample"),
        ("epochs = 6", "mean = [0.5]", "both `mean` and `std`"),
        ("file = \"lenet5\"", "file = 'lenet5'\nepochs = 1", "is not trained"),
        ("file = \"lenet5\"", "file = 'missing'", "missing: cannot be read"),
        ("\"16/255\"", "16", "did you mean 16/255"),
        ("test = \"test\"", "test = 'train'", "also among those"),
        ("test = \"test\"", "test = 'unlabelled'", "has no label"),
        ("name = \"sample\"", "name = 'tiny'\nshape = [1, 2, 2]", "2x2"),
        ("epochs = 6", "mean = [0, 0.1, 0.2]\nstd = [1, 1, 1]", "model `lenet1`"),
        ("700", "7000000", "retraining takes 1 to"),
        ("clever_batches = 5", "clever_batches = 1", "5 to 10000 batches"),
    ] {
        fs::write(sandbox.path("study.toml"), DESIGN.replace(from, to)).unwrap();
        sandbox.refuses("study study.toml --out out", cause);
        assert!(!sandbox.path("out").exists(), "{to}");
    }
}

#[test]
fn the_shipped_designs_can_be_read() {
    for name in ["small", "paper"] {
        let path = format!("../../studies/{name}.toml");
        let study = Study::open(Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
        assert!(study.is_ok(), "{study:?}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn the_page_plots_every_model_against_the_chosen_metric() {
    const PROBE: &str = r#"<script>
    const dots = () => document.querySelector("svg").querySelectorAll("path").length;
    const seen = { all: dots(), cells: document.querySelectorAll(".heat td").length };
    const colours = [...document.querySelectorAll(".heat td")].map((cell) => getComputedStyle(cell).backgroundColor);
    seen.colours = new Set(colours).size;
    const select = document.querySelector("select");
    select.value = "cos";
    select.dispatchEvent(new Event("change"));
    Object.assign(seen, { retrained: dots(), plots: document.querySelectorAll("svg").length });
    document.title = encodeURIComponent(JSON.stringify(seen));
    </script>"#;
    let sandbox = sandbox(DESIGN);
    sandbox.json("study study.toml --out out");
    let seen = look(&sandbox, "out/study.html", PROBE, 1200);
    assert_eq!(
        ["all", "cells", "retrained", "plots"].map(|key| count(&seen, key)),
        [4, 32 * 32, 2, 31]
    );
    assert!(count(&seen, "colours") > 4, "{seen}");
}
