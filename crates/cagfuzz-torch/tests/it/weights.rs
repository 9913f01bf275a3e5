//! Safetensors files.

use approx::assert_abs_diff_eq;
use cagfuzz_core::Model;
use cagfuzz_torch::{Architecture, Loader, Normalization, Trainer};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::support::{assert_refused, barely_trained, brightness_task, noise, shape};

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
    assert_refused(Loader::new().parse("w", &foreign), &["w: ", "`arch`"]);
    assert_refused(told().architecture(Architecture::LeNet4).parse("w", &ours), &["a lenet5"]);
    assert_refused(
        told().architecture(Architecture::ResNet18).parse("w", &foreign),
        &["fc.weight"],
    );
    assert_refused(told().input_shape(shape(1, 20, 24)).parse("w", &foreign), &["conv1.weight"]);
    assert_refused(told().parse("w", &ours_and_foreign(&["conv3.weight"]).1), &["conv3.weight"]);
    assert_refused(Loader::new().output(2).parse("w", &ours), &["no output 2", "[?, 10]"]);
    assert_refused(Loader::new().parse("w", &ours[..ours.len() - 1]), &["not a whole"]);
}

#[test]
fn architectures_are_known_by_the_names_they_print() {
    for &architecture in Architecture::ALL {
        assert_eq!(architecture.to_string().parse::<Architecture>().unwrap(), architecture);
    }
    assert_refused("alexnet".parse::<Architecture>(), &["`alexnet`", "lenet5, resnet8"]);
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

/// The file of a LeNet-1 that has learned three classes, from data with these `names`.
fn trained_with_names(names: &[&str]) -> Vec<u8> {
    let data = brightness_task(shape(1, 16, 16), 3).with_class_names(names.iter().copied());
    let network = Trainer::new(Architecture::LeNet1).epochs(1).train(&data, &mut |_| {}).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("net");
    network.save(&path).unwrap();
    std::fs::read(path).unwrap()
}

#[test]
fn class_names_are_kept_if_every_class_has_one() {
    let [all, some] = [&["dark", "grey", "light"][..], &["dark", "grey"]].map(trained_with_names);
    assert!(!String::from_utf8_lossy(&some).contains("class_names"));
    let [all, some] = [all, some].map(|file| Loader::new().parse("w", &file).unwrap());
    assert_eq!(all.class_names(), ["dark", "grey", "light"]);
    assert_eq!(some.class_names(), [""; 0]);
    assert_eq!(all.fingerprint(), some.fingerprint());
}

#[test]
fn class_names_of_another_count_are_refused() {
    let mut file = trained_with_names(&["dark", "grey", "light"]);
    let third = br#",\"light\""#;
    let at = file.windows(third.len()).position(|bytes| bytes == third).unwrap();
    file[at..][..third.len()].fill(b' ');
    assert_refused(Loader::new().parse("w", &file), &["w: ", "2 class name(s) for 3 classes"]);
}
