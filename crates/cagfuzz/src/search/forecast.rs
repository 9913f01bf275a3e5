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
    /// The samples' genomes, gene by gene, so that distances to all are found side by side.
    genes: Vec<Vec<f32>>,
    mean: f32,
    variance: f32,
    weights: DVector<f32>,
    factor: Cholesky<f32, Dyn>,
}

impl Forecast {
    /// `noise` is the variance of a score that its genome does not explain, over the part that it does.
    /// With no samples, or scores that are not finite, there is no forecast.
    pub(super) fn fit(samples: &[Sample], noise: f32) -> Option<Self> {
        let count = samples.len();
        let mean = samples.iter().map(|sample| sample.score).sum::<f32>() / count as f32;
        if !mean.is_finite() {
            return None;
        }
        let gene =
            |at: usize| samples.iter().map(|sample| sample.genome.get(at).copied()).collect();
        let genes: Vec<_> = (0..samples[0].genome.len()).map(gene).collect::<Option<_>>()?;
        // Cholesky reads the lower triangle alone.
        let mut covariance = DMatrix::from_diagonal_element(count, count, 1.0 + noise);
        for (place, column) in covariance.as_mut_slice().chunks_mut(count).enumerate() {
            likenesses(&genes, &samples[place].genome, &mut column[place + 1..]);
        }
        let factor = covariance.cholesky()?;
        let surprises = DVector::from_fn(count, |row, _| samples[row].score - mean);
        let squares: f32 = surprises.iter().map(|surprise| surprise.powi(2)).sum();
        let variance = (squares + LEAST_SQUARES) / count as f32;
        Some(Self { genes, mean, variance, weights: factor.solve(&surprises), factor })
    }

    pub(super) fn expected(&self, genome: &[f32]) -> f32 {
        self.weigh(&self.near(genome))
    }

    /// The expected score less one standard deviation, which is scaled by how much the samples' scores vary.
    pub(super) fn hoped(&self, genome: &[f32]) -> f32 {
        let mut near = self.near(genome);
        let expected = self.weigh(&near);
        self.factor.l_dirty().solve_lower_triangular_mut(&mut near);
        expected - ((1.0 - near.norm_squared()).max(0.0) * self.variance).sqrt()
    }

    fn near(&self, genome: &[f32]) -> DVector<f32> {
        let mut near = DVector::zeros(self.weights.len());
        likenesses(&self.genes, genome, near.as_mut_slice());
        near
    }

    fn weigh(&self, near: &DVector<f32>) -> f32 {
        let terms = self.weights.as_slice().iter().zip(near.as_slice());
        self.mean + terms.map(|(weight, likeness)| weight * likeness).sum::<f32>()
    }
}

/// Keeps a few equal scores from looking like certainty.
const LEAST_SQUARES: f32 = 0.05;

/// Turns `zeros` into the squared-exponential kernel of `genome` and each of the last samples. Its reach grows with the number of genes.
fn likenesses(genes: &[Vec<f32>], genome: &[f32], zeros: &mut [f32]) {
    for (values, gene) in genes.iter().zip(genome) {
        let values = &values[values.len() - zeros.len()..];
        for (distance, value) in zeros.iter_mut().zip(values) {
            *distance += (value - gene) * (value - gene);
        }
    }
    zeros.iter_mut().for_each(|distance| *distance = (-*distance / genes.len() as f32).exp());
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn two_samples_give_the_closed_form() {
        let samples =
            [(0.0, 1.0), (1.0, 3.0)].map(|(gene, score)| Sample { genome: vec![gene], score });
        let forecast = Forecast::fit(&samples, 0.5).unwrap();
        // The covariance has eigenvectors (1, 1) and (1, -1), of eigenvalues 1.5 + k and 1.5 - k.
        let k = (-1f32).exp();
        assert_abs_diff_eq!(forecast.expected(&[1.0]), 2.0 + (1.0 - k) / (1.5 - k), epsilon = 1e-5);
        let explained = ((1.0 + k).powi(2) / (1.5 + k) + (1.0 - k).powi(2) / (1.5 - k)) / 2.0;
        assert_abs_diff_eq!(
            forecast.expected(&[1.0]) - forecast.hoped(&[1.0]),
            ((1.0 - explained) * 1.025).sqrt(),
            epsilon = 1e-5
        );
        assert_abs_diff_eq!(forecast.expected(&[50.0]), 2.0);
        assert!(Forecast::fit(&[], 0.5).is_none());
    }
}
