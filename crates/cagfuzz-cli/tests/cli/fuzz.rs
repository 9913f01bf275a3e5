use std::fs;

use cagfuzz::data::{Reader, write_png};
use cagfuzz::torch::Device;
use cagfuzz::{Dataset, Model, demo, predicted_class};

use crate::sandbox::{Sandbox, count, stderr};

const SAMPLE: &str = "fuzz --model lenet5 --data sample-images-idx3-ubyte";
/// The model as its own extractor, which is quick, for tests that are not about the gate.
const QUICK: &str = "--features lenet5 --similarity 0.5 --seeds 20 --queries 200";

#[derive(serde::Deserialize)]
struct Row {
    seed_index: usize,
    label: usize,
    predicted: usize,
    generator: String,
    similarity: f64,
}

/// Reads a run's findings back from their files, one at a time, and checks each row of the table.
fn reload(sandbox: &Sandbox, run: &str, threshold: f64) -> Vec<String> {
    let table = sandbox.path(&format!("{run}/findings/findings.csv"));
    let (model, sample) = (demo::model(Device::CPU).unwrap(), demo::data().unwrap());
    let findings = Reader::new().open(&table).unwrap();
    let mut reader = csv::Reader::from_path(&table).unwrap();
    let check = |(index, row): (usize, csv::Result<_>)| {
        let Row { seed_index: seed, label, predicted, generator, similarity } = row.unwrap();
        let logits = model.logits(findings.load(&[index]).unwrap().images()).unwrap();
        assert_eq!(predicted_class(logits.row(0)), predicted);
        assert_ne!(predicted, label);
        assert_eq!((findings.label(index), sample.label(seed)), (Some(label), Some(label)));
        assert!(similarity > threshold - 1e-6);
        generator
    };
    reader.deserialize().enumerate().map(check).collect()
}

#[test]
fn the_demo_finds_failures_with_both_generators_that_fail_again_from_their_files() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("runs/demo")).unwrap();
    let run = sandbox.json("demo");
    assert_eq!(run["out"], "runs/demo-2");
    let generators = reload(&sandbox, "runs/demo-2", run["similarity_threshold"].as_f64().unwrap());
    assert_eq!(generators.len() as u64, count(&run, "findings"));
    assert!(["aeg", "transforms"].iter().all(|name| generators.iter().any(|found| found == name)));
    let again = sandbox.json("check --model lenet5 --data runs/demo-2/findings/findings.csv");
    assert!(
        again["remedy"].is_null() && again["warnings"].to_string().contains("still fail"),
        "{again}"
    );
    assert!(count(&run, "broken_seeds") > count(&run, "seeds") / 2);
    assert_eq!(sandbox.json_exiting(1, "replay runs/demo-2")["still_failing"], run["findings"]);
}

#[test]
fn the_aeg_the_gate_and_coverage_alone_give_the_same_findings_on_any_threads() {
    let sandbox = Sandbox::new();
    let line = format!(
        "{SAMPLE} --generator aeg --aeg aeg --guide kmnc:k=5 --similarity 0.78 --seeds 100 --queries 600"
    );
    let [one, three] = [1, 3]
        .map(|threads| sandbox.json(&format!("{line} --threads {threads} --out run{threads}")));
    assert_eq!(one["digest"], three["digest"]);
    assert!(!reload(&sandbox, "run1", 0.78).is_empty());
    let covered = |when: &str| count(&one["guides"][0][when], "covered");
    assert!(covered("at_end") > covered("from_seeds"));
}

#[test]
fn class_folders_work_and_a_damaged_image_is_named_once() {
    let sandbox = Sandbox::new();
    let sample = demo::data().unwrap();
    for index in 0..15 {
        let path = sandbox.path(&format!("shop/{}/{index}.png", sample.label(index).unwrap()));
        write_png(path, sample.shape(), sample.load(&[index]).unwrap().images().bytes()).unwrap();
    }
    fs::write(sandbox.path("shop/1/torn.png"), b"\x89PNG\r\n\x1a\n").unwrap();

    let output = sandbox.run(&format!(
        "fuzz --model lenet5 --data shop --aeg aeg --black-box --scheduler recency {QUICK} --out run"
    ));

    sandbox.refuses(
        "fuzz --model lenet5 --data shop --out shop/runs/1",
        "shop, where it would be read as data",
    );
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(stderr(&output).matches("torn.png").count(), 1);
    assert!(stderr(&output).contains("Fuzzing: 200/200"));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("1 unreadable") && text.contains("run/report.html"), "{text}");
}

#[test]
fn without_a_network_the_message_names_the_flag_and_the_flag_works() {
    let (online, offline) = (Sandbox::new(), Sandbox::offline());
    let line = format!(
        "{SAMPLE} --generator transforms --similarity 0.78 --seeds 10 --queries 50 --out run"
    );
    offline.refuses(&line, "--features FILE");
    offline.refuses("demo", "--features FILE");

    let expected = online.json(&line);
    let (repository, file) = cagfuzz_hub::GATE_WEIGHTS;
    let weights = cagfuzz_hub::Hub::from_env().unwrap().cached(repository, file).unwrap().unwrap();
    std::os::unix::fs::symlink(weights, offline.path("brought")).unwrap();
    assert_eq!(offline.json(&format!("{line} --features brought"))["digest"], expected["digest"]);
    let described = offline
        .json(&format!("{line}2 --features brought --feature-arch resnet18 --feature-size 64"));
    assert_eq!(described["digest"], expected["digest"]);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--aeg lenet5", "lenet5: holds weights of kind `model`"),
        ("--aeg absent", "absent: cannot be read"),
        ("--aeg aeg --generator transforms", "--aeg would not be used"),
        ("--aeg-limit 2", "at most 1"),
        ("--guide none --guide margin", "cannot be combined"),
        ("--guide tkn", "not a criterion"),
        ("--generator transforms --transforms colour", "needs RGB"),
        ("--search gradient --black-box", "needs a --surrogate"),
        ("--surrogate lenet5 --search random", "--surrogate would not be used"),
        ("--surrogate 'lenet5 --mean 5 --std 1'", "lenet5: "),
        ("--surrogate 'lenet5 --colour'", "--colour"),
        ("--oracle disagreement", "needs `--against M`"),
        ("--against lenet5 --oracle label", "--against would not be used"),
        ("--top-k 3/2", "K <= N"),
        ("--shard 2/2", "no shard 2/2"),
        ("--fail-above 5", "a share from 0 to 1"),
        ("--transforms swirl", "not a transform"),
        ("--feature-mean 0.5", "give both --feature-mean and --feature-std"),
        ("--aeg aeg --aeg-steps 3", "--aeg-steps is for an AEG that is trained here"),
        ("--feature-layer nowhere", "nowhere"),
        ("--train absent", "absent"),
        ("--device cuda:99", "no CUDA device 99"),
        ("--threads 0", "from 1 to 1024"),
        ("--time soon", "--time"),
        ("--mean 0,0 --std 1,1", "mean"),
    ] {
        sandbox.refuses(&format!("{SAMPLE} {QUICK} --out run {flags}"), cause);
    }
    sandbox.refuses(&format!("{SAMPLE} {QUICK} --out ."), "already holds files");
    sandbox.refuses(&format!("{SAMPLE} {QUICK} --out aeg"), "aeg: cannot be written");
    sandbox.refuses(&format!("{SAMPLE} --similarity 90 --out run"), "from -1 to 1");
    sandbox.refuses("fuzz --model aeg --data sample-images-idx3-ubyte --out run", "kind `aeg`");
}

#[test]
fn a_set_up_near_chance_needs_force() {
    let sandbox = Sandbox::new();
    let line = format!("{SAMPLE} {QUICK} --generator transforms --mean 5 --std 1 --out run");
    sandbox.refuses(&line, "--force");
    assert!(!sandbox.path("run").exists());
    sandbox.json(&format!("{line} --force"));
    assert!(fs::read_to_string(sandbox.path("run/summary.json")).unwrap().contains("chance"));
}
