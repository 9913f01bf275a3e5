//! Projected gradient descent (Madry et al., 2018), of which FGSM is one full step.

use super::loss::Loss;
use super::search::{Victim, Walker};

pub(super) struct Pgd<'a> {
    victim: Victim<'a>,
    point: Vec<f32>,
    step: f32,
}

impl<'a> Pgd<'a> {
    pub(super) fn fgsm(victim: Victim<'a>) -> Self {
        Self { victim, point: victim.original.to_vec(), step: victim.ball.eps }
    }

    pub(super) fn from_random_start(victim: Victim<'a>, restart: usize, step: f32) -> Self {
        let mut rng = victim.key.purpose("pgd").index(restart).rng();
        Self { victim, point: victim.ball.random_point(victim.original, &mut rng), step }
    }
}

impl Walker for Pgd<'_> {
    fn point(&self) -> &[f32] {
        &self.point
    }

    fn cotangent(&self, _loss: usize, logits: &[f32], slopes: &mut [f32]) {
        Loss::CrossEntropy.evaluate(logits, self.victim.label, slopes);
    }

    fn advance(&mut self, _logits: &[f32], gradient: &[f32]) -> bool {
        self.victim.ball.ascend(&mut self.point, gradient, self.step);
        self.victim.ball.project(self.victim.original, &mut self.point);
        true
    }
}
