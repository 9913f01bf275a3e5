//! Models trained with one known quirk each, which `check` must name the flags for.

use crate::sandbox::{QUICK_GATE, Sandbox, count};

const TRAIN: &str = "train --arch lenet5 --data images --batch 16 --epochs 15 --out model";

/// Checks that the set-up fails, and that with the flags it names every image comes out right.
fn remedy(sandbox: &Sandbox, wrong_flags: &str) -> String {
    let verdict =
        sandbox.json_exiting(1, &format!("check --model model --data images {wrong_flags}"));
    let flags = verdict["remedy"].as_str().unwrap_or_else(|| panic!("{verdict}"));
    assert!(verdict["warnings"].to_string().contains(flags));
    let mended = sandbox.json(&format!("check --model model --data images {wrong_flags} {flags}"));
    assert_eq!(count(&mended, "correct"), count(&mended, "images"));
    flags.to_owned()
}

#[test]
fn a_sound_set_up_has_no_warnings() {
    let verdict =
        Sandbox::new().json("check --model lenet5 --data sample-images-idx3-ubyte --limit 300");
    assert_eq!(
        (count(&verdict, "images"), count(&verdict, "skipped"), count(&verdict, "neurons")),
        (300, 0, 236)
    );
    assert_eq!(verdict["warnings"], serde_json::json!([]));
    assert_eq!(verdict["classes"].as_array().unwrap().len(), 10);
}

#[test]
fn folders_that_were_sorted_as_text_are_noticed() {
    let sandbox = Sandbox::new();
    sandbox.class_folders(
        "images",
        [1, 28, 28],
        12,
        |[class, y, _, _]| if y / 2 == class + 1 { 220 } else { 0 },
    );
    sandbox.json(TRAIN);
    // What the model calls class 2 is now in the folder that torchvision would have given that number.
    let order = "0,1,10,11,2,3,4,5,6,7,8,9";
    sandbox.rename_classes("images", &order.split(',').collect::<Vec<_>>());
    assert_eq!(remedy(&sandbox, ""), format!("--classes {order}"));
}

#[test]
fn swapped_classes_and_folders_counted_from_1_are_not_blamed_on_the_pixels() {
    let sandbox = Sandbox::new();
    sandbox.class_folders(
        "images",
        [1, 28, 28],
        2,
        |[class, y, ..]| if y / 14 == class { 220 } else { 0 },
    );
    sandbox.json(TRAIN);
    assert_eq!(remedy(&sandbox, "--classes 1,0"), "--classes 0,1");

    sandbox.rename_classes("images", &["1", "2"]);
    sandbox
        .refuses("check --model model --data images", "with `--label-offset -1` it gets 24 of 24");
    let mended = sandbox.json("check --model model --data images --label-offset -1");
    assert_eq!(count(&mended, "correct"), 24);
}

#[test]
fn swapped_channels_are_noticed() {
    let sandbox = Sandbox::new();
    sandbox.class_folders(
        "images",
        [3, 28, 28],
        3,
        |[class, _, _, channel]| if channel == class { 200 } else { 30 },
    );
    sandbox.json(&format!("{TRAIN} --bgr"));
    assert_eq!(remedy(&sandbox, "--mean 0 --std 1"), "--mean 0 --std 1 --bgr");
    sandbox.json(TRAIN);
    assert_eq!(remedy(&sandbox, "--bgr"), "--mean 0 --std 1 --rgb");
}

#[test]
fn a_scale_of_0_to_255_is_noticed() {
    let sandbox = Sandbox::new();
    sandbox.class_folders("images", [1, 28, 28], 3, |[class, ..]| class as u8 * 6);
    sandbox.json(&format!("{} --mean 0 --std 0.00392157", TRAIN.replace("15", "80")));
    assert_eq!(remedy(&sandbox, "--mean 0 --std 1"), "--mean 0 --std 0.00392157");
}

#[test]
fn every_command_refuses_what_check_fails_and_states_its_preprocessing_when_forced() {
    let sandbox = Sandbox::split();
    let search = format!("{QUICK_GATE} --generator transforms --seeds 5 --queries 20");
    sandbox.json(&format!("fuzz --model lenet5 --data test {search} --out sound"));
    let wrong = "--model lenet5 --mean 5 --std 1";
    sandbox.json_exiting(1, &format!("check {wrong} --data test"));
    for command in [
        format!("fuzz --data test {search} --out run"),
        format!("compare --data test {search} --repeats 1"),
        format!("harden --data test --train train {search} --steps 1 --no-controls --out better"),
        "attack --data test --attack fgsm --eps 0.1".into(),
        "robustness --data test --images 1 --norm l2 --batches 5 --samples 1".into(),
        "coverage --data test --criterion nc".into(),
        "replay sound".into(),
    ] {
        sandbox.refuses(&format!("{command} {wrong}"), "--force");
        let forced = sandbox.run(&format!("{command} {wrong} --force --json"));
        let json: serde_json::Value = serde_json::from_slice(&forced.stdout).expect(&command);
        assert_eq!(json["preprocessing"]["mean"][0], 5.0, "{command}");
    }
    let study = "[[data]]\nname = 'd'\ntrain = 'train'\ntest = 'test'\nattack = { method = 'fgsm', eps = 0.1 }\n\
                 [[model]]\nfile = 'lenet5'\nmean = [5]\nstd = [1]";
    std::fs::write(sandbox.path("study.toml"), study).unwrap();
    sandbox.refuses("study study.toml --out study", "--force");
}

#[test]
fn an_oracle_that_needs_no_labels_checks_none() {
    let sandbox = Sandbox::split();
    let names = Vec::from_iter((20..30).map(|class| class.to_string()));
    sandbox.rename_classes("test", &Vec::from_iter(names.iter().map(String::as_str)));
    let line = format!(
        "fuzz --model lenet5 --data test {QUICK_GATE} --generator transforms --seeds 5 --queries 20 --out run"
    );
    sandbox.refuses(&line, "has a class 29");
    assert_eq!(sandbox.json(&format!("{line} --oracle prediction"))["seeds"], 5);
}

#[test]
fn a_limit_and_clevers_sample_reach_every_class_folder() {
    let sandbox = Sandbox::split();
    let classes = &sandbox.json("check --model lenet5 --data test --limit 20")["classes"];
    assert!((0..10).all(|class| classes[class]["images"] == 2), "{classes}");
    let scored =
        sandbox.json("robustness --model lenet5 --data test --norm l2 --batches 5 --samples 1");
    let data = cagfuzz::data::Reader::new().open(sandbox.path("test")).unwrap();
    let label = |index: &serde_json::Value| data.label(index.as_u64().unwrap() as usize).unwrap();
    assert!(scored["indices"].as_array().unwrap().iter().map(label).eq(0..10));
}
