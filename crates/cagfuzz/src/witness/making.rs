//! Making a witness from training data, once.

use std::collections::BTreeMap;
use std::path::Path;

use cagfuzz_core::{Dataset, Result, RngKey, data_fingerprint};

#[cfg(feature = "torch")]
use super::ensemble;
use super::{Witness, head};
use crate::device::Device;
use crate::passes::for_each_batch;
use crate::{Event, OnEvent, Pick, Share, Subset};

/// Part of a cached witness's name. It changes with how one is made.
const RECIPE: &str = "witness 1";
/// One image in so many is held out, up to a limit for small images and one for photographs.
const HELD_OUT_ONE_IN: usize = 5;
const MOST_HELD_OUT: [usize; 2] = [2000, 100];
/// The fewest images that the middle class needs, for small images and for photographs.
const LEAST_A_CLASS: [usize; 2] = [50, 5];
/// A witness that is right less often than this confirms nothing.
const LEAST_ACCURACY: f64 = 0.8;
/// The ensemble says yes only if it finds the label four times as likely as any other, since people reject many near ties.
const LEAST_LEAD: [f32; 2] = [1.386, 0.0];

/// What a witness is made from.
pub(super) struct Lesson<'a> {
    pub(super) data: &'a dyn Dataset,
    /// Labelled images, in an order that takes from each class in turn.
    pub(super) indices: &'a [usize],
    pub(super) classes: usize,
    #[cfg_attr(not(feature = "torch"), expect(dead_code, reason = "there is only one"))]
    pub(super) device: Device,
    /// Its own folder in the cache.
    pub(super) folder: &'a Path,
}

impl Witness {
    /// One that is made from `train`, and kept under `cache`. It is [absent](Self::absent) if that data cannot give a good one.
    ///
    /// For photographs it is a linear head on DINOv2's features, and for small images an ensemble of small networks.
    pub fn made_from(
        train: &dyn Dataset,
        cache: &Path,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let kind = usize::from(train.shape().is_photograph());
        let mut counts = BTreeMap::new();
        (0..train.len())
            .filter_map(|index| train.label(index))
            .for_each(|label| *counts.entry(label).or_insert(0) += 1);
        let classes = counts.last_key_value().map_or(0, |(last, _)| last + 1);
        let mut counts = Vec::from_iter(counts.into_values());
        counts.sort_unstable();
        let (usual, least) =
            (counts.get(counts.len() / 2).copied().unwrap_or(0), LEAST_A_CLASS[kind]);
        if counts.len() < 2 || usual < least {
            return Ok(Self::absent(format!(
                "one takes {least} labelled images a class, and the training data has {} classes of about {usual}",
                counts.len()
            )));
        }
        let mut indices =
            Subset::new(train, train.len(), Pick::Stratified, RngKey::new(0).purpose("witness"))
                .into_indices();
        indices.retain(|&index| train.label(index).is_some());
        let (held_out, indices) = indices.split_at(
            (usual * counts.len() / HELD_OUT_ONE_IN)
                .min(indices.len() / HELD_OUT_ONE_IN)
                .min(MOST_HELD_OUT[kind]),
        );
        let folder = cache.join(format!(
            "{:.32}",
            data_fingerprint(train)?.and(train.contents()?.to_string()).and(RECIPE)
        ));
        on_event(Event::Stage("Making a witness"));
        let lesson = Lesson { data: train, indices, classes, device, folder: &folder };
        let mut witness = match kind {
            #[cfg(feature = "torch")]
            0 => ensemble::make(&lesson, on_event)?,
            #[cfg(not(feature = "torch"))]
            0 => {
                return Ok(Self::absent(format!(
                    "{}; a stronger model can serve as one",
                    crate::device::needs_libtorch("training one for small images")
                )));
            }
            _ => head::make(&lesson, on_event)?,
        };
        let accuracy = cached(&folder.join("accuracy.json"), || {
            witness.accuracy_on(train, held_out, on_event)
        })?;
        if accuracy.accuracy < LEAST_ACCURACY {
            let (description, least) = (witness.testimony.description, 100.0 * LEAST_ACCURACY);
            witness = Self::absent(format!(
                "{description} gets only {accuracy} of held-out training images right, and {least}% is needed"
            ));
        }
        (witness.testimony.accuracy, witness.least_lead) = (Some(accuracy), LEAST_LEAD[kind]);
        Ok(witness)
    }

    fn accuracy_on(
        &self,
        data: &dyn Dataset,
        indices: &[usize],
        on_event: &mut OnEvent<'_>,
    ) -> Result<Share> {
        let mut scores = Vec::new();
        for_each_batch(data, indices, data.shape().batch_len(), on_event, |loaded| {
            let labels =
                Vec::from_iter(loaded.indices().iter().filter_map(|&index| data.label(index)));
            self.scores(loaded.images(), &labels).map(|own| scores.extend(own))
        })?;
        Ok(Share::of(scores.iter().filter(|&&score| score > 0.0).count(), scores.len()))
    }
}

/// What `path` holds as JSON. Unless it holds that whole, it is made and written there.
pub(super) fn cached<T: serde::Serialize + serde::de::DeserializeOwned>(
    path: &Path,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if let Some(stored) =
        std::fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok())
    {
        return Ok(stored);
    }
    let made = make()?;
    cagfuzz_core::write_bytes(path, serde_json::json!(made).to_string()).map(|()| made)
}
