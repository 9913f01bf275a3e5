//! The default gate against timm 1.0.27, run on the demo's sample enlarged bilinearly to 64 px.

use approx::assert_abs_diff_eq;
use cagfuzz::torch::Device;
use cagfuzz::{Dataset, DeepFeatures, Gate, Result, demo};

#[test]
fn similarities_and_the_calibrated_threshold_match_timm_and_numpy() -> Result<()> {
    let data = demo::data()?;
    let sample = data.load(&Vec::from_iter(0..200))?;
    let labels: Vec<_> = (0..200).filter_map(|index| data.label(index)).collect();
    let features =
        DeepFeatures::resnet18(DeepFeatures::input_for(data.shape()), Device::CPU, &mut |_, _| {})?;

    let mut gate = Gate::calibrated(features, sample.images(), &labels)?;

    assert_abs_diff_eq!(gate.threshold(), 0.776354, epsilon = 1e-4);
    let similarities =
        gate.similarities(&sample.images().select(&[0; 4]), &sample.images().slice(1..5))?;
    assert_abs_diff_eq!(
        &similarities[..],
        &[0.23295, 0.28867, 0.24749, 0.63333][..],
        epsilon = 1e-4
    );
    Ok(())
}
