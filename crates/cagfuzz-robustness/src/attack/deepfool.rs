//! DeepFool (Moosavi-Dezfooli et al., 2016): steps to the nearest boundary of the linearised model.

use cagfuzz_core::margin;

use super::ball::room;
use super::search::{CLEAR_MARGIN, Seeker, Victim, Walker};
use crate::logits;

const OVERSHOOT: f32 = 1.02;

/// Has one loss for each rival class.
pub(super) struct DeepFool<'a> {
    victim: Victim<'a>,
    rivals: Vec<usize>,
    /// The sum of its steps, which `point` overshoots.
    reached: Vec<f32>,
    point: Vec<f32>,
}

impl<'a> DeepFool<'a> {
    pub(super) fn new(victim: Victim<'a>) -> Self {
        let rivals = logits::rivals(victim.logits, victim.label);
        Self { victim, rivals, reached: victim.original.to_vec(), point: victim.original.to_vec() }
    }
}

impl Walker for DeepFool<'_> {
    fn point(&self) -> &[f32] {
        &self.point
    }

    fn cotangent(&self, loss: usize, _logits: &[f32], slopes: &mut [f32]) {
        slopes[self.rivals[loss]] = 1.0;
        slopes[self.victim.label] = -1.0;
    }

    fn advance(&mut self, logits: &[f32], gradients: &[f32]) -> bool {
        let Victim { original, label, ball, .. } = self.victim;
        if margin(logits, label) < -CLEAR_MARGIN {
            return false;
        }
        let boundary = |(gradient, &rival): (&[f32], &usize)| {
            // A pixel that is at the end of its range cannot help, and would shorten the step.
            let usable = |(&slope, &value)| if room(value, slope) > 0.0 { slope } else { 0.0 };
            let slopes: Vec<f32> = gradient.iter().zip(&self.point).map(usable).collect();
            let gap = f64::from(logits[label] - logits[rival] + 2.0 * CLEAR_MARGIN);
            ((gap / ball.norm.dual().of(slopes.iter().copied())) as f32, slopes)
        };
        let boundaries = gradients.chunks_exact(original.len()).zip(&self.rivals).map(boundary);
        let reachable = boundaries.filter(|(distance, _)| distance.is_finite());
        let Some((distance, slopes)) = reachable.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return false;
        };
        ball.ascend(&mut self.reached, &slopes, distance);
        for ((value, reached), original) in
            self.point.iter_mut().zip(&mut self.reached).zip(original)
        {
            *reached = reached.clamp(0.0, 1.0);
            *value = (original + OVERSHOOT * (*reached - original)).clamp(0.0, 1.0);
        }
        true
    }
}

impl Seeker for DeepFool<'_> {}
