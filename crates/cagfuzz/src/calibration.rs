use cagfuzz_core::{Dataset, FeatureExtractor, Model, Result, RngKey, answer};
use cagfuzz_features::Gate;

use crate::passes::{check_shape, run_model};
use crate::{Event, OnEvent, sample_images};

/// Enough for about a thousand pairs to lie above the 99th percentile.
const CALIBRATION_IMAGES: usize = 500;

/// A [calibrated](Gate::calibrated) gate, from up to 500 images of `data` chosen by `random_seed`.
///
/// Where an image has no label, `model` says what class it is.
pub fn calibrate_gate(
    extractor: impl FeatureExtractor + 'static,
    model: &dyn Model,
    data: &dyn Dataset,
    random_seed: u64,
    on_event: &mut OnEvent<'_>,
) -> Result<Gate> {
    check_shape(model, data)?;
    on_event(Event::Stage("Calibrating the gate"));
    let sample = sample_images(
        data,
        CALIBRATION_IMAGES,
        RngKey::new(random_seed).purpose("calibration"),
        on_event,
    )?;
    let classes = match sample.indices().iter().map(|&index| data.label(index)).collect() {
        Some(labels) => labels,
        None => {
            let outputs = run_model(model, sample.images(), false)?;
            let rows = sample.indices().iter().zip(outputs.logits().iter());
            rows.map(|(&index, logits)| data.label(index).unwrap_or(answer(logits)))
                .collect::<Vec<_>>()
        }
    };
    Gate::calibrated(extractor, sample.images(), &classes)
}
