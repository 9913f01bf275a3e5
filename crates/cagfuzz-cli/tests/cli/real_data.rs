//! Other people's models and files, from the folder that `CAGFUZZ_TEST_DATA` names.

use std::fs;
use std::path::Path;
use std::process::Command;

use approx::assert_abs_diff_eq;
use cagfuzz::data::Reader;
use cagfuzz::torch::{Loader, Normalization};
use cagfuzz::{Conditions, HubModel, ImageBatch, ImageShape, Model, RngKey};
use serde_json::Value;

use crate::sandbox::{Sandbox, count, stderr};

pub(crate) const FASHION: &str = "real/fashion-mnist/t10k-images-idx3-ubyte.gz";

/// A sandbox in which that folder is `real`.
pub(crate) fn sandbox() -> Sandbox {
    let folder = std::env::var_os("CAGFUZZ_TEST_DATA").expect("CAGFUZZ_TEST_DATA is not set");
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(fs::canonicalize(folder).unwrap(), sandbox.path("real")).unwrap();
    sandbox
}

fn unpack_cifar(sandbox: &Sandbox) {
    let mut tar = Command::new("tar");
    tar.current_dir(sandbox.path("")).args([
        "xzf",
        "real/cifar10/cifar10-jpeg.tar.gz",
        "--wildcards",
        "--transform=s,.*test/,cifar/,",
        "*test/*",
    ]);
    assert!(tar.status().unwrap().success());
}

fn assert_first_logits(model: &Path, data: &Path, expected: &Value) {
    let floats = |list: &Value| serde_json::from_value::<Vec<f32>>(list.clone()).unwrap();
    let normalization = expected
        .get("mean")
        .map(|mean| Normalization::new(&floats(mean), &floats(&expected["std"])).unwrap());
    let network =
        Loader::new().normalization(normalization.unwrap_or_default()).open(model).unwrap();
    let first =
        Reader::new().shape(network.input_shape()).open(data).unwrap().load(&[0, 1, 2, 3]).unwrap();
    let wanted: Vec<_> =
        expected["first_logits"].as_array().unwrap().iter().flat_map(floats).collect();
    assert_abs_diff_eq!(
        network.logits(first.images()).unwrap().values(),
        &wanted[..],
        epsilon = 1e-3
    );
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn every_model_scores_what_its_own_runtime_scored() {
    let sandbox = sandbox();
    unpack_cifar(&sandbox);
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(sandbox.path("real/models/expected.json")).unwrap())
            .unwrap();
    for (name, expected) in expected {
        let data = match expected["dataset"].as_str().unwrap() {
            "cifar10" => "cifar".to_owned(),
            set => format!("real/{set}/t10k-images-idx3-ubyte.gz"),
        };
        let flag = |key: &str| {
            expected
                .get(key)
                .map(|list| format!("--{key} {}", list.to_string().trim_matches(['[', ']'])))
                .unwrap_or_default()
        };
        let files = ["pt2", "onnx"].map(|format| format!("real/models/{name}.{format}"));
        let files: Vec<_> = files.iter().filter(|file| sandbox.path(file).exists()).collect();
        assert!(!files.is_empty(), "{name}");
        for file in files {
            let verdict = sandbox.json(&format!(
                "check --model {file} --data {data} {} {}",
                flag("mean"),
                flag("std")
            ));
            assert_eq!(verdict["images"], expected["images"], "{file}");
            assert_first_logits(&sandbox.path(file), &sandbox.path(&data), &expected);
            assert!(
                count(&verdict, "correct").abs_diff(count(&expected, "correct")) <= 3,
                "{file}: {}",
                verdict["correct"]
            );
        }
    }

    let forgotten = sandbox
        .json_exiting(1, "check --model real/models/cifar-resnet20.onnx --data cifar --limit 2500");
    assert!(forgotten["warnings"].to_string().contains("normalisation"), "{forgotten}");
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn awkward_exports_work_or_are_explained() {
    let sandbox = sandbox();
    let check =
        |model: &str| format!("check --model real/models/{model} --data {FASHION} --limit 1000");
    let correct = count(&sandbox.json(&check("fashion-lenet5.pt2")), "correct");
    for model in ["batch-of-one.onnx", "batch-of-one.pt2", "ends-in-softmax.onnx", "torchscript.pt"]
    {
        assert_eq!(
            count(&sandbox.json(&check(&format!("awkward/{model}"))), "correct"),
            correct,
            "{model}"
        );
    }
    assert!(
        stderr(&sandbox.run(&check("awkward/left-in-train-mode.pt2"))).contains("training mode")
    );
    sandbox.refuses(&check("awkward/state-dict.pt"), "torch.export");

    let fuzz = format!(
        "fuzz --model real/models/awkward/torchscript.pt --data {FASHION} --generator transforms --seeds 20 --queries 200 --similarity 0.77"
    );
    sandbox.refuses(
        &format!("{fuzz} --features real/models/awkward/torchscript.pt --out refused"),
        "torch.export",
    );
    sandbox.refuses(&format!("{fuzz} --guide nc --out refused"), "torch.export");
    assert!(count(&sandbox.json(&format!("{fuzz} --out run")), "findings") > 0);
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn the_same_digits_score_the_same_however_they_were_saved() {
    let sandbox = sandbox();
    let check = |data: &str| {
        format!("check --model real/models/Convnet_avgpool.onnx --data real/saved-forms/{data}")
    };
    let names = |folder: &str| {
        let entries = fs::read_dir(sandbox.path("real/saved-forms").join(folder)).unwrap();
        entries
            .map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
            .collect::<Vec<_>>()
    };
    let mut forms = names(".");
    forms.retain(|form| !["./refuse", "./arrays", "./manifests", "./idx"].contains(&form.as_str()));
    forms.extend(
        [names("arrays"), names("manifests"), vec!["idx/t10k-images.idx3-ubyte".into()]].concat(),
    );
    forms.retain(|form| form != "manifests/img");
    assert!(forms.len() > 18);
    for form in forms {
        let verdict = sandbox.json(&check(&form));
        let most = if form == "./larger" { 20 } else { 19 };
        assert!((19..=most).contains(&count(&verdict, "correct")), "{form}: {verdict}");
        assert_eq!(
            (count(&verdict, "images"), count(&verdict, "skipped")),
            (20, if form == "./two-damaged" { 2 } else { 0 }),
            "{form}"
        );
    }
    let warnings = stderr(&sandbox.run(&check("two-damaged")));
    assert!(warnings.contains("empty.png") && warnings.contains("half.png"), "{warnings}");
    for (data, cause) in [
        ("idx-cut-short/t10k-images-idx3-ubyte", "cut short"),
        ("normalised.npz", "normalis"),
        ("too-few-labels.npz", "labels"),
    ] {
        sandbox.refuses(&check(&format!("refuse/{data}")), cause);
    }
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn a_hub_model_scores_what_timm_scores_and_can_be_fuzzed() {
    let sandbox = sandbox();
    let set_up = "--model hf:timm/resnet18.a1_in1k --data real/imagenet/labels.csv";
    let verdict = sandbox.json(&format!("check {set_up}"));
    assert!(count(&verdict, "correct").abs_diff(100) <= 2, "{}", verdict["correct"]);

    let run = sandbox
        .json(&format!("fuzz {set_up} --limit 20 --generator transforms --queries 60 --out run"));
    let again =
        sandbox.json("check --model hf:timm/resnet18.a1_in1k --data run/findings/findings.csv");
    assert_eq!((count(&again, "images"), count(&again, "correct")), (count(&run, "findings"), 0));
}

/// Every hundredth value, from transformers 5.27, for the same image.
#[test]
#[ignore = "downloads 540 MB"]
fn hub_models_give_what_transformers_gives() {
    let pixel = |i: usize| (i / 672 * 3 + i / 3 % 224 * 5 + i % 3 * 80) as u8;
    let shape = ImageShape::new(3, 224, 224).unwrap();
    let image = ImageBatch::new(shape, Vec::from_iter((0..shape.values()).map(pixel))).unwrap();
    let expected: [(&str, &[f32]); 3] = [
        (
            "microsoft/resnet-50",
            &[-9.00575, -9.2316, -8.81112, -7.92743, -6.4547, -9.05703, -4.55469],
        ),
        (
            "google/vit-base-patch16-224",
            &[-0.4861, -0.25981, -2.2321, -0.9725, -0.29926, -0.40448, 2.09725],
        ),
        ("facebook/dinov2-small", &[1.70841, -0.47395, -3.47291, 0.57447]),
    ];
    for (name, expected) in expected {
        let model = HubModel::fetch(name, &mut |_, _| {}).unwrap();
        let found = if name.contains("dinov2") {
            model.loader.for_features().open(model.weights).unwrap().features(&image, None)
        } else {
            model.loader.open(model.weights).unwrap().logits(&image)
        };
        let found = Vec::from_iter(found.unwrap().values().iter().copied().step_by(100));
        assert_abs_diff_eq!(&found[..expected.len()], expected, epsilon = 1e-3);
    }
}

/// From imagecorruptions-imaug 1.1.5 on the same photographs, at severities 1, 3 and 5.
const PEER_RMS: [(&str, [f64; 3]); 19] = [
    ("gaussian_noise", [19.6, 41.8, 75.4]),
    ("shot_noise", [20.9, 44.1, 78.6]),
    ("impulse_noise", [25.2, 43.6, 75.6]),
    ("defocus_blur", [17.5, 23.6, 28.5]),
    ("glass_blur", [19.9, 27.5, 27.6]),
    ("motion_blur", [20.0, 30.1, 36.5]),
    ("zoom_blur", [27.2, 32.4, 36.4]),
    ("snow", [44.4, 71.8, 98.4]),
    ("frost", [58.6, 80.4, 82.8]),
    ("fog", [51.2, 59.6, 64.4]),
    ("brightness", [21.1, 60.4, 91.3]),
    ("contrast", [36.5, 48.6, 57.7]),
    ("elastic_transform", [20.9, 27.5, 31.9]),
    ("pixelate", [11.9, 15.9, 20.1]),
    ("jpeg_compression", [10.9, 12.9, 16.8]),
    ("speckle_noise", [18.5, 40.5, 62.1]),
    ("gaussian_blur", [12.0, 21.8, 28.2]),
    ("spatter", [6.1, 19.7, 38.8]),
    ("saturate", [23.2, 22.7, 67.8]),
];

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn each_imagenet_c_condition_changes_photographs_as_much_as_its_peer() {
    let reader = Reader::new()
        .shape(ImageShape::new(3, 224, 224).unwrap())
        .resize("crop=0.95,bicubic".parse().unwrap());
    let photos =
        reader.open(sandbox().path("real/imagenet/labels.csv").canonicalize().unwrap()).unwrap();
    let photos = photos.load(&Vec::from_iter(0..125)).unwrap().images().clone();
    for (name, peers) in PEER_RMS {
        for (severity, peer) in [1.0, 3.0, 5.0].into_iter().zip(peers) {
            let changed = name
                .parse::<Conditions>()
                .unwrap()
                .render(&photos, &[severity], RngKey::new(0))
                .unwrap();
            let squares: f64 = changed
                .bytes()
                .iter()
                .zip(photos.bytes())
                .map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2))
                .sum();
            let ratio = (squares / photos.bytes().len() as f64).sqrt() / peer;
            assert!((ratio - 1.0).abs() < 0.15, "{name} at {severity}: {ratio}");
        }
    }
}

/// People labelled these digits for Riccio and Tonella (ICSE 2023).
#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn the_witness_tells_the_digits_that_people_still_read_from_those_that_they_do_not() {
    let sandbox = sandbox();
    let asked = sandbox.json(
        "witness --data real/validity/mnist.npz --train real/mnist/train-images-idx3-ubyte.gz",
    );
    let rows = crate::sources::rows(&sandbox, "real/validity/mnist.csv");
    let [kept, lost] = ["2", "0"].map(|people| {
        let own = rows
            .iter()
            .zip(asked["scores"].as_array().unwrap())
            .filter(|(row, _)| row["people_who_saw_a_5"] == people);
        Vec::from_iter(own.map(|(_, score)| score.as_f64().unwrap()))
    });
    let ordered: usize =
        kept.iter().map(|high| lost.iter().filter(|&low| low < high).count()).sum();
    let auc = ordered as f64 / (kept.len() * lost.len()) as f64;
    // Training differs a little between processors, so these are below the figures in the docs.
    assert!(auc > 0.87, "{auc}");
    let [kept, lost] = [kept, lost]
        .map(|own| own.iter().filter(|&&score| score > 0.0).count() as f64 / own.len() as f64);
    assert!(kept > 0.82 && lost < 0.4, "{kept}, {lost}");
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn a_witness_for_photographs_is_made_where_each_class_has_a_few() {
    let sandbox = sandbox();
    for set in ["photos", "imagenet"] {
        let row = |row: &std::collections::BTreeMap<String, String>| match row["label"]
            .parse()
            .unwrap()
        {
            7..=24 | 80..=100 | 127..=146 => format!("real/{set}/{},bird\n", row["path"]),
            151..=200 => format!("real/{set}/{},dog\n", row["path"]),
            _ => String::new(),
        };
        let rows = String::from_iter(
            crate::sources::rows(&sandbox, &format!("real/{set}/labels.csv")).iter().map(row),
        );
        fs::write(sandbox.path(&format!("{set}.csv")), format!("path,label\n{rows}")).unwrap();
    }
    let asked = sandbox.json("witness --data imagenet.csv --train photos.csv");
    assert!(count(&asked, "confirmed") + 1 >= count(&asked, "images"), "{asked}");
    let one_each =
        sandbox.json("witness --data real/imagenet/labels.csv --train real/photos/labels.csv");
    assert!(one_each["witness"]["present"] == false && count(&one_each, "confirmed") == 0);
}
