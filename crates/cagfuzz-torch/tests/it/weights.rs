//! Safetensors files.

use approx::assert_abs_diff_eq;
use cagfuzz_core::Model;
use cagfuzz_torch::{Architecture, Loader, Normalization};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::support::{assert_refused, barely_trained, noise, shape};

/// A LeNet-5's file, and the same without our header and with the `extra` tensors.
fn ours_and_foreign(extra: &[&str]) -> (Vec<u8>, Vec<u8>) {
    let network = barely_trained(Architecture::LeNet5, shape(3, 20, 24));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("net");
    network.with_normalization(Normalization::imagenet().bgr()).unwrap().save(&path).unwrap();
    let ours = std::fs::read(path).unwrap();
    let mut tensors = SafeTensors::deserialize(&ours).unwrap().tensors();
    let scalar = TensorView::new(Dtype::I64, vec![], &[0; 8]).unwrap();
    tensors.extend(extra.iter().map(|name| (name.to_string(), scalar.clone())));
    let foreign = safetensors::serialize(tensors, None).unwrap();
    (ours, foreign)
}

fn told() -> Loader {
    Loader::new().architecture(Architecture::LeNet5).input_shape(shape(3, 20, 24))
}

#[test]
fn our_files_carry_what_others_must_be_told() {
    let (ours, foreign) = ours_and_foreign(&["bn.num_batches_tracked"]);
    let told = told().normalization(Normalization::imagenet().bgr());
    let networks = [Loader::new().parse("ours", &ours), told.parse("foreign", &foreign)];
    let [a, b] = networks.map(|net| net.unwrap().logits(&noise(shape(3, 20, 24), 2)).unwrap());
    assert_eq!(a.columns(), 10);
    assert_abs_diff_eq!(a.values(), b.values());
}

#[test]
fn weights_of_another_network_are_refused() {
    let (ours, foreign) = ours_and_foreign(&[]);
    assert_refused(Loader::new().parse("w", &foreign), &["w: ", "--arch"]);
    assert_refused(told().architecture(Architecture::LeNet4).parse("w", &ours), &["a lenet5"]);
    assert_refused(
        told().architecture(Architecture::ResNet18).parse("w", &foreign),
        &["fc.weight"],
    );
    assert_refused(told().input_shape(shape(1, 20, 24)).parse("w", &foreign), &["conv1.weight"]);
    assert_refused(told().parse("w", &ours_and_foreign(&["conv3.weight"]).1), &["conv3.weight"]);
    assert_refused(Loader::new().parse("w", &ours[..ours.len() - 1]), &["not a whole"]);
}

#[test]
fn architectures_are_known_by_the_names_they_print() {
    for &architecture in Architecture::ALL {
        assert_eq!(architecture.to_string().parse::<Architecture>().unwrap(), architecture);
    }
    assert_refused("alexnet".parse::<Architecture>(), &["`alexnet`", "lenet5, resnet18"]);
}

#[test]
fn a_head_of_one_unit_is_a_binary_classifier() {
    let (_, foreign) = ours_and_foreign(&[]);
    let tensors = SafeTensors::deserialize(&foreign).unwrap().tensors();
    let first_unit = tensors.iter().map(|(name, view)| {
        let (mut shape, mut bytes) = (view.shape().to_vec(), view.data());
        if name.starts_with("fc3") {
            (shape[0], bytes) = (1, &bytes[..bytes.len() / 10]);
        }
        (name, TensorView::new(Dtype::F32, shape, bytes).unwrap())
    });
    let binary = safetensors::serialize(first_unit, None).unwrap();
    let image = noise(shape(3, 20, 24), 1);
    let [all, one] =
        [&foreign, &binary].map(|file| told().parse("w", file).unwrap().logits(&image).unwrap());
    assert_abs_diff_eq!(one.values(), &[0.0, all.values()[0]][..], epsilon = 1e-5);
}
