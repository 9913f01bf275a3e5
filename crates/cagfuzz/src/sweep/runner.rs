//! The sweep's loop.

use std::time::{Duration, Instant};

use cagfuzz_core::{Error, ImageBatch, Result, RngKey, Truth, answer};
use rayon::prelude::*;

use super::boxes::{self, Answer, View};
use super::example::Example;
use super::record::Row;
use super::{Sweep, Swept};
use crate::passes::{load, run_model};
use crate::{Event, OnEvent};

/// The least time between checkpoints.
const INTERVAL: Duration = Duration::from_secs(1);
/// A block has about this many versions, to keep every thread busy.
const BLOCK_VERSIONS: usize = 256;
const MAX_BLOCK: usize = 8;

/// Is given the sweep so far, and the indices of the rows that are new.
pub(super) type Checkpoint<'a> = dyn FnMut(&Swept, &[usize]) -> Result<()> + 'a;

/// The key that a sweep with this seed renders its conditions with.
pub fn key(random_seed: u64) -> RngKey {
    RngKey::new(random_seed).purpose("conditions")
}

impl Sweep<'_> {
    pub(super) fn has_label(&self, index: usize) -> bool {
        self.data.box_classes().is_some() || self.data.label(index).is_some()
    }

    /// This shard's images, in the groups that are run together. Logits move in their last bits with the
    /// batch, so a block is the same whichever shard has it and wherever a sweep was resumed.
    pub(super) fn blocks(&self, labelled: bool) -> Vec<Vec<usize>> {
        let versions = 1 + self.conditions.all().len() * self.severities.len();
        let all = Vec::from_iter(
            (0..self.data.len()).filter(|&index| !labelled || self.has_label(index)),
        );
        let blocks = all.chunks((BLOCK_VERSIONS / versions).clamp(1, MAX_BLOCK));
        blocks.skip(self.shard.index()).step_by(self.shard.count()).map(Vec::from).collect()
    }

    /// Runs the images that `swept` lacks.
    pub(super) fn fill(
        &self,
        swept: &mut Swept,
        on_event: &mut OnEvent<'_>,
        checkpoint: &mut Checkpoint<'_>,
    ) -> Result<()> {
        let mut blocks = self.blocks(swept.plan.labelled);
        blocks.retain(|block| block.iter().any(|index| !swept.rows.contains_key(index)));
        on_event(Event::Stage("Sweeping"));
        on_event(Event::Reading { done: swept.rows.len(), total: swept.plan.images });
        let (started, mut saved, mut new, mut in_models) =
            (Instant::now(), Instant::now(), Vec::new(), Duration::ZERO);
        for blocks in blocks.chunks((self.data.shape().batch_len() / MAX_BLOCK).max(1)) {
            let loaded = load(self.data, &blocks.concat(), on_event)?;
            for block in blocks {
                let places = Vec::from_iter(
                    (0..loaded.indices().len()).filter(|&at| block.contains(&loaded.indices()[at])),
                );
                let images = loaded.images().select(&places);
                let truths = Vec::from_iter(
                    places.iter().filter_map(|&at| self.data.truth(loaded.indices()[at])),
                );
                let mut answers = self.answers(&images, &truths, &mut in_models)?;
                for &index in block {
                    let place = places.iter().position(|&at| loaded.indices()[at] == index);
                    let (answers, views): (Vec<_>, Vec<_>) = place
                        .map(|place| std::mem::take(&mut answers[place]))
                        .unwrap_or_default()
                        .into_iter()
                        .unzip();
                    let (boxes, views): (Vec<_>, Vec<_>) = views.into_iter().flatten().unzip();
                    let mut row =
                        Row { index, sample: self.data.sample(index), label: 0, answers, boxes };
                    if let Some(place) = place {
                        if views.is_empty() {
                            row.label =
                                self.data.label(index).unwrap_or(swept.plan.answer(&row, 0, 0));
                        }
                        self.offer(swept, &row, &images.select(&[place]), &views)?;
                    }
                    swept.rows.insert(index, row);
                }
                new.extend(block);
                if saved.elapsed() >= INTERVAL {
                    checkpoint(swept, &std::mem::take(&mut new))?;
                    saved = Instant::now();
                }
                on_event(Event::Reading { done: swept.rows.len(), total: swept.plan.images });
            }
        }
        checkpoint(swept, &new)?;
        swept.seconds = (!blocks.is_empty())
            .then(|| [started.elapsed(), in_models].map(|time| time.as_secs_f64()));
        if swept.is_whole() && swept.answered().next().is_none() {
            return Err(Error::invalid("none of the images could be read"));
        }
        Ok(())
    }

    /// For each image, every model's answer for each version. Only a detector's images have `truths`.
    fn answers(
        &self,
        clean: &ImageBatch,
        truths: &[Truth],
        in_models: &mut Duration,
    ) -> Result<Vec<Vec<Answer>>> {
        let (each, most) =
            (self.conditions.all().len() * self.severities.len(), clean.shape().batch_len());
        let changed = clean.len() * each;
        let mut by_model = vec![Vec::new(); self.models.len()];
        for start in (0..changed).step_by(most) {
            let part = start..changed.min(start + most);
            let mut batch = self.conditions.render_part(
                clean,
                &self.severities,
                key(self.random_seed),
                part.clone(),
            )?;
            // The clean images ride with the last part, since they are too few for a batch of their own.
            if start + most >= changed {
                clean.iter().try_for_each(|image| batch.push(image))?;
            }
            let moved = |at: usize| {
                Some(truths.get(at / each)?.after(self.conditions.motion(
                    clean,
                    &self.severities,
                    key(self.random_seed),
                    at,
                )))
            };
            let moved: Vec<_> =
                part.into_par_iter().filter_map(moved).chain(truths.to_vec()).collect();
            for ((_, model), answers) in self.models.iter().zip(&mut by_model) {
                let started = Instant::now();
                let outputs = run_model(*model, &batch, false)?;
                *in_models += started.elapsed();
                for (at, row) in outputs.logits().iter().enumerate() {
                    answers.push(match model.least_score().zip(moved.get(at)) {
                        Some((least_score, truth)) => boxes::answer(truth, row, least_score)?,
                        None => (answer(row) as u32, None),
                    });
                }
            }
        }
        let of_image = |image: usize| {
            by_model
                .iter()
                .flat_map(|all| [&all[changed + image..][..1], &all[image * each..][..each]])
                .flatten()
                .cloned()
                .collect()
        };
        Ok((0..clean.len()).map(of_image).collect())
    }

    /// Makes `image` the example of each condition that it shows better than any before.
    fn offer(
        &self,
        swept: &mut Swept,
        row: &Row,
        image: &ImageBatch,
        views: &[View],
    ) -> Result<()> {
        for condition in 0..swept.plan.conditions.len() {
            let merit = Example::merit(&swept.plan, condition, row);
            if swept.examples.get(&condition).is_none_or(|best| merit > best.merit) {
                let severities = Vec::from_iter(
                    Example::shown(&swept.plan, condition)
                        .map(|version| swept.plan.version(version).1),
                );
                let strip = self.conditions.only(condition).render(
                    image,
                    &severities,
                    key(self.random_seed),
                )?;
                let example =
                    Example::new(&swept.plan, (condition, row.index, merit), &strip, views)?;
                swept.examples.insert(condition, example);
            }
        }
        Ok(())
    }
}
