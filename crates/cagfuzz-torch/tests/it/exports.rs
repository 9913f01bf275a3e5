//! Real exports, against what PyTorch and TensorFlow made of the same images.

use approx::assert_abs_diff_eq;
use cagfuzz_core::Model;
use cagfuzz_torch::{Architecture, Loader, Network};

use crate::compare::assert_all_agree;
use crate::support::{assert_refused, assert_warned, fixture, noise, shape};

fn open(name: &str) -> Network {
    Loader::new().open(fixture(name)).unwrap()
}

fn names(network: &Network) -> Vec<String> {
    network.layout().unwrap().layers().iter().map(|layer| layer.name().to_owned()).collect()
}

#[test]
fn logits_and_gradients_match_the_frameworks() {
    assert_eq!(assert_all_agree(&fixture("")).len(), 30);
}

#[test]
fn taps_have_their_authors_names() {
    for file in ["windows/dynamic.pt2", "windows/core.pt2", "windows/dynamo.onnx"] {
        assert_eq!(names(&open(file)), ["stem", "same", "mirror", "hidden", "head"], "{file}");
    }
    for file in ["attention/batch-3.pt2", "attention/dynamo.onnx", "attention/legacy-17.onnx"] {
        let later = ["attention.out_proj", "mlp.0", "mlp.2", "head"];
        assert_eq!(names(&open(file))[2..], later, "{file}");
    }
    assert_eq!(names(&open("frozen/no-grad.pt2")), ["stem", "hidden", "head"]);
    let keras = names(&open("keras-small/tf2onnx.onnx"));
    assert!(keras[0].contains("stem") && keras[2].contains("hidden"), "{keras:?}");
}

#[test]
fn taps_hold_the_same_values_however_the_layers_are_spelled() {
    for files in [
        ["plain/dynamic.pt2", "plain/legacy-9.onnx"],
        ["windows/dynamic.pt2", "windows/dynamo.onnx"],
        ["attention/batch-3.pt2", "attention/legacy-17.onnx"],
    ] {
        let [a, b] = files.map(open).map(|net| net.tapped(&noise(net.input_shape(), 5)).unwrap());
        let [a, b] = [&a, &b].map(|outputs| outputs.activations().unwrap());
        assert_abs_diff_eq!(a.values(), b.values(), epsilon = 1e-4);
        let [a, b] = [a, b].map(|activations| activations.extremes().unwrap().as_flattened());
        assert_abs_diff_eq!(a, b, epsilon = 1e-4);
    }
}

#[test]
fn a_tap_comes_after_batch_norm_and_relu() {
    let network = open("plain/dynamic.pt2");
    let outputs = network.tapped(&noise(network.input_shape(), 1)).unwrap();
    assert_abs_diff_eq!(outputs.activations().unwrap().extremes().unwrap()[0][0], 0.0);
}

#[test]
fn only_an_export_in_training_mode_is_warned_about() {
    assert_warned(&open("plain/train.pt2"), "training mode");
    assert_eq!(open("plain/dynamic.pt2").warnings(), [""; 0]);
}

#[test]
fn settings_that_contradict_an_export_are_refused() {
    let path = fixture("plain/dynamic.pt2");
    let larger = Loader::new().input_shape(shape(1, 9, 8));
    assert_refused(larger.open(&path), &["dynamic.pt2: ", "[?, 1, 8, 8]", "1x9x8"]);
    assert_refused(Loader::new().architecture(Architecture::LeNet1).open(&path), &["`arch`"]);
}

#[test]
fn files_that_are_no_models_are_explained() {
    let parse = |bytes: &[u8]| Loader::new().parse("file", bytes);
    assert_refused(parse(b""), &["file: is empty"]);
    assert_refused(parse(b"<html>"), &["not a .pt2, ONNX"]);
    assert_refused(parse(b"version https://git-lfs"), &["git lfs pull"]);
    assert_refused(parse(b"\x80\x02\x8a\x0a"), &["pickled", "torch.export"]);
    assert_refused(Loader::new().open(fixture("plain")), &["not a file"]);
    assert_refused(Loader::new().open(fixture("absent")), &["cannot be read"]);
}

#[test]
fn an_output_is_chosen_by_its_number() {
    for file in ["embedding/second.pt2", "embedding/second.onnx", "embedding/second.pt"] {
        let numbered =
            |number| Loader::new().input_shape(shape(1, 4, 4)).output(number).open(fixture(file));
        let [features, logits] = [1, 2].map(|number| numbered(number).unwrap());
        assert_eq!([features.classes(), logits.classes()], [5, 3], "{file}");
        let unit = features.logits(&noise(shape(1, 4, 4), 1)).unwrap();
        assert_abs_diff_eq!(unit.values().iter().map(|x| x * x).sum::<f32>(), 1.0, epsilon = 1e-5);
        assert_ne!(features.fingerprint(), logits.fingerprint(), "{file}");
        assert_eq!(logits.warnings(), [""; 0]);
        for number in [0, 3] {
            assert_refused(numbered(number), &[&format!("no output {number}"), ", 3]"]);
        }
    }
}

#[test]
fn an_embedding_is_not_taken_for_the_logits() {
    for words in ["Number 2", "is 5 wide", "is 3 wide", "`output`"] {
        assert_warned(&open("embedding/second.pt2"), words);
    }
    let black_box = Loader::new().input_shape(shape(1, 4, 4)).open(fixture("embedding/second.pt"));
    assert_refused(black_box, &["`output = ", "1 is [1, 5], 2 is [1, 3]"]);
}
