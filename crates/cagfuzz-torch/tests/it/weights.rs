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
