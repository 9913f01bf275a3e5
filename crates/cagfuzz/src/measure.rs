//! Passes over a data set: accuracy, profiles, and the sample that calibrates the gate.

use std::collections::HashSet;

use cagfuzz_core::{
    Activations, Dataset, Error, FeatureExtractor, ImageBatch, Layout, Loaded, Model, NO_ANSWER,
    Outputs, Result, RngKey, answer,
};
use cagfuzz_coverage::Profile;
use cagfuzz_features::Gate;
use serde::Serialize;

use crate::{Event, OnEvent};

/// Enough for about a thousand pairs to lie above the 99th percentile.
const CALIBRATION_IMAGES: usize = 500;
/// The most activations held for one batch of images: 256 MiB.
const TAPPED_VALUES: usize = 1 << 26;

/// How a model does on a data set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// Images read.
    pub images: usize,
    /// Those of them with a label.
    pub labelled: usize,
    /// Those that the model gave their label.
    pub correct: usize,
    /// Those for which it gave a NaN or infinity, which is never right.
    pub unanswered: usize,
    /// Images that could not be read.
    pub skipped: usize,
}

impl Accuracy {
    /// The share of labelled images that the model gets right, if there are any.
    pub fn ratio(self) -> Option<f64> {
        (self.labelled > 0).then(|| self.correct as f64 / self.labelled as f64)
    }
}

/// Runs `model` on all of `data`.
pub fn accuracy(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Accuracy> {
    check_fit(model, data)?;
    Ok(predict(model, data, &Vec::from_iter(0..data.len()), on_event)?.0)
}

/// The accuracy on the images at `indices`, and the index and answer of each that could be read.
pub(crate) fn predict(
    model: &dyn Model,
    data: &dyn Dataset,
    indices: &[usize],
    on_event: &mut OnEvent<'_>,
) -> Result<(Accuracy, Vec<(usize, usize)>)> {
    check_shape(model, data)?;
    let mut answers = Vec::new();
    for_each_batch(data, indices, data.shape().batch_len(), on_event, |loaded| {
        let outputs = run_model(model, loaded.images(), false)?;
        answers.extend(loaded.indices().iter().copied().zip(outputs.logits().iter().map(answer)));
        Ok(())
    })?;
    let count = |counts: &dyn Fn(Option<usize>, usize) -> bool| {
        answers.iter().filter(|&&(index, answer)| counts(data.label(index), answer)).count()
    };
    let accuracy = Accuracy {
        images: answers.len(),
        labelled: count(&|label, _| label.is_some()),
        correct: count(&|label, answer| label == Some(answer)),
        unanswered: count(&|_, answer| answer == NO_ANSWER),
        skipped: indices.len() - answers.len(),
    };
    Ok((accuracy, answers))
}

/// Each neuron's range on all of `data`, which should be the model's training data.
pub fn profile(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Profile> {
    let mut profile = Profile::new(&layout_of(model)?);
    fill_profile(&mut profile, model, data, on_event)?;
    Ok(profile)
}

/// The model's layers, marked as its own so that coverage state cannot pass to another model.
pub(crate) fn layout_of(model: &dyn Model) -> Result<Layout> {
    let layout = model.layout()?;
    let fingerprint = layout.model().unwrap_or_else(|| model.fingerprint());
    Ok(layout.with_model(fingerprint))
}

pub(crate) fn fill_profile(
    profile: &mut Profile,
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<()> {
    profile.check_room(data.len())?;
    for_each_tapped(model, data, on_event, |_, activations| profile.add(activations))
}

/// Runs `model` on all of `data`, and gives `visit` each batch's positions and activations.
pub(crate) fn for_each_tapped(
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
                "layer `{layer}` holds a NaN or infinity for image {}; check the model's weights and normalisation",
                data.position(loaded.indices()[row])
            )),
            error => error,
        })
    })
}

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

/// Up to `count` random images of `data`, in random order, from as many classes as can be. Fewer are taken if they would pass 1 GiB.
pub fn sample_images(
    data: &dyn Dataset,
    count: usize,
    key: RngKey,
    on_event: &mut OnEvent<'_>,
) -> Result<Loaded> {
    load(data, &sample_indices(data, count.min((1 << 30) / data.shape().values()), key), on_event)
}

/// The start of a shuffle, but that its last images make way for one of each class that it lacks.
pub(crate) fn sample_indices(data: &dyn Dataset, count: usize, key: RngKey) -> Vec<usize> {
    let mut classes = HashSet::new();
    let shuffled = key.rng().permutation(data.len()).into_iter();
    let marked = Vec::from_iter(shuffled.map(|index| (index, classes.insert(data.label(index)))));
    let mut spare = count.saturating_sub(classes.len());
    let taken = marked.into_iter().filter(|&(_, first_of_its_class)| {
        first_of_its_class || spare.checked_sub(1).inspect(|&left| spare = left).is_some()
    });
    taken.map(|(index, _)| index).take(count).collect()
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
pub(crate) fn check_fit(model: &dyn Model, data: &dyn Dataset) -> Result<()> {
    check_shape(model, data)?;
    match (0..data.len()).filter_map(|index| data.label(index)).max() {
        Some(label) if label >= model.classes() => Err(Error::invalid(format!(
            "the data has a class {label}, but the model's classes are 0 to {}; list the data's labels, in the order of the model's outputs, with `--classes`",
            model.classes().saturating_sub(1)
        ))),
        _ => Ok(()),
    }
}

/// Runs the model, and checks the shape of what it gives. A row may hold a NaN or infinity.
pub(crate) fn run_model(model: &dyn Model, images: &ImageBatch, tapped: bool) -> Result<Outputs> {
    let outputs =
        if tapped { model.tapped(images)? } else { Outputs::new(model.logits(images)?, None)? };
    let logits = outputs.logits();
    if (logits.rows(), logits.columns()) != (images.len(), model.classes()) {
        return Err(Error::invalid(format!(
            "the model gave {} rows of {} logits for {} images and {} classes",
            logits.rows(),
            logits.columns(),
            images.len(),
            model.classes()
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

fn for_each_batch(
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

#[cfg(test)]
mod tests {
    use cagfuzz_core::{ImageShape, MemoryDataset};

    use super::*;

    #[test]
    fn a_sample_reaches_every_class_that_it_has_room_for() {
        let labels = [vec![0; 997], vec![1, 2, 3]].concat();
        let images = ImageBatch::new(ImageShape::new(1, 1, 1).unwrap(), vec![0; 1000]).unwrap();
        let data = MemoryDataset::new(images, labels.clone()).unwrap();
        for (seed, count) in [2, 4, 10, 1000, 2000].into_iter().enumerate() {
            let sample = sample_indices(&data, count, RngKey::new(seed as u64));
            assert_eq!(HashSet::<_>::from_iter(&sample).len(), count.min(1000));
            let classes = HashSet::<_>::from_iter(sample.iter().map(|&index| labels[index]));
            assert_eq!(classes.len(), count.min(4));
        }
        let key = RngKey::new(0);
        assert_eq!(sample_indices(&data, 1000, key), key.rng().permutation(1000));
    }
}
