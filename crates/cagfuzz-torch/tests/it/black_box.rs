//! TorchScript, and modules written in Rust.

use approx::assert_abs_diff_eq;
use cagfuzz_core::{Matrix, Model, Result};
use cagfuzz_torch::{Loader, Network};
use tch::{Tensor, nn};

use crate::support::{assert_refused, assert_warned, fixture, noise, shape};

fn module(forward: fn(&Tensor) -> Tensor) -> Result<Network> {
    let variables = nn::VarStore::new(tch::Device::Cpu);
    Loader::new().input_shape(shape(3, 2, 2)).module(nn::func(forward), &variables)
}

#[test]
fn torchscript_says_what_it_needs_and_what_it_cannot_do() {
    let path = fixture("plain/traced.pt");
    assert_refused(Loader::new().open(&path), &["traced.pt: ", "input_shape"]);
    let network = Loader::new().input_shape(shape(1, 8, 8)).open(&path).unwrap();
    assert_refused(network.layout(), &["no coverage", "torch.export.save"]);

    let wrong = Loader::new().input_shape(shape(1, 20, 20)).open(&path).unwrap_err().to_string();
    assert!(wrong.contains("1x20x20") && wrong.contains("cannot be multiplied"), "{wrong}");
    assert_eq!(wrong.lines().count(), 1, "{wrong}");
}

#[test]
fn a_module_sees_planes_and_gives_gradients_in_the_order_of_the_bytes() {
    // `view` would fail on a channels-last tensor.
    let network = module(|x| x.view([-1, 3, 4]).square().sum_dim_intlist(2, false, None)).unwrap();
    let pixels = noise(shape(3, 2, 2), 2).to_pixels();
    let mut red = |logits: &Matrix| Matrix::new(3, [1.0, 0.0, 0.0].repeat(logits.rows()));
    let expected = pixels.values().chunks(3).flat_map(|pixel| [2.0 * pixel[0], 0.0, 0.0]);
    let gradient = network.gradient(&pixels, &mut red).unwrap();
    assert_abs_diff_eq!(gradient.values(), &expected.collect::<Vec<_>>()[..], epsilon = 1e-6);
    assert_eq!(network.warnings(), [""; 0]);
}

#[test]
fn probabilities_are_turned_back_into_logits() {
    let image = noise(shape(3, 2, 2), 1);
    let pixels = image.to_pixels().into_values();

    let softmax = module(|x| x.select(3, 0).select(2, 0).softmax(1, None)).unwrap();
    let logits = softmax.logits(&image).unwrap().into_values();
    assert_abs_diff_eq!(logits[1] - logits[0], pixels[1] - pixels[0], epsilon = 1e-5);
    assert_warned(&softmax, "softmax");

    let sigmoid = module(|x| x.flatten(1, -1).select(1, 0).sigmoid()).unwrap();
    let bare = module(|x| x.flatten(1, -1).select(1, 0)).unwrap();
    for network in [sigmoid, bare] {
        let logits = network.logits(&image).unwrap();
        assert_abs_diff_eq!(logits.values(), &[0.0, pixels[0]][..], epsilon = 1e-5);
    }
}

#[test]
fn a_baked_batch_runs_one_image_at_a_time() {
    let (network, images) =
        (module(|x| x.flatten(0, -1).narrow(0, 0, 2)).unwrap(), noise(shape(3, 2, 2), 3));
    let pixels = images.to_pixels();
    let expected: Vec<f32> = pixels.iter().flat_map(|image| [image[0], image[3]]).collect();
    assert_abs_diff_eq!(network.logits(&images).unwrap().values(), &expected[..]);
    assert_warned(&network, "one image at a time");
}

#[test]
fn a_module_that_cannot_give_true_results_is_refused() {
    let mixing = module(|x| x.flatten(1, -1).cumsum(0, None));
    assert_refused(mixing, &["batch to batch", "model.eval()"]);
    assert_refused(module(|x| x.view([5, 5])), &["panicked", "3x2x2"]);
    assert_refused(module(Tensor::relu), &["one row of scores"]);
}
