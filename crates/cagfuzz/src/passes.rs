//! Running a model over a data set, a batch at a time, with what it gives checked.

use cagfuzz_core::{
    Activations, Dataset, Detection, Error, ImageBatch, Loaded, Matrix, Model, Outputs, Result,
    advice,
};

use crate::{Event, OnEvent};

/// The most activations held for one batch of images: 256 MiB.
const TAPPED_VALUES: usize = 1 << 26;

/// Runs `model` on all of `data`, and gives `visit` each batch's positions and activations.
pub fn for_each_tapped(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
    mut visit: impl FnMut(&[usize], &Activations<'_>) -> Result<()>,
) -> Result<()> {
    check_shape(model, data)?;
    let batch_len = (TAPPED_VALUES / model.layout()?.neurons()).clamp(1, data.shape().batch_len());
    for_each_batch(data, &Vec::from_iter(0..data.len()), batch_len, on_event, |loaded| {
        let outputs = run_model(model, loaded.images(), true).and_then(all_answered);
        let visited = outputs.and_then(|outputs| visit(loaded.indices(), outputs.activations()?));
        visited.map_err(|error| match error {
            Error::NotFinite { layer, row, .. } if row < loaded.indices().len() => Error::invalid(format!(
                "layer `{layer}` holds a NaN or infinity for {}; check the model's weights and normalisation",
                data.sample(loaded.indices()[row]).source
            )),
            error => error,
        })
    })
}

pub(crate) fn check_shape(model: &dyn Model, data: &dyn Dataset) -> Result<()> {
    if data.shape() != model.input_shape() {
        return Err(Error::invalid(format!(
            "the model takes {} images, but the data gives {}; read it with `Reader::shape`",
            model.input_shape(),
            data.shape()
        )));
    }
    Ok(())
}

/// Refuses data of another shape than the model takes, or with a label that it has no logit for.
pub fn check_fit(model: &dyn Model, data: &dyn Dataset) -> Result<()> {
    check_shape(model, data)?;
    match (model.least_score(), data.box_classes()) {
        (Some(_), Some(_)) => return Ok(()),
        (None, None) => {}
        _ => {
            return Err(Error::invalid(
                "a detector needs data with boxes, and only a detector takes such data",
            ));
        }
    }
    match (0..data.len()).filter_map(|index| data.label(index)).max() {
        Some(label) if label >= model.classes() => Err(Error::invalid(format!(
            "the data has a class {label}, but the model's classes are 0 to {}",
            model.classes().saturating_sub(1)
        ))
        .advise(advice!(
            "list the data's labels, in the order of the model's outputs, with {}",
            classes
        ))),
        _ => Ok(()),
    }
}

/// Runs the model, and checks the shape of what it gives. A row may hold a NaN or infinity.
pub(crate) fn run_model(model: &dyn Model, images: &ImageBatch, tapped: bool) -> Result<Outputs> {
    let outputs =
        if tapped { model.tapped(images)? } else { Outputs::new(model.logits(images)?, None)? };
    let logits = outputs.logits();
    let columns = model.least_score().map_or(model.classes(), |_| Detection::ROW);
    if (logits.rows(), logits.columns()) != (images.len(), columns) {
        return Err(Error::invalid(format!(
            "the model gave {} rows of {} logits for {} images and {columns} classes",
            logits.rows(),
            logits.columns(),
            images.len()
        )));
    }
    Ok(outputs)
}

/// For measures that have no place for a NaN or infinity.
pub(crate) fn all_answered(outputs: Outputs) -> Result<Outputs> {
    if outputs.logits().values().iter().any(|logit| !logit.is_finite()) {
        // The layer where it began says more.
        outputs.activations().map_or(Ok(()), Activations::check_finite)?;
        return Err(Error::invalid(
            "the model gave a NaN or infinity as a logit; check its weights and normalisation",
        ));
    }
    Ok(outputs)
}

pub(crate) fn load(
    data: &dyn Dataset,
    indices: &[usize],
    on_event: &mut OnEvent<'_>,
) -> Result<Loaded> {
    let loaded = data.load(indices)?;
    for skipped in loaded.skipped() {
        on_event(Event::Skipped(skipped));
    }
    Ok(loaded)
}

/// Gives `visit` the images at `indices`, and reports progress and those that are skipped.
pub fn for_each_batch(
    data: &dyn Dataset,
    indices: &[usize],
    batch_len: usize,
    on_event: &mut OnEvent<'_>,
    mut visit: impl FnMut(&Loaded) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    for batch in indices.chunks(batch_len) {
        visit(&load(data, batch, on_event)?)?;
        done += batch.len();
        on_event(Event::Reading { done, total: indices.len() });
    }
    Ok(())
}

/// The logits and labels of every readable image.
pub fn all_logits(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<(Matrix, Vec<usize>)> {
    let (mut logits, mut labels) = (Matrix::new(model.classes(), Vec::new())?, Vec::new());
    let all = Vec::from_iter(0..data.len());
    for_each_batch(data, &all, data.shape().batch_len(), on_event, |loaded| {
        logits.append(all_answered(run_model(model, loaded.images(), false)?)?.logits())?;
        for &index in loaded.indices() {
            labels.push(data.label(index).ok_or_else(|| {
                Error::invalid(format!(
                    "labels are needed, and {} has none",
                    data.sample(index).source
                ))
            })?);
        }
        Ok(())
    })?;
    Ok((logits, labels))
}
