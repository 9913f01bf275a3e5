//! Which walks each method is made of.

use cagfuzz_core::Result;

use super::apgd::Apgd;
use super::carlini_wagner::{self, CarliniWagner};
use super::deepfool::DeepFool;
use super::jsma::{self, Jsma};
use super::loss::Loss;
use super::pgd::Pgd;
use super::search::Search;
use super::square::Square;
use super::{Attack, Method};
use crate::logits;

/// Square's queries as the last stage of `auto`, for each step of APGD.
const SQUARE_QUERIES_A_STEP: usize = 10;
const APGD_STEPS: usize = 100;

impl Attack {
    /// Runs the method, and returns how many images each of its stages broke.
    pub(super) fn search(&self, search: &mut Search<'_>) -> Result<Vec<(Method, usize)>> {
        let stages = if self.method == Method::Auto {
            let queries = self.steps.unwrap_or(APGD_STEPS).saturating_mul(SQUARE_QUERIES_A_STEP);
            let gradient = [Method::ApgdCe, Method::ApgdTargeted].map(|apgd| (apgd, self.steps));
            [&gradient[..], &[(Method::Square, Some(queries))]].concat()
        } else {
            vec![(self.method, self.steps)]
        };
        let run = |(method, steps)| {
            let before = search.broken();
            self.stage(method, steps, search)?;
            Ok((method, search.broken() - before))
        };
        stages.into_iter().map(run).collect()
    }

    fn stage(&self, method: Method, steps: Option<usize>, search: &mut Search<'_>) -> Result<()> {
        let shape = search.model.input_shape();
        let rivals = (search.model.classes() - 1).min(logits::RIVALS);
        let mut restarts = 0..self.restarts;
        match method {
            Method::Fgsm => search.walk(1, 1, Pgd::fgsm),
            Method::Pgd => restarts.try_for_each(|restart| {
                let steps = steps.unwrap_or(40);
                // 2.5 eps in all can cross the ball; a tenth keeps long runs moving.
                let step = self.ball.eps * (2.5 / steps as f32).max(0.1);
                search.walk(steps, 1, |victim| Pgd::from_random_start(victim, restart, step))
            }),
            Method::ApgdCe => restarts.try_for_each(|restart| {
                let steps = steps.unwrap_or(APGD_STEPS);
                search
                    .walk(steps, 1, |victim| Apgd::new(victim, Loss::CrossEntropy, steps, restart))
            }),
            Method::ApgdTargeted => restarts.try_for_each(|restart| {
                let steps = steps.unwrap_or(APGD_STEPS);
                (0..rivals).try_for_each(|rank| {
                    search.walk(steps, 1, |victim| {
                        let target = logits::rivals(victim.logits, victim.label)[rank];
                        Apgd::new(victim, Loss::Towards(target), steps, restart)
                    })
                })
            }),
            Method::Square => restarts.try_for_each(|restart| {
                let steps = steps.unwrap_or(5000);
                search.walk(steps, 0, |victim| Square::new(victim, shape, steps, restart))
            }),
            Method::CarliniWagner => {
                let steps = steps.unwrap_or(100);
                search.seek(steps.saturating_mul(carlini_wagner::ROUNDS), 1, |victim| {
                    CarliniWagner::new(victim, steps, self.stop_early)
                })
            }
            Method::DeepFool => search.seek(steps.unwrap_or(50), rivals, DeepFool::new),
            Method::Jsma => search.seek(steps.unwrap_or(jsma::pairs(shape.values())), 1, Jsma::new),
            Method::Auto => unreachable!("`auto` is no stage of itself"),
        }
    }
}
