//! The Jacobian saliency map attack (Papernot et al., 2016), on probabilities, towards the runner-up.
//!
//! Probabilities sum to 1, so the others lose what the target gains. The most salient pair of
//! values is then the two most salient values, and no search over pairs is needed.

use cagfuzz_core::margin;

use super::ball::room;
use super::loss::Loss;
use super::search::{CLEAR_MARGIN, Seeker, Victim, Walker};
use crate::logits;

/// The share of an image's values that may change.
const GAMMA: f32 = 0.1;

/// How many pairs that share comes to.
pub(super) fn pairs(values: usize) -> usize {
    ((values as f32 * GAMMA / 2.0) as usize).max(1)
}

pub(super) struct Jsma<'a> {
    victim: Victim<'a>,
    target: usize,
    point: Vec<f32>,
    changed: Vec<bool>,
}

impl<'a> Jsma<'a> {
    pub(super) fn new(victim: Victim<'a>) -> Self {
        let target = logits::rivals(victim.logits, victim.label)[0];
        let point = victim.original.to_vec();
        Self { victim, target, changed: vec![false; point.len()], point }
    }

    /// Moves the value that helps the target most as far as it may go. False if none helps.
    fn change_one(&mut self, against_target: &[f32]) -> bool {
        let theta = self.victim.ball.eps.min(1.0);
        let reach = |index: usize| room(self.point[index], -against_target[index]).min(theta);
        let free = (0..self.point.len()).filter(|&index| !self.changed[index]);
        let gains = free.map(|index| (index, reach(index) * against_target[index].abs()));
        let best = gains.filter(|&(_, gain)| gain > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, _)) = best else { return false };
        self.point[index] -= reach(index).copysign(against_target[index]);
        self.changed[index] = true;
        true
    }
}

impl Walker for Jsma<'_> {
    fn point(&self) -> &[f32] {
        &self.point
    }

    fn cotangent(&self, _loss: usize, logits: &[f32], slopes: &mut [f32]) {
        Loss::CrossEntropy.evaluate(logits, self.target, slopes);
    }

    fn advance(&mut self, logits: &[f32], gradient: &[f32]) -> bool {
        margin(logits, self.victim.label) >= -CLEAR_MARGIN
            && self.change_one(gradient)
            && self.change_one(gradient)
    }
}

impl Seeker for Jsma<'_> {}
