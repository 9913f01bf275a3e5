//! Auto-PGD (Croce and Hein, 2020): PGD with momentum, whose step halves when progress stalls.

use super::loss::Loss;
use super::search::{Victim, Walker};

const NEW_STEP_WEIGHT: f32 = 0.75;
/// The step halves unless more than this share of the steps since the last review raised the loss.
const RISING_SHARE: f32 = 0.75;

pub(super) struct Apgd<'a> {
    victim: Victim<'a>,
    loss: Loss,
    point: Vec<f32>,
    /// Empty before the first step.
    previous: Vec<f32>,
    step: f32,
    last_loss: f32,
    peak: Peak,
    review: Review,
}

/// Where the loss was highest.
struct Peak {
    loss: f32,
    point: Vec<f32>,
    gradient: Vec<f32>,
}

/// The progress since the step was last reviewed.
struct Review {
    all_steps: usize,
    interval: usize,
    taken: usize,
    rises: usize,
    /// The peak at the last review, if that left the step as it was.
    peak_to_beat: Option<f32>,
}

impl Review {
    fn percent_of(steps: usize, percent: usize) -> usize {
        (steps.saturating_mul(percent) / 100).max(1)
    }

    /// Counts a step, and says whether it is time to halve.
    fn has_stalled(&mut self, rose: bool, peak: f32) -> bool {
        self.taken += 1;
        self.rises += usize::from(rose);
        if self.taken < self.interval {
            return false;
        }
        let stalled = self.rises as f32 <= RISING_SHARE * self.taken as f32
            || self.peak_to_beat.is_some_and(|before| before >= peak);
        let [shrink, least] = [3, 6].map(|percent| Self::percent_of(self.all_steps, percent));
        self.interval = self.interval.saturating_sub(shrink).max(least);
        (self.taken, self.rises, self.peak_to_beat) = (0, 0, (!stalled).then_some(peak));
        stalled
    }
}

impl<'a> Apgd<'a> {
    pub(super) fn new(victim: Victim<'a>, loss: Loss, steps: usize, restart: usize) -> Self {
        let key = match loss {
            Loss::CrossEntropy => victim.key.purpose("apgd-ce"),
            Loss::Towards(target) => victim.key.purpose("apgd-t").index(target),
        };
        let point = victim.ball.random_point(victim.original, &mut key.index(restart).rng());
        let interval = Review::percent_of(steps, 22);
        Self {
            victim,
            loss,
            previous: Vec::new(),
            step: 2.0 * victim.ball.eps,
            last_loss: f32::MIN,
            peak: Peak { loss: f32::MIN, point: point.clone(), gradient: vec![0.0; point.len()] },
            review: Review { all_steps: steps, interval, taken: 0, rises: 0, peak_to_beat: None },
            point,
        }
    }
}

impl Walker for Apgd<'_> {
    fn point(&self) -> &[f32] {
        &self.point
    }

    fn cotangent(&self, _loss: usize, logits: &[f32], slopes: &mut [f32]) {
        self.loss.evaluate(logits, self.victim.label, slopes);
    }

    fn advance(&mut self, logits: &[f32], gradient: &[f32]) -> bool {
        let Victim { original, label, ball, .. } = self.victim;
        let loss = self.loss.evaluate(logits, label, &mut vec![0.0; logits.len()]);
        if loss > self.peak.loss {
            self.peak.loss = loss;
            self.peak.point.copy_from_slice(&self.point);
            self.peak.gradient.copy_from_slice(gradient);
        }
        let rose = loss > std::mem::replace(&mut self.last_loss, loss);
        let mut gradient = gradient;
        if !self.previous.is_empty() && self.review.has_stalled(rose, self.peak.loss) {
            self.step /= 2.0;
            self.point.copy_from_slice(&self.peak.point);
            gradient = &self.peak.gradient;
        }
        let mut next = self.point.clone();
        ball.ascend(&mut next, gradient, self.step);
        ball.project(original, &mut next);
        for ((next, now), before) in next.iter_mut().zip(&self.point).zip(&self.previous) {
            *next =
                now + NEW_STEP_WEIGHT * (*next - now) + (1.0 - NEW_STEP_WEIGHT) * (now - before);
        }
        ball.project(original, &mut next);
        self.previous = std::mem::replace(&mut self.point, next);
        true
    }
}
