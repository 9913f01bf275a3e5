//! Logits, taps, gradients and features.

use approx::assert_abs_diff_eq;
use cagfuzz_core::{ImageBatch, Matrix, Model};
use cagfuzz_torch::backend::{WeightsFile, images_to_tensor, tensor_to_vec};
use cagfuzz_torch::{Architecture, Loader, Network, Normalization};
use tch::{Device, Tensor};

use crate::support::{assert_refused, barely_trained, noise, on_threads, shape};

fn lenet5() -> Network {
    barely_trained(Architecture::LeNet5, shape(1, 28, 28))
}

fn ones(logits: &Matrix) -> cagfuzz_core::Result<Matrix> {
    Matrix::new(logits.columns(), vec![1.0; logits.values().len()])
}

#[test]
fn lenets_have_the_published_neuron_counts() {
    use Architecture::{LeNet1, LeNet4, LeNet5};
    for (architecture, neurons) in [(LeNet1, 26), (LeNet4, 116), (LeNet5, 236)] {
        let network = barely_trained(architecture, shape(1, 28, 28));
        assert_eq!(network.layout().unwrap().neurons(), neurons);
    }
}

#[test]
fn taps_match_a_lenet_written_out_by_hand() {
    let network = barely_trained(Architecture::LeNet1, shape(1, 28, 28));
    let folder = tempfile::tempdir().unwrap();
    network.save(folder.path().join("net")).unwrap();
    let mut file = WeightsFile::read(&folder.path().join("net")).unwrap();
    let mut layer = |name: &str, size: &[i64]| {
        let weight = file.take(&format!("{name}.weight"), size).unwrap();
        (weight, Some(file.take(&format!("{name}.bias"), &size[..1]).unwrap()))
    };
    let conv = |x: Tensor, (weight, bias)| x.conv2d(&weight, bias, 1, 0, 1, 1).relu();
    let images = noise(shape(1, 28, 28), 70);
    let first =
        conv(images_to_tensor(&images, Device::Cpu).unwrap(), layer("conv1", &[4, 1, 5, 5]));
    let second = conv(first.max_pool2d_default(2), layer("conv2", &[12, 4, 5, 5]));
    let (weight, bias) = layer("fc1", &[10, 192]);
    let logits = second.max_pool2d_default(2).flatten(1, -1).linear(&weight, bias);
    let layers = [first.flatten(2, 3), second.flatten(2, 3), logits.unsqueeze(2)];
    let means = layers.each_ref().map(|x| x.mean_dim(2, false, None));
    let extremes = layers.each_ref().map(|x| [x.amin([1, 2], false), x.amax([1, 2], false)]);

    let outputs = network.tapped(&images).unwrap();

    let activations = outputs.activations().unwrap();
    let elements = network.with_every_element().tapped(&images).unwrap();
    for (found, expected) in [
        (
            elements.activations().unwrap().values(),
            Tensor::cat(&layers.each_ref().map(|x| x.flatten(1, 2)), 1),
        ),
        (outputs.logits().values(), logits),
        (activations.values(), Tensor::cat(&means, 1)),
        (activations.extremes().unwrap().as_flattened(), Tensor::stack(extremes.as_flattened(), 1)),
    ] {
        assert_abs_diff_eq!(found, &tensor_to_vec(&expected).unwrap()[..], epsilon = 1e-4);
    }
}

#[test]
fn gradients_match_finite_differences_in_the_order_of_the_bytes() {
    let normalization = Normalization::imagenet().bgr();
    let network = barely_trained(Architecture::LeNet4, shape(3, 12, 16));
    let network = network.with_normalization(normalization).unwrap();
    let pixels = noise(network.input_shape(), 1).to_pixels();
    let loss = |values: Vec<f32>| {
        let mut sum = 0.0;
        let mut record = |logits: &Matrix| {
            sum = logits.values().iter().sum();
            ones(logits)
        };
        network.gradient(&Matrix::new(values.len(), values).unwrap(), &mut record).unwrap();
        sum
    };

    let gradient = network.gradient(&pixels, &mut ones).unwrap();

    for index in [200, 201, 202, 310, 311, 312] {
        let [above, below] = [1e-3, -1e-3].map(|step| {
            let mut moved = pixels.values().to_vec();
            moved[index] += step;
            loss(moved)
        });
        assert_abs_diff_eq!(gradient.values()[index], (above - below) / 2e-3, epsilon = 2e-2);
    }
}

#[test]
fn results_are_the_same_on_any_number_of_threads() {
    let (network, images) = (lenet5(), noise(shape(1, 28, 28), 150));
    let run = || {
        let gradient = network.gradient(&images.to_pixels(), &mut ones).unwrap();
        let tapped = network.tapped(&images).unwrap().activations().unwrap().values().to_vec();
        [network.logits(&images).unwrap().into_values(), gradient.into_values(), tapped].concat()
    };
    assert_abs_diff_eq!(&on_threads(1, run)[..], &on_threads(3, run)[..], epsilon = 0.0);
}

#[test]
fn empty_batches_give_no_rows() {
    let (network, none) = (lenet5(), ImageBatch::empty(shape(1, 28, 28)));
    assert_eq!(network.logits(&none).unwrap().rows(), 0);
    assert_eq!(network.tapped(&none).unwrap().activations().unwrap().rows(), 0);
    assert_eq!(network.gradient(&none.to_pixels(), &mut ones).unwrap().rows(), 0);
    assert_eq!(network.features(&none, None).unwrap().columns(), 84);
}

#[test]
fn inputs_of_the_wrong_size_are_refused() {
    let (network, wrong) = (lenet5(), noise(shape(3, 28, 28), 1));
    assert_refused(network.logits(&wrong), &["1x28x28", "3x28x28"]);
    assert_refused(network.gradient(&wrong.to_pixels(), &mut ones), &["784"]);
    let pixels = noise(shape(1, 28, 28), 2).to_pixels();
    assert_refused(network.gradient(&pixels, &mut |all| Ok(all.select(&[0]))), &["cotangent"]);
    assert_refused(network.with_normalization(Normalization::imagenet()), &["grey"]);
    assert_refused(Normalization::new(&[0.5], &[0.0]), &["above 0"]);
    assert_refused(Normalization::new(&[0.5, 0.5], &[1.0]), &["not 2"]);
}

#[test]
fn features_are_the_neurons_of_a_tap() {
    let (network, images) = (lenet5(), noise(shape(1, 28, 28), 1));
    let outputs = network.tapped(&images).unwrap();
    let neurons = outputs.activations().unwrap().values();
    let features = |layer| network.features(&images, layer);
    // libtorch and our kernels add up a channel's 100 values, each near 1, in different orders.
    assert_abs_diff_eq!(features(Some("conv2")).unwrap().values(), &neurons[6..22], epsilon = 2e-5);
    assert_abs_diff_eq!(features(None).unwrap().values(), &neurons[142..226], epsilon = 2e-5);
    assert_refused(features(Some("pool")), &["`pool`", "conv1, conv2, fc1"]);
}

#[test]
fn features_convert_colour_and_size() {
    let flat = |shape: cagfuzz_core::ImageShape, pixel: &[u8]| {
        ImageBatch::new(shape, pixel.repeat(shape.values() / pixel.len())).unwrap()
    };
    let same = |network: &Network, a: ImageBatch, b: ImageBatch| {
        let [a, b] = [a, b].map(|images| network.features(&images, None).unwrap());
        assert_abs_diff_eq!(a.values(), b.values(), epsilon = 1e-2);
    };
    let (grey, colour) = (lenet5(), barely_trained(Architecture::LeNet5, shape(3, 28, 28)));
    same(&colour, flat(shape(1, 9, 13), &[90]), flat(shape(3, 28, 28), &[90]));
    // 0.299 * 200 + 0.587 * 100 + 0.114 * 66 = 126.02
    same(&grey, flat(shape(3, 50, 20), &[200, 100, 66]), flat(shape(1, 28, 28), &[126]));
}

#[test]
fn shrinking_averages_fine_stripes_rather_than_sampling_them() {
    let network = lenet5();
    // Plain bilinear sampling at a third of the size would meet only the black columns.
    let stripes = ImageBatch::new(shape(1, 84, 84), [180, 0, 180].repeat(28 * 84)).unwrap();
    let mean = ImageBatch::new(shape(1, 28, 28), vec![120; 28 * 28]).unwrap();
    let [stripes, mean] = [stripes, mean].map(|x| network.features(&x, Some("conv1")).unwrap());
    assert_abs_diff_eq!(stripes.values(), mean.values(), epsilon = 0.02);
}

#[test]
fn the_fingerprint_follows_the_computation_and_not_the_path() {
    let (network, folder) = (lenet5(), tempfile::tempdir().unwrap());
    let path = folder.path().join("net");
    network.save(&path).unwrap();
    let renamed = Loader::new().parse("other", &std::fs::read(path).unwrap()).unwrap();
    assert_eq!(renamed.fingerprint(), network.fingerprint());

    let scaled = network.with_normalization(Normalization::new(&[0.0], &[0.5]).unwrap());
    assert_ne!(scaled.unwrap().fingerprint(), network.fingerprint());
    let other_weights = barely_trained(Architecture::LeNet5, shape(1, 29, 28));
    assert_ne!(other_weights.fingerprint(), network.fingerprint());
}
