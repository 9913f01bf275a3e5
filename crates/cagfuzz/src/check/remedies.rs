//! A search among the usual reasons for a model to do badly on its own kind of data.

use std::cmp::Reverse;
use std::fmt;

use cagfuzz_core::{Dataset, ImageBatch, Model, Result, answer};
use cagfuzz_torch::Network;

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

/// Flags under which the model does clearly better.
pub(super) struct Remedy {
    pub(super) flags: String,
    /// Its class order, until that is among the flags.
    order: Renumbering,
    causes: String,
    images: usize,
    before: usize,
    after: usize,
}

impl Remedy {
    /// With its class order as flags, for data that is now numbered by `numbering`.
    pub(super) fn spelled(self, data: &dyn Dataset, outputs: usize, numbering: &Numbering) -> Self {
        let classes = (!self.order.is_empty()).then(|| numbering.flags(&self.order, data, outputs));
        Self { flags: join([&self.flags, &classes.unwrap_or_default()], " "), ..self }
    }
}

fn join(parts: [&str; 2], with: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(with)
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { flags, causes, images, before, after, .. } = self;
        write!(
            f,
            "The model seems to expect {causes}: with `{flags}` it gets {after} of {images} right, not {before}."
        )
    }
}

/// One thing to change, in words and, if it is no class order, as flags. Both are empty for no change.
#[derive(Default)]
pub(super) struct Change<T> {
    pub(super) cause: String,
    pub(super) flags: String,
    pub(super) value: T,
}

/// Which images a network gets right under one class order.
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
        network: &Network,
        images: &ImageBatch,
        labels: &[usize],
        orders: &'a [Change<Renumbering>],
    ) -> Result<Self> {
        let predicted: Vec<_> = network.logits(images)?.iter().map(answer).collect();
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
    network: &Network,
    data: &dyn Dataset,
    indices: &[usize],
    orders: &[Change<Renumbering>],
    on_event: &mut OnEvent<'_>,
) -> Result<Option<Remedy>> {
    let labelled = indices.iter().copied().filter(|&index| data.label(index).is_some());
    let sample = data.load(&labelled.take(2 * data.shape().batch_len()).collect::<Vec<_>>())?;
    let labels: Vec<_> = sample.indices().iter().filter_map(|&index| data.label(index)).collect();
    let candidates = preprocessing::candidates(network)?;
    let (mut done, total) = (0, 1 + candidates.len() + FINALISTS);
    let mut score = |network: &Network, images: &ImageBatch| {
        on_event(Event::Diagnosing { done, total });
        done += 1;
        Score::best(network, images, &labels, orders)
    };

    let reordered = score(network, sample.images())?;
    let before = Score::new(&reordered.predicted, &labels, &orders[0]);
    let heat = sample.images().slice(0..labels.len().min(HEAT_IMAGES));
    let mut entrants = Vec::new();
    for change in &candidates {
        entrants.push((score(&change.value, &heat)?, change));
    }
    entrants.retain(|(score, _)| score.count() > count(&before.right[..heat.len()]));
    entrants.sort_by_key(|(score, _)| score.rank());
    let mut finalists = Vec::new();
    for (_, change) in entrants.into_iter().take(FINALISTS) {
        finalists.push((score(&change.value, sample.images())?, change));
    }

    // Where classes differ by colour, swapped channels look just like swapped classes.
    let wins = |score: &Score<'_>| {
        score.clearly_beats(&reordered)
            || (reordered.reorders() && !score.reorders() && score.count() >= reordered.count())
    };
    let winner = finalists.iter().min_by_key(|(score, _)| score.rank());
    let (after, cause, flags) = match winner.filter(|(score, _)| wins(score)) {
        Some((score, change)) => (score, change.cause.as_str(), change.flags.as_str()),
        None => (&reordered, "", ""),
    };
    Ok((after.clearly_beats(&before) && after.shows_skill(&labels, network.classes())).then(|| {
        Remedy {
            flags: flags.into(),
            order: after.order.value.clone(),
            causes: join([cause, &after.order.cause], ", and "),
            images: labels.len(),
            before: before.count(),
            after: after.count(),
        }
    }))
}
