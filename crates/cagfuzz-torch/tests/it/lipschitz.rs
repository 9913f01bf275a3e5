//! The Lipschitz bound against slopes that autograd measures.

use cagfuzz_core::{Matrix, Model};
use cagfuzz_torch::{Architecture, Loader, Network, Normalization};

use crate::support::{assert_refused, barely_trained, fixture, noise, shape};

/// The L1 norm of a logit's gradient is its steepest slope in the infinity norm at that point.
#[track_caller]
fn assert_bounds_every_slope(network: &Network) {
    let (classes, pixels) = (network.classes(), noise(network.input_shape(), 20).to_pixels());
    let one_logit_each =
        (0..20 * classes).map(|at| f32::from(at % classes == at / classes % classes));
    let cotangent = Matrix::new(classes, one_logit_each.collect()).unwrap();
    let gradients = network.gradient(&pixels, &mut |_| Ok(cotangent.clone())).unwrap();
    let slopes = gradients.iter().map(|row| row.iter().map(|slope| slope.abs()).sum::<f32>());
    let (steepest, bound) = (slopes.fold(0.0, f32::max), network.log10_lipschitz_bound().unwrap());
    assert!(
        steepest > 0.0 && bound.is_finite() && f64::from(steepest).log10() <= bound,
        "{steepest} and 10^{bound}"
    );
}

#[test]
fn no_sampled_slope_exceeds_the_bound() {
    let lenet = barely_trained(Architecture::LeNet1, shape(1, 28, 28));
    assert_bounds_every_slope(
        &lenet.with_normalization(Normalization::new(&[0.5], &[1e-4]).unwrap()).unwrap(),
    );
    assert_bounds_every_slope(&barely_trained(Architecture::ResNet20, shape(3, 16, 16)));
    for file in [
        "plain/dynamic.pt2",
        "plain/legacy-9.onnx",
        "windows/dynamic.pt2",
        "keras-small/tf2onnx.onnx",
    ] {
        assert_bounds_every_slope(&Loader::new().open(fixture(file)).unwrap());
    }
}

#[test]
fn a_model_with_attention_has_none() {
    let network = Loader::new().open(fixture("attention/batch-3.pt2")).unwrap();
    assert_refused(network.log10_lipschitz_bound(), &["no Lipschitz bound is known"]);
}
