//! Models trained with one known quirk each, which `check` must name the flags for.

use crate::sandbox::{Sandbox, count};

const TRAIN: &str = "train --arch lenet5 --data images --batch 16 --epochs 15 --out model";

/// Checks that the set-up fails, and that with the flags it names every image comes out right.
fn remedy(sandbox: &Sandbox, wrong_flags: &str) -> String {
    let verdict =
        sandbox.json_exiting(1, &format!("check --model model --data images {wrong_flags}"));
    let flags = verdict["remedy"].as_str().unwrap_or_else(|| panic!("{verdict}"));
    assert!(verdict["warnings"].to_string().contains(flags));
    let mended = sandbox.json(&format!("check --model model --data images {flags}"));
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
    sandbox.refuses("check --model model --data images", "with `--classes 1,2` it gets 24 of 24");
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
}

#[test]
fn a_scale_of_0_to_255_is_noticed() {
    let sandbox = Sandbox::new();
    sandbox.class_folders("images", [1, 28, 28], 3, |[class, ..]| class as u8 * 6);
    sandbox.json(&format!("{} --mean 0 --std 0.00392157", TRAIN.replace("15", "80")));
    assert_eq!(remedy(&sandbox, "--mean 0 --std 1"), "--mean 0 --std 0.00392157");
}
