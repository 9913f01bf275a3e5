//! `coverage`, on a model and on two files that numpy wrote:
//!
//! | file | `conv` | `out` | `predicted` |
//! |---|---|---|---|
//! | `train.npz`, pooled | [0, 1], [4, 1], [2, 1] | 0, 4, -2 | 0, 0, 1 |
//! | `test.npz`, by channel | [[0, 2], [0, 10]], [[3, 3], [0, 2]], [[1, 1], [1, 1]] | 1, 7, 1 | 0, 0, 2 |

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::sandbox::{Sandbox, count, stderr};

const FILES: &str = "coverage --activations test.npz --train-activations train.npz";
const MODEL: &str = "coverage --model lenet5 --data sample-images-idx3-ubyte --limit 40";

fn sandbox() -> Sandbox {
    let (sandbox, fixtures) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    for name in ["train.npz", "test.npz"] {
        fs::copy(fixtures.join(name), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn activation_files_give_the_numbers_worked_by_hand() {
    let cases = [
        ("nc:threshold=0.6", json!([1, 3])),
        ("nc:scale=pooled,threshold=0.6", json!([2, 3])),
        ("kmnc:k=4", json!([3, 12])),
        ("nbc", json!([2, 6])),
        ("tknp:k=1", json!([2, null])),
        ("dsc:low=0,high=1", json!([1, 500])),
    ];
    let specs = cases.each_ref().map(|(spec, _)| *spec).join(" ");
    let found = sandbox().json(&format!("{FILES} --criterion {specs} --criterion nlc"));
    for (spec, expected) in cases {
        let criterion = &found["criteria"][spec];
        assert_eq!(json!([criterion["covered"], criterion["total"]]), expected, "{spec}");
    }
    approx::assert_relative_eq!(
        found["criteria"]["nlc"]["layers"][1]["covered"].as_f64().unwrap(),
        8.0
    );
    assert_eq!((count(&found, "inputs"), count(&found, "constant_neurons")), (3, 1));
    assert_eq!(count(&found["criteria"]["dsc:low=0,high=1"], "neurons"), 1);
}

#[test]
fn each_number_comes_with_its_definition_taps_and_ranking() {
    let sandbox = sandbox();
    let line = format!("{FILES} --criterion snac dsc:low=0,high=1 --by-layer --out rank.csv");
    assert!(sandbox.run(&line).status.success());
    // A second run may replace the ranking.
    let output = sandbox.run(&line);
    let (text, warnings) = (String::from_utf8_lossy(&output.stdout), stderr(&output));
    for part in [
        "snac  2 of 3 (66.7%)",
        "strictly above",
        "3 neurons in conv, out",
        "conv  1 of 2",
        "keep: 2 of 3",
    ] {
        assert!(text.contains(part), "{part}: {text}{warnings}");
    }
    assert!(
        warnings.contains("1 input(s) were given a class that no training input was"),
        "{warnings}"
    );
    let dsc = "\"dsc:buckets=500,layer=out,low=0,high=1\"";
    let expected = format!(
        "criterion,rank,index,predicted,gain,keep,surprise,source\n\
         snac,1,0,0,1,true,,test.npz[0]\nsnac,2,1,0,1,true,,test.npz[1]\nsnac,3,2,2,0,false,,test.npz[2]\n\
         {dsc},1,2,2,0,false,inf,test.npz[2]\n{dsc},2,0,0,1,true,0.5,test.npz[0]\n{dsc},3,1,0,0,false,0.5,test.npz[1]\n"
    );
    assert_eq!(fs::read_to_string(sandbox.path("rank.csv")).unwrap(), expected);
}

#[test]
fn a_model_is_measured_alike_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    let line = format!(
        "{MODEL} --train sample-images-idx3-ubyte --criterion nc kmnc nbc snac tknc tknp lsc dsc mdsc cluster nlc"
    );
    let found = sandbox.json(&format!("{line} --threads 1"));
    assert_eq!(found, sandbox.json(&format!("{line} --threads 3")));
    for (spec, total) in [("nc", 236), ("kmnc", 236_000), ("tknc", 236), ("lsc", 500)] {
        let criterion = &found["criteria"][spec];
        assert!(
            count(criterion, "total") == total && (1..total).contains(&count(criterion, "covered")),
            "{criterion}"
        );
    }
    assert_eq!(
        count(&found["criteria"]["nbc"], "covered"),
        0,
        "the data is part of the training data"
    );
    let elements = sandbox.json(&format!("{MODEL} --criterion nc --every-element"));
    assert_eq!(
        count(&elements["criteria"]["nc"], "total"),
        6 * 28 * 28 + 16 * 10 * 10 + 120 + 84 + 10
    );
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let sandbox = sandbox();
    for (line, cause) in [
        (format!("{MODEL} --criterion nbc"), "nbc needs the model's training data; give --train"),
        (format!("{MODEL} --criterion cluster:layer=fc9"), "no layer `fc9`"),
        (format!("{MODEL} --criterion nc --activations test.npz"), "give either"),
        (format!("{FILES} --criterion nc --mean 0 --std 1"), "give either"),
        (format!("{FILES} --criterion kmnc:k=99999999999"), "the limit is"),
        (format!("{FILES} --criterion nlc --out rank.csv"), "ranks no inputs"),
        (format!("{FILES} --criterion nc --out lenet5"), "not an earlier result"),
        (format!("{FILES} --criterion nbc --every-element"), "train.npz: has no layer `conv` of 4"),
        ("coverage --activations train.npz --criterion nc".into(), "train.npz: scale=layer needs"),
        ("coverage --activations test.npz --criterion dsc".into(), "give --train-activations"),
        ("coverage --model lenet5 --criterion nc".into(), "--data"),
    ] {
        sandbox.refuses(&line, cause);
    }
}
