//! Gaussian-process regression: what an untried genome is likely to score, and how unsure that is.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use serde::{Deserialize, Serialize};

/// A genome that was tried, and its score.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sample {
    pub(super) genome: Vec<f32>,
    pub(super) score: f32,
}

pub(super) struct Forecast {
    samples: Vec<Sample>,
    mean: f32,
    weights: DVector<f32>,
    factor: Cholesky<f32, Dyn>,
}

impl Forecast {
    /// `noise` is the variance of a score that its genome does not explain, over the part that it does.
    /// With no samples, or scores that are not finite, there is no forecast.
    pub(super) fn fit(samples: Vec<Sample>, noise: f32) -> Option<Self> {
        let count = samples.len();
        let mean = samples.iter().map(|sample| sample.score).sum::<f32>() / count as f32;
        if !mean.is_finite() {
            return None;
        }
        // Cholesky reads the lower triangle alone.
        let covariance = DMatrix::from_fn(count, count, |row, column| match row.cmp(&column) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => 1.0 + noise,
            std::cmp::Ordering::Greater => likeness(&samples[row].genome, &samples[column].genome),
        });
        let factor = covariance.cholesky()?;
        let weights = factor.solve(&DVector::from_fn(count, |row, _| samples[row].score - mean));
        Some(Self { samples, mean, weights, factor })
    }

    pub(super) fn expected(&self, genome: &[f32]) -> f32 {
        let terms = self.samples.iter().zip(&self.weights);
        self.mean
            + terms.map(|(sample, weight)| weight * likeness(&sample.genome, genome)).sum::<f32>()
    }

    /// One standard deviation of the score, scaled by how much the samples' scores vary.
    pub(super) fn doubt(&self, genome: &[f32]) -> f32 {
        let mut near = DVector::from_fn(self.samples.len(), |row, _| {
            likeness(&self.samples[row].genome, genome)
        });
        self.factor.l_dirty().solve_lower_triangular_mut(&mut near);
        let squares =
            self.samples.iter().map(|sample| (sample.score - self.mean).powi(2)).sum::<f32>();
        let variance = (squares + LEAST_SQUARES) / self.samples.len() as f32;
        ((1.0 - near.norm_squared()).max(0.0) * variance).sqrt()
    }
}

/// Keeps a few equal scores from looking like certainty.
const LEAST_SQUARES: f32 = 0.05;

/// The squared-exponential kernel, with a reach that grows with the number of genes.
fn likeness(a: &[f32], b: &[f32]) -> f32 {
    let distance: f32 = a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum();
    (-distance / a.len() as f32).exp()
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn two_samples_give_the_closed_form() {
        let samples =
            [(0.0, 1.0), (1.0, 3.0)].map(|(gene, score)| Sample { genome: vec![gene], score });
        let forecast = Forecast::fit(samples.into(), 0.5).unwrap();
        // The covariance has eigenvectors (1, 1) and (1, -1), of eigenvalues 1.5 + k and 1.5 - k.
        let k = (-1f32).exp();
        assert_abs_diff_eq!(forecast.expected(&[1.0]), 2.0 + (1.0 - k) / (1.5 - k), epsilon = 1e-5);
        let explained = ((1.0 + k).powi(2) / (1.5 + k) + (1.0 - k).powi(2) / (1.5 - k)) / 2.0;
        assert_abs_diff_eq!(
            forecast.doubt(&[1.0]),
            ((1.0 - explained) * 1.025).sqrt(),
            epsilon = 1e-5
        );
        assert_abs_diff_eq!(forecast.expected(&[50.0]), 2.0);
        assert!(Forecast::fit(Vec::new(), 0.5).is_none());
    }
}
