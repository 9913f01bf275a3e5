//! Training images, with those that the result will be judged on kept out.

use std::collections::HashSet;

use cagfuzz_core::{Dataset, Error, Fingerprint, ImageBatch, Result, Rng, RngKey};

use crate::passes::load;
use crate::{Event, OnEvent, Results, sample_images};

/// The training images that are looked at to tell a few duplicates from a set that is not held out at all.
const OVERLAP_SAMPLE: usize = 200;
/// Draws that may fall short of a batch before the data is given up on.
const MAX_DRAWS: usize = 100;

pub(super) struct Supply<'a> {
    train: &'a dyn Dataset,
    held_out: HashSet<Fingerprint>,
}

/// How many of a sample of training images are also to be judged on, and its size. If most are, that is an error.
pub fn overlap(train: &dyn Dataset, judged_on: &dyn Dataset) -> Result<[usize; 2]> {
    let quiet = &mut |_: Event<'_>| {};
    Supply::new(train, judged_on, quiet)?.overlap(quiet)
}

impl<'a> Supply<'a> {
    pub(super) fn new(
        train: &'a dyn Dataset,
        judged_on: &dyn Dataset,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        if let Some(index) = (0..train.len()).find(|&index| train.label(index).is_none()) {
            return Err(Error::invalid(format!(
                "hardening needs labels, and {} has none",
                train.sample(index).source
            )));
        }
        let mut held_out = HashSet::new();
        for indices in Vec::from_iter(0..judged_on.len()).chunks(judged_on.shape().batch_len()) {
            held_out
                .extend(load(judged_on, indices, on_event)?.images().iter().map(Fingerprint::of));
            on_event(Event::Reading { done: indices[0] + indices.len(), total: judged_on.len() });
        }
        let supply = Self { train, held_out };
        let [shared, seen] = supply.overlap(on_event)?;
        if 2 * shared >= seen {
            return Err(Error::invalid(format!(
                "{shared} of {seen} readable training images are also among those that the result is judged on; train on other images"
            )));
        }
        Ok(supply)
    }

    fn overlap(&self, on_event: &mut OnEvent<'_>) -> Result<[usize; 2]> {
        let sample = sample_images(self.train, OVERLAP_SAMPLE, RngKey::new(0), on_event)?;
        let images = sample.images();
        Ok([images.iter().filter(|image| self.is_held_out(image)).count(), images.len()])
    }

    fn is_held_out(&self, image: &[u8]) -> bool {
        self.held_out.contains(&Fingerprint::of(image))
    }

    /// Refuses a run whose findings would teach the test, or whose classes are not labels.
    pub(super) fn check_findings(&self, results: &Results) -> Result<()> {
        let (findings, oracle) = (results.findings(), &results.summary().oracle);
        let leaked =
            findings.iter().filter(|finding| self.is_held_out(finding.seed.image())).count();
        let fault = if results.shape() != self.train.shape() {
            format!("are {} images, and the model takes {}", results.shape(), self.train.shape())
        } else if oracle != "label" {
            format!(
                "were judged by {oracle}, so their classes are a model's answers and not labels"
            )
        } else if !results.record.labelled {
            "come from images that have no labels, so their classes are a model's answers".into()
        } else if leaked > 0 {
            format!(
                "include {leaked} made from images that the result is judged on; fuzz the training images instead"
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the {} findings of a run {fault}", findings.len())))
    }

    /// `count` random images, with their labels.
    pub(super) fn draw(
        &self,
        count: usize,
        rng: &mut Rng,
        on_event: &mut OnEvent<'_>,
    ) -> Result<(ImageBatch, Vec<usize>)> {
        let (mut images, mut labels) = (ImageBatch::empty(self.train.shape()), Vec::new());
        for _ in 0..MAX_DRAWS {
            let loaded = load(
                self.train,
                &Vec::from_iter((labels.len()..count).map(|_| rng.below(self.train.len()))),
                on_event,
            )?;
            for (&index, image) in loaded
                .indices()
                .iter()
                .zip(loaded.images().iter())
                .filter(|(_, image)| !self.is_held_out(image))
            {
                images.push(image)?;
                labels.extend(self.train.label(index));
            }
            if labels.len() == count {
                return Ok((images, labels));
            }
        }
        Err(Error::invalid("too few of the training images can be read to fill a batch"))
    }
}
