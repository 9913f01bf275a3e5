use std::fs;

use approx::assert_abs_diff_eq;

use crate::sandbox::{Sandbox, count, stderr};

#[test]
fn a_trained_model_keeps_its_normalisation_and_scores_what_training_reported() {
    let sandbox = Sandbox::new();
    let data = "sample-images-idx3-ubyte";
    let trained = sandbox.json(&format!("train --arch lenet1 --data {data} --limit 800 --test {data} --batch 32 --mean 0.3 --std 0.35 --out new/model"));
    let accuracy = trained["accuracy"].as_f64().unwrap();
    assert!(accuracy > 0.65, "{trained}");

    let checked = sandbox.json(&format!("check --model new/model --data {data}"));
    assert_abs_diff_eq!(count(&checked, "correct") as f64 / 1000.0, accuracy);
    assert_eq!(count(&checked, "neurons"), 26);
}

#[test]
fn an_aeg_trains_on_colour_oblongs_and_draws_its_sheet() {
    let sandbox = Sandbox::new();
    sandbox.class_folders("photos", [3, 45, 70], 2, |[class, y, x, channel]| {
        (class * 40 + y + x + channel * 30) as u8
    });
    sandbox.rename_classes("photos", &["1st", "2"]);
    let output = sandbox.run("aeg train --data photos --steps 30 --out colour.safetensors --json");
    assert!(stderr(&output).contains("Training the AEG: 30/30"), "{}", stderr(&output));
    let trained: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(trained["reconstruction_error"].as_f64().unwrap() < 0.15, "{trained}");
    assert!(fs::read(sandbox.path("colour.sheet.png")).unwrap().starts_with(b"\x89PNG"));

    let grey = "fuzz --model lenet5 --data sample-images-idx3-ubyte --features lenet5 --similarity 0.5 --generator aeg --seeds 5 --queries 60";
    assert_eq!(
        sandbox.json(&format!("{grey} --aeg colour.safetensors --out run"))["tried_seeds"],
        5
    );
    let (default, general) = (
        sandbox.run(&format!("{grey} --json --out default")),
        sandbox.json(&format!("{grey} --aeg aeg --out general")),
    );
    assert!(
        !crate::sandbox::stderr(&default).contains("Training")
            && !sandbox.path("cache/cagfuzz/aeg").exists()
    );
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&default.stdout).unwrap()["digest"],
        general["digest"]
    );
}

#[test]
fn a_test_set_that_lacks_a_class_is_numbered_as_the_training_set_was() {
    let sandbox = Sandbox::new();
    for set in ["all", "some"] {
        sandbox.class_folders(
            set,
            [1, 28, 28],
            3,
            |[class, y, ..]| if y / 8 == class { 220 } else { 0 },
        );
        sandbox.rename_classes(set, &["ant", "bee", "cat"]);
    }
    fs::remove_dir_all(sandbox.path("some/ant")).unwrap();
    for _ in 0..2 {
        let trained =
            sandbox.json("train --arch lenet5 --data all --test some --batch 8 --out model");
        assert_eq!((count(&trained, "images"), count(&trained, "correct")), (24, 24));
    }
    assert_eq!(count(&sandbox.json("check --model model --data some"), "correct"), 24);
    sandbox.refuses("aeg train --data all --out model", "not an earlier result");

    // This model knows only numbers, so the names must come from --train.
    sandbox.class_folders(
        "numbered",
        [1, 28, 28],
        3,
        |[class, y, ..]| if y / 8 == class { 220 } else { 0 },
    );
    sandbox.json("train --arch lenet5 --data numbered --batch 8 --out nameless");
    let fuzz = "fuzz --model nameless --data some --train all --generator transforms --features nameless --feature-size 28 --queries 9 --out run";
    assert_eq!(count(&sandbox.json(fuzz), "seeds"), 24);
    assert_eq!(
        sandbox.json_exiting(1, "check --model nameless --data some")["remedy"],
        "--label-offset 1"
    );
}

#[test]
fn a_bad_out_is_refused_before_training_and_no_input_is_overwritten() {
    let sandbox = Sandbox::new();
    for command in ["train --arch lenet5", "aeg train"] {
        for (out, cause) in [
            (".", "is a folder"),
            ("./sample-images-idx3-ubyte", "is an input"),
            ("aeg/below", "cannot be written"),
        ] {
            sandbox
                .refuses(&format!("{command} --data sample-images-idx3-ubyte --out {out}"), cause);
        }
    }
}
