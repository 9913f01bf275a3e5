use cagfuzz_core::Rng;

use crate::Norm;

/// Lets `8.0 / 255.0` mean eight levels, whichever way the division rounded.
const LEVEL_SLACK: f64 = 1e-4;

/// The images within `eps` of an original and inside `[0, 1]`. The norm is Linf or L2.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Ball {
    pub(super) norm: Norm,
    pub(super) eps: f32,
}

impl Ball {
    pub(super) fn project(self, original: &[f32], point: &mut [f32]) {
        if self.norm == Norm::Linf {
            for (value, original) in point.iter_mut().zip(original) {
                let (low, high) = ((original - self.eps).max(0.0), (original + self.eps).min(1.0));
                *value = value.max(low).min(high);
            }
            return;
        }
        // Clipping first spends none of the budget on what the pixel range would take back.
        point.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0));
        let shrink = (f64::from(self.eps) / self.norm.distance(original, point)) as f32;
        if shrink < 1.0 {
            for (value, original) in point.iter_mut().zip(original) {
                *value = (original + (*value - original) * shrink).clamp(0.0, 1.0);
            }
        }
    }

    /// Moves `point` by `length` in the direction that raises a loss fastest under this norm.
    pub(super) fn ascend(self, point: &mut [f32], gradient: &[f32], length: f32) {
        if self.norm == Norm::Linf {
            for (value, &slope) in point.iter_mut().zip(gradient) {
                *value += if slope == 0.0 { 0.0 } else { length.copysign(slope) };
            }
            return;
        }
        let size = Norm::L2.of(gradient.iter().copied());
        if size > 0.0 {
            let scale = f64::from(length) / size;
            for (value, &slope) in point.iter_mut().zip(gradient) {
                *value += (scale * f64::from(slope)) as f32;
            }
        }
    }

    pub(super) fn random_point(self, original: &[f32], rng: &mut Rng) -> Vec<f32> {
        let mut point = self.norm.sample_around(original, self.eps, rng);
        self.project(original, &mut point);
        point
    }

    /// The budget in 8-bit levels.
    fn levels(self) -> f64 {
        f64::from(self.eps) * 255.0 + LEVEL_SLACK
    }

    /// The 8-bit image nearest to `point`, a member of the ball, that is in the ball too.
    pub(super) fn round(self, original: &[u8], point: &[f32]) -> Vec<u8> {
        let change = |(&value, &byte): (&f32, &u8)| f64::from(value) * 255.0 - f64::from(byte);
        let wanted: Vec<f64> = point.iter().zip(original).map(change).collect();
        let most = self.levels().floor();
        let mut changes: Vec<f64> = wanted.iter().map(|x| x.round().clamp(-most, most)).collect();
        let mut excess = changes.iter().map(|x| x * x).sum::<f64>() - self.levels().powi(2);
        if self.norm == Norm::L2 && excess > 0.0 {
            // Take back first the levels that rounding added most to.
            let added = |index: usize| changes[index].abs() - wanted[index].abs();
            let mut order: Vec<usize> = (0..changes.len()).filter(|&i| changes[i] != 0.0).collect();
            order.sort_by(|&a, &b| added(b).total_cmp(&added(a)));
            for index in order {
                if excess > 0.0 {
                    excess -= 2.0 * changes[index].abs() - 1.0;
                    changes[index] -= changes[index].signum();
                }
            }
        }
        original.iter().zip(changes).map(|(&byte, x)| (f64::from(byte) + x) as u8).collect()
    }
}

/// How far `value` can go, inside `[0, 1]`, the way that `direction` points.
pub(super) fn room(value: f32, direction: f32) -> f32 {
    if direction > 0.0 { 1.0 - value } else { value }
}
