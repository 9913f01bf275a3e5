//! Getting logits from a model, and reading them.

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result, predicted_class};

/// How many other classes are tried, where each costs a search of its own.
pub(crate) const RIVALS: usize = 9;

/// The logits of 8-bit images. Their shape is checked, but they may hold a NaN.
pub(crate) fn of_images(model: &dyn Model, images: &ImageBatch) -> Result<Matrix> {
    if images.shape() != model.input_shape() {
        let (wanted, found) = (model.input_shape(), images.shape());
        return Err(Error::invalid(format!("the model takes {wanted} images, not {found}")));
    }
    if model.classes() < 2 {
        return Err(Error::invalid("a model must have at least 2 classes"));
    }
    if images.is_empty() {
        return Matrix::new(model.classes(), Vec::new());
    }
    checked(model, model.logits(images)?, images.len())
}

/// The logits of float pixels, which a model shows only on its way to a gradient.
pub(crate) fn of_pixels(model: &dyn Model, pixels: &Matrix) -> Result<Matrix> {
    let mut seen = None;
    let stopped = model.gradient(pixels, &mut |logits| {
        seen = Some(logits.clone());
        Err(Error::invalid("the backward pass is not needed"))
    });
    match (seen, stopped) {
        (Some(logits), _) => checked(model, logits, pixels.rows()),
        (None, Err(error)) => Err(error),
        (None, Ok(_)) => Err(no_logits()),
    }
}

/// Logits and the gradient of a loss. `cotangent` gets a row's number and logits, and zeros to fill.
pub(crate) fn with_gradient(
    model: &dyn Model,
    pixels: &Matrix,
    cotangent: impl Fn(usize, &[f32], &mut [f32]),
) -> Result<(Matrix, Matrix)> {
    let mut seen = None;
    let gradient = model.gradient(pixels, &mut |logits| {
        let logits = seen.insert(checked(model, logits.clone(), pixels.rows())?);
        let mut weights = vec![0.0; logits.values().len()];
        for (row, weights) in weights.chunks_exact_mut(logits.columns()).enumerate() {
            cotangent(row, logits.row(row), weights);
        }
        Matrix::new(logits.columns(), weights)
    })?;
    if (gradient.rows(), gradient.columns()) != (pixels.rows(), pixels.columns()) {
        return Err(Error::invalid("the model's gradient does not have the shape of its input"));
    }
    Ok((seen.ok_or_else(no_logits)?, gradient))
}

fn no_logits() -> Error {
    Error::invalid("the model's `gradient` never called its cotangent")
}

fn checked(model: &dyn Model, logits: Matrix, rows: usize) -> Result<Matrix> {
    if (logits.rows(), logits.columns()) != (rows, model.classes()) {
        return Err(Error::invalid(format!(
            "a model of {} classes gave {} by {} logits for {rows} images",
            model.classes(),
            logits.rows(),
            logits.columns()
        )));
    }
    Ok(logits)
}

pub(crate) fn all_finite(values: &[f32]) -> bool {
    // No early exit, so that it vectorises.
    values.iter().fold(true, |all, value| all & value.is_finite())
}

/// Logits that hold a NaN or infinity are no answer, and so never the right one.
pub(crate) fn is_right(logits: &[f32], label: usize) -> bool {
    all_finite(logits) && predicted_class(logits) == label
}

/// Checks that there is one label a row, and a logit for each.
pub(crate) fn check_labels(labels: &[usize], rows: usize, classes: usize) -> Result<()> {
    if labels.len() != rows {
        return Err(Error::invalid(format!("{rows} images came with {} labels", labels.len())));
    }
    match labels.iter().find(|&&label| label >= classes) {
        Some(label) => Err(Error::invalid(format!(
            "an image has label {label}, but the model has only {classes} classes"
        ))),
        None => Ok(()),
    }
}

/// The classes other than `class`, from the likeliest down.
pub(crate) fn rivals(logits: &[f32], class: usize) -> Vec<usize> {
    let mut others: Vec<usize> = (0..logits.len()).filter(|&other| other != class).collect();
    others.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    others
}

pub(crate) fn softmax(logits: &[f32]) -> Vec<f64> {
    let largest = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let raised: Vec<f64> = logits.iter().map(|&logit| (f64::from(logit) - largest).exp()).collect();
    let sum: f64 = raised.iter().sum();
    raised.into_iter().map(|value| value / sum).collect()
}
