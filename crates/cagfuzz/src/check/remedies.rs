//! A search among the usual reasons for a model to do badly on its own kind of data.

use std::cmp::Reverse;

use cagfuzz_core::{Advice, Dataset, Error, ImageBatch, Model, Result, Setting, answer};

use super::change::Change;
use super::class_order::{Numbering, Renumbering};
use super::preprocessing;
use crate::statistics::skill;
use crate::{Event, OnEvent};

/// Every preprocessing is tried on this many of the images that the model gets wrong, in two halves.
/// Only the best few go on to the whole sample.
const HEAT_IMAGES: usize = 24;
const FINALISTS: usize = 3;
/// How many standard errors a remedy must gain by (McNemar's test), since many are tried.
pub(crate) const CERTAINTY: f64 = 2.8;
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
    fn best(predicted: &[usize], labels: &[usize], orders: &'a [Change<Renumbering>]) -> Self {
        let scores = orders.iter().map(|order| Self::new(predicted, labels, order));
        scores.min_by_key(Self::rank).expect("no change is always an order")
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

fn predict(model: &dyn Model, images: &ImageBatch) -> Result<Vec<usize>> {
    Ok(model.logits(images)?.iter().map(answer).collect())
}

/// Images that have been read once already.
fn load(data: &dyn Dataset, indices: &[usize]) -> Result<ImageBatch> {
    let loaded = data.load(indices)?;
    loaded
        .skipped()
        .first()
        .map_or(Ok(loaded.images().clone()), |gone| Err(Error::invalid(gone.reason.clone())))
}

/// Tries every usual preprocessing with every likely class order, on the first of `answers`, which pair an image with its class as things stand.
pub(super) fn search(
    model: &dyn Model,
    data: &dyn Dataset,
    answers: &[(usize, usize)],
    (orders, numbering): (&[Change<Renumbering>], &Numbering),
    on_event: &mut OnEvent<'_>,
) -> Result<Option<Remedy>> {
    let labelled = answers.iter().filter(|(index, _)| data.label(*index).is_some());
    let (indices, predicted): (Vec<_>, Vec<_>) =
        labelled.take(2 * data.shape().batch_len()).copied().unzip();
    let labels = Vec::from_iter(indices.iter().filter_map(|&index| data.label(index)));
    let (reordered, before) =
        (Score::best(&predicted, &labels, orders), Score::new(&predicted, &labels, &orders[0]));
    let mut candidates = preprocessing::candidates(model)?;
    candidates.retain(|change| change.value.pixels() != model.pixels());
    let (mut done, total) = (0, candidates.len() + FINALISTS);
    let mut progress = || {
        on_event(Event::Diagnosing { done, total });
        done += 1;
    };

    // A remedy gains only by mending wrong images, and cannot be certain with fewer than this share of them.
    let wrong = Vec::from_iter((0..labels.len()).filter(|&row| !before.right[row]));
    let least_share = CERTAINTY * CERTAINTY / wrong.len() as f64;
    let heat = &wrong[..wrong.len().min(HEAT_IMAGES)];
    let heat_labels = Vec::from_iter(heat.iter().map(|&row| labels[row]));
    let heat = load(data, &Vec::from_iter(heat.iter().map(|&row| indices[row])))?;
    let mut entrants = Vec::new();
    for change in candidates.iter().filter(|_| least_share <= 1.0 || reordered.reorders()) {
        progress();
        let (mut predicted, half) = (Vec::new(), heat.len().div_ceil(2));
        for (rows, slack) in
            [(0..half, 0.4), (half..heat.len(), if heat.len() == wrong.len() { 1.0 } else { 0.6 })]
        {
            predicted.extend(predict(change.value.as_ref(), &heat.slice(rows))?);
            let score = Score::best(&predicted, &heat_labels, orders);
            if (score.count() as f64) < slack * least_share.min(1.0) * predicted.len() as f64 {
                break;
            } else if predicted.len() == heat.len() {
                entrants.push((score, change));
                break;
            }
        }
    }
    entrants.sort_by_key(|(score, _)| score.rank());
    let sample = if entrants.is_empty() { heat } else { load(data, &indices)? };
    let mut finalists = Vec::new();
    for (_, change) in entrants.into_iter().take(FINALISTS) {
        progress();
        finalists.push((
            Score::best(&predict(change.value.as_ref(), &sample)?, &labels, orders),
            change,
        ));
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
