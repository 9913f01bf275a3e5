//! Other people's models and real data, found through `CAGFUZZ_TEST_DATA`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use approx::assert_abs_diff_eq;
use cagfuzz_core::{ImageBatch, MemoryDataset, Model, predicted_class};
use cagfuzz_torch::{Architecture, Loader, Network, Trainer};
use serde::Deserialize;

use crate::support::{assert_refused, assert_warned, shape};

#[derive(Deserialize)]
struct Expected {
    dataset: String,
    first_logits: Vec<Vec<f32>>,
}

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CAGFUZZ_TEST_DATA").expect("set CAGFUZZ_TEST_DATA")).join(name)
}

fn expected() -> BTreeMap<String, Expected> {
    serde_json::from_slice(&std::fs::read(data("models/expected.json")).unwrap()).unwrap()
}

/// The images and labels of one part of a set in MNIST's form.
fn idx(set: &str, part: &str) -> (ImageBatch, Vec<usize>) {
    let body = |ending: &str, header: usize| {
        let file = std::fs::File::open(data(&format!("{set}/{part}-{ending}-ubyte.gz"))).unwrap();
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
        bytes.split_off(header)
    };
    let images = ImageBatch::new(shape(1, 28, 28), body("images-idx3", 16)).unwrap();
    (images, body("labels-idx1", 8).into_iter().map(usize::from).collect())
}

#[track_caller]
fn assert_gives(network: &Network, expected: &Expected) {
    let images = idx(&expected.dataset, "t10k").0.slice(0..expected.first_logits.len());
    let logits = network.logits(&images).unwrap();
    assert_abs_diff_eq!(logits.values(), &expected.first_logits.concat()[..], epsilon = 1e-3);
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn every_listed_model_loads_and_those_of_grey_images_give_their_logits() {
    for (name, expected) in expected() {
        let files = ["onnx", "pt2"].map(|format| data(&format!("models/{name}.{format}")));
        for file in files.iter().take(1).chain(files[1..].iter().filter(|file| file.exists())) {
            println!("{}", file.display());
            let network = Loader::new().open(file).unwrap();
            if expected.dataset == "cifar10" {
                assert_eq!((network.input_shape(), network.classes()), (shape(3, 32, 32), 10));
            } else {
                assert_gives(&network, &expected);
            }
        }
    }
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn awkward_exports_work_or_are_explained() {
    let (expected, loader) = (expected(), Loader::new().input_shape(shape(1, 28, 28)));
    let open = |name: &str| loader.open(data(&format!("models/awkward/{name}")));
    for name in ["batch-of-one.onnx", "batch-of-one.pt2", "ends-in-softmax.onnx"] {
        let network = open(name).unwrap();
        assert_gives(&network, &expected["fashion-lenet5"]);
        assert_eq!(network.layout().unwrap().neurons(), 236);
    }
    assert_gives(&open("torchscript.pt").unwrap(), &expected["fashion-lenet5"]);
    let training = open("left-in-train-mode.pt2").unwrap();
    assert_gives(&training, &expected["fashion-batchnorm-cnn"]);
    assert_warned(&training, "training mode");
    assert_refused(open("state-dict.pt"), &["state dict", "torch.export"]);
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn lenet5_learns_fashion_mnist_in_one_epoch() {
    let (images, labels) = idx("fashion-mnist", "train");
    let data = MemoryDataset::new(images, labels).unwrap();
    let network = Trainer::new(Architecture::LeNet5).epochs(1).train(&data, &mut |_| {}).unwrap();
    let (images, labels) = idx("fashion-mnist", "t10k");
    let logits = network.logits(&images).unwrap();
    let correct = logits.iter().zip(labels).filter(|(row, label)| predicted_class(row) == *label);
    assert!(correct.count() > 8300);
}
