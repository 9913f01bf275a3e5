//! A search among the usual reasons for a model to do badly on its own kind of data.

use std::cmp::Reverse;

use cagfuzz_core::{Advice, Dataset, ImageBatch, Model, Result, Setting, answer};

use super::change::Change;
use super::class_order::{Numbering, Renumbering};
use super::preprocessing;
use crate::statistics::skill;
use crate::{Event, OnEvent};

/// Images that every preprocessing is tried on; only the best few go on to the whole sample.
const HEAT_IMAGES: usize = 32;
const FINALISTS: usize = 3;
/// How many standard errors a remedy must gain by (McNemar's test), since many are tried.
const CERTAINTY: f64 = 2.8;
/// How far from chance to perfect a remedy must get. Noise alone beats a set-up that is always wrong.
const LEAST_SKILL: f64 = 0.3;

/// Settings under which a model does clearly better.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Remedy {
    /// To be laid over those that were checked.
    pub settings: Vec<Setting>,
    /// The cause, and what they gain.
    pub advice: Advice,
}

/// Which images a model gets right under one class order.
struct Score<'a> {
    order: &'a Change<Renumbering>,
    predicted: Vec<usize>,
    right: Vec<bool>,
}

impl<'a> Score<'a> {
    fn new(predicted: &[usize], labels: &[usize], order: &'a Change<Renumbering>) -> Self {
        let wanted = labels.iter().map(|label| order.value.get(label).unwrap_or(label));
        let right = wanted.zip(predicted).map(|(wanted, predicted)| wanted == predicted);
        Self { order, predicted: predicted.to_vec(), right: right.collect() }
    }

    /// Under the best of `orders`; a tie goes to the earlier.
    fn best(
        model: &dyn Model,
        images: &ImageBatch,
        labels: &[usize],
        orders: &'a [Change<Renumbering>],
    ) -> Result<Self> {
        let predicted: Vec<_> = model.logits(images)?.iter().map(answer).collect();
        let scores = orders.iter().map(|order| Self::new(&predicted, labels, order));
        Ok(scores.min_by_key(Self::rank).expect("no change is always an order"))
    }

    fn count(&self) -> usize {
        count(&self.right)
    }

    fn reorders(&self) -> bool {
        !self.order.value.is_empty()
    }

    /// Sorts the best first and, among equals, the one that leaves the classes alone.
    fn rank(&self) -> (Reverse<usize>, bool) {
        (Reverse(self.count()), self.reorders())
    }

    fn clearly_beats(&self, other: &Self) -> bool {
        let changed =
            self.right.iter().zip(&other.right).filter(|(own, other)| own != other).count();
        self.count() as f64 - other.count() as f64 > CERTAINTY * (changed as f64).sqrt()
    }

    fn shows_skill(&self, labels: &[usize], outputs: usize) -> bool {
        let wanted = labels.iter().map(|label| *self.order.value.get(label).unwrap_or(label));
        skill(&wanted.zip(self.predicted.iter().copied()).collect::<Vec<_>>(), outputs)
            >= LEAST_SKILL
    }
}

fn count(right: &[bool]) -> usize {
    right.iter().filter(|&&right| right).count()
}

/// Tries every usual preprocessing with every likely class order, on the first of `indices`.
pub(super) fn search(
    model: &dyn Model,
    data: &dyn Dataset,
    indices: &[usize],
    (orders, numbering): (&[Change<Renumbering>], &Numbering),
    on_event: &mut OnEvent<'_>,
) -> Result<Option<Remedy>> {
    let labelled = indices.iter().copied().filter(|&index| data.label(index).is_some());
    let sample = data.load(&labelled.take(2 * data.shape().batch_len()).collect::<Vec<_>>())?;
    let labels: Vec<_> = sample.indices().iter().filter_map(|&index| data.label(index)).collect();
    let candidates = preprocessing::candidates(model)?;
    let (mut done, total) = (0, 1 + candidates.len() + FINALISTS);
    let mut score = |model: &dyn Model, images: &ImageBatch| {
        on_event(Event::Diagnosing { done, total });
        done += 1;
        Score::best(model, images, &labels, orders)
    };

    let reordered = score(model, sample.images())?;
    let before = Score::new(&reordered.predicted, &labels, &orders[0]);
    let heat = sample.images().slice(0..labels.len().min(HEAT_IMAGES));
    let mut entrants = Vec::new();
    for change in &candidates {
        entrants.push((score(change.value.as_ref(), &heat)?, change));
    }
    entrants.retain(|(score, _)| score.count() > count(&before.right[..heat.len()]));
    entrants.sort_by_key(|(score, _)| score.rank());
    let mut finalists = Vec::new();
    for (_, change) in entrants.into_iter().take(FINALISTS) {
        finalists.push((score(change.value.as_ref(), sample.images())?, change));
    }

    // Where classes differ by colour, swapped channels look just like swapped classes.
    let wins = |score: &Score<'_>| {
        score.clearly_beats(&reordered)
            || (reordered.reorders() && !score.reorders() && score.count() >= reordered.count())
    };
    let winner = finalists.iter().min_by_key(|(score, _)| score.rank());
    let (after, change) = match winner.filter(|(score, _)| wins(score)) {
        Some((score, change)) => (score, Some(change)),
        None => (&reordered, None),
    };
    if !after.clearly_beats(&before) || !after.shows_skill(&labels, model.classes()) {
        return Ok(None);
    }
    let (mut causes, mut settings): (Vec<_>, Vec<_>) =
        change.map(|own| (vec![own.cause.as_str()], own.settings.clone())).unwrap_or_default();
    if after.reorders() {
        causes.push(&after.order.cause);
        settings.extend(numbering.settings(&after.order.value, data, model.classes()));
    }
    let (causes, images, before, after) =
        (causes.join(", and "), labels.len(), before.count(), after.count());
    let sentence = format!(
        "the model seems to expect {causes}: with {{}} it gets {after} of {images} right, not {before}"
    );
    Ok(Some(Remedy { advice: Advice::new(sentence, vec![settings.clone()]), settings }))
}
