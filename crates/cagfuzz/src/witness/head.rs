//! The witness for photographs: a ridge regression on DINOv2's features.

use cagfuzz_core::{Error, FeatureExtractor, ImageBatch, Matrix, Result, RngKey};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::making::{Lesson, cached};
use super::{Witness, junk};
use crate::passes::for_each_batch;
use crate::{Event, HubModel, OnEvent};

const BACKBONE: &str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056";
/// How many images it learns from: so many a class, but at least the second number.
const IMAGES: (usize, usize) = (8, 400);
const DESTROYED_IMAGES: usize = 24;
const RIDGE: f32 = 0.3;

pub(super) fn make(lesson: &Lesson<'_>, on_event: &mut OnEvent<'_>) -> Result<Witness> {
    let hub = HubModel::fetch(BACKBONE, &mut |received, total| {
        on_event(Event::Downloading { received, total })
    })?;
    let backbone = backbone(hub, lesson)?;
    let features = move |images: &ImageBatch| backbone.extract(images);
    let head = cached(&lesson.folder.join("head.json"), || {
        let (data, mut rng) = (lesson.data, RngKey::new(0).purpose("junk").rng());
        let indices =
            &lesson.indices[..lesson.indices.len().min((IMAGES.0 * lesson.classes).max(IMAGES.1))];
        let (mut rows, mut labels, mut destroyed) =
            (Vec::new(), Vec::new(), ImageBatch::empty(data.shape()));
        for_each_batch(data, indices, data.shape().batch_len(), on_event, |loaded| {
            rows.extend(features(loaded.images())?.iter().map(Vec::from));
            labels.extend(loaded.indices().iter().filter_map(|&index| data.label(index)));
            loaded.images().iter().take(DESTROYED_IMAGES - destroyed.len()).try_for_each(|image| {
                let mut image = image.to_vec();
                junk::destroy(data.shape(), &mut image, &mut rng);
                destroyed.push(&image)
            })
        })?;
        rows.extend(features(&destroyed)?.iter().map(Vec::from));
        labels.resize(rows.len(), lesson.classes);
        Head::fit(&rows, &labels, lesson.classes + 1)
    })?;
    Ok(Witness::of("a linear head on DINOv2".into(), lesson.classes, move |images| {
        Matrix::new(
            head.weights.len(),
            features(images)?.iter().flat_map(|row| head.scores(row)).collect(),
        )
    }))
}

#[cfg(feature = "torch")]
fn backbone(hub: HubModel, lesson: &Lesson<'_>) -> Result<impl FeatureExtractor + use<>> {
    hub.loader.device(lesson.device).for_features().open(hub.weights).map(crate::DeepFeatures::new)
}

#[cfg(not(feature = "torch"))]
fn backbone(hub: HubModel, _: &Lesson<'_>) -> Result<impl FeatureExtractor + use<>> {
    let config = hub.config.unwrap_or_default();
    let (architecture, input) = hub
        .architecture
        .zip(config.input_shape)
        .ok_or_else(|| Error::invalid("DINOv2's config is not whole"))?;
    cagfuzz_features::Backbone::open(
        hub.weights,
        architecture,
        input,
        config.normalization.unwrap_or_default(),
    )
}

/// It works on each row's direction from the centre of the training rows.
#[derive(Serialize, Deserialize)]
struct Head {
    centre: Vec<f32>,
    /// For each class.
    weights: Vec<Vec<f32>>,
}

impl Head {
    fn fit(rows: &[Vec<f32>], labels: &[usize], classes: usize) -> Result<Self> {
        let width = rows.first().map_or(0, Vec::len);
        let centre = Vec::from_iter(
            (0..width).map(|at| rows.iter().map(|row| row[at]).sum::<f32>() / rows.len() as f32),
        );
        let directions = DMatrix::from_vec(
            width,
            rows.len(),
            rows.iter().flat_map(|row| direction(&centre, row)).collect(),
        );
        let mut sums = DMatrix::zeros(width, classes);
        for (direction, &label) in directions.column_iter().zip(labels) {
            sums.column_mut(label).axpy(1.0, &direction, 1.0);
        }
        let solver = (&directions * directions.transpose()
            + DMatrix::identity(width, width) * RIDGE)
            .cholesky();
        let weights = solver
            .ok_or_else(|| Error::invalid("the training images give no usable features"))?
            .solve(&sums);
        Ok(Self { centre, weights: weights.as_slice().chunks(width).map(Vec::from).collect() })
    }

    fn scores(&self, row: &[f32]) -> impl Iterator<Item = f32> + use<'_> {
        let direction = direction(&self.centre, row);
        self.weights.iter().map(move |own| own.iter().zip(&direction).map(|(a, b)| a * b).sum())
    }
}

fn direction(centre: &[f32], row: &[f32]) -> Vec<f32> {
    let gaps = || row.iter().zip(centre).map(|(own, centre)| own - centre);
    let length = gaps().map(|gap| gap * gap).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    gaps().map(|gap| gap / length).collect()
}
