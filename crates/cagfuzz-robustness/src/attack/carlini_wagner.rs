//! Carlini and Wagner's L2 attack (2017): Adam on `|change|² + weight * max(margin, 0)`, with a
//! search for the weight. It clips to the pixel range, since their other way, through tanh, can
//! hardly move a pixel that is black or white.

use cagfuzz_core::margin;

use super::search::{CLEAR_MARGIN, Seeker, Victim, Walker};
use crate::{Norm, logits};

/// How many weights are tried.
pub(super) const ROUNDS: usize = 8;
const FIRST_WEIGHT: f32 = 0.1;
/// The learning rate falls geometrically from the first to the second in each round.
const RATES: [f32; 2] = [0.05, 0.0005];
const DECAYS: [f32; 2] = [0.9, 0.999];

pub(super) struct CarliniWagner<'a> {
    victim: Victim<'a>,
    point: Vec<f32>,
    moments: Vec<[f32; 2]>,
    steps: usize,
    taken: usize,
    weight: f32,
    /// The largest weight that failed, and the smallest that succeeded.
    bracket: [f32; 2],
    succeeded: bool,
    nearest: Option<(f64, Vec<f32>)>,
    /// An example this near ends the search.
    near_enough: f64,
}

impl<'a> CarliniWagner<'a> {
    pub(super) fn new(victim: Victim<'a>, steps: usize, stop_early: bool) -> Self {
        let eps = victim.ball.eps;
        Self {
            victim,
            point: victim.original.to_vec(),
            moments: vec![[0.0; 2]; victim.original.len()],
            steps,
            taken: 0,
            weight: FIRST_WEIGHT,
            bracket: [0.0, f32::INFINITY],
            succeeded: false,
            nearest: None,
            near_enough: if stop_early && eps.is_finite() { f64::from(eps) } else { 0.0 },
        }
    }

    fn descend(&mut self, gradient: &[f32]) {
        let rate = RATES[0] * (RATES[1] / RATES[0]).powf(self.taken as f32 / self.steps as f32);
        let unbias = DECAYS.map(|decay| 1.0 / (1.0 - decay.powf(self.taken as f32)));
        let values = self.point.iter_mut().zip(self.victim.original).zip(gradient);
        for (((value, original), slope), [mean, square]) in values.zip(&mut self.moments) {
            let slope = 2.0 * (*value - original) + self.weight * slope;
            *mean += (1.0 - DECAYS[0]) * (slope - *mean);
            *square += (1.0 - DECAYS[1]) * (slope * slope - *square);
            let step = rate * *mean * unbias[0] / ((*square * unbias[1]).sqrt() + 1e-8);
            *value = (*value - step).clamp(0.0, 1.0);
        }
    }

    fn next_round(&mut self) {
        self.bracket[usize::from(self.succeeded)] = self.weight;
        self.weight = match self.bracket {
            [low, f32::INFINITY] => low * 10.0,
            [0.0, high] => high / 10.0,
            [low, high] => (low * high).sqrt(),
        };
        self.point.copy_from_slice(self.victim.original);
        self.moments.fill([0.0; 2]);
        (self.taken, self.succeeded) = (0, false);
    }
}

impl Walker for CarliniWagner<'_> {
    fn point(&self) -> &[f32] {
        &self.point
    }

    fn cotangent(&self, _loss: usize, logits: &[f32], slopes: &mut [f32]) {
        let label = self.victim.label;
        if margin(logits, label) >= -CLEAR_MARGIN {
            slopes[label] = 1.0;
            slopes[logits::rivals(logits, label)[0]] = -1.0;
        }
    }

    fn advance(&mut self, logits: &[f32], gradient: &[f32]) -> bool {
        if margin(logits, self.victim.label) < -CLEAR_MARGIN {
            self.succeeded = true;
            let distance = Norm::L2.distance(self.victim.original, &self.point);
            if self.nearest.as_ref().is_none_or(|(nearest, _)| distance < *nearest) {
                self.nearest = Some((distance, self.point.clone()));
            }
            if distance <= self.near_enough {
                return false;
            }
        }
        self.taken += 1;
        if self.taken < self.steps {
            self.descend(gradient);
        } else {
            self.next_round();
        }
        true
    }
}

impl Seeker for CarliniWagner<'_> {
    fn answer(&self) -> &[f32] {
        self.nearest.as_ref().map_or(&self.point, |(_, point)| point)
    }
}
