//! CLEVER (Weng et al., 2018), on logits and inside the pixel range.

mod weibull;

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result, RngKey, predicted_class};
use rayon::prelude::*;
use serde::Serialize;

use crate::{Norm, logits};

/// The most floats in one call to the model.
const MOST_VALUES: usize = 1 << 22;
const MOST_ROWS: usize = 512;
const SIGNIFICANCE: f64 = 0.05;

/// Estimates the smallest change that alters a model's answer. It is no guarantee: sampling can
/// miss the steepest point, and masked gradients make it too large.
#[derive(Debug, Clone, PartialEq)]
pub struct Clever {
    norm: Norm,
    radius: f32,
    batches: usize,
    samples: usize,
    rivals: usize,
}

/// CLEVER for one image.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CleverScore {
    /// The estimated distance to the nearest other answer, at most the radius.
    pub score: f64,
    /// The class of that answer.
    pub rival: usize,
    /// The fitted largest slope of the margin to that class.
    pub slope: f64,
    /// The Kolmogorov-Smirnov p-value of the fit. It errs high, as the fit has seen the same draws.
    pub fit_p: f64,
    /// Whether the fit found an upper end, and its p-value is at least 0.05.
    pub good_fit: bool,
}

impl Clever {
    /// Samples within `radius` of an image: 30 batches of 32 points, for the 9 likeliest rivals.
    pub fn new(norm: Norm, radius: f32) -> Result<Self> {
        if !(radius > 0.0 && radius.is_finite()) {
            return Err(Error::invalid(format!("the radius must be above 0, not {radius}")));
        }
        Ok(Self { norm, radius, batches: 30, samples: 32, rivals: logits::RIVALS })
    }

    /// A radius that suits small images: 40 in L1, 2 in L2 and 0.1 in Linf.
    pub fn usual_radius(norm: Norm) -> f32 {
        match norm {
            Norm::L1 => 40.0,
            Norm::L2 => 2.0,
            Norm::Linf => 0.1,
        }
    }

    /// Sets how many maxima the fit gets (5 to 10,000), and of how many points each (1 to 100,000).
    pub fn sampling(self, batches: usize, samples: usize) -> Result<Self> {
        if !(5..=10_000).contains(&batches) || !(1..=100_000).contains(&samples) {
            return Err(Error::invalid(format!(
                "CLEVER takes 5 to 10000 batches of 1 to 100000 samples, not {batches} of {samples}"
            )));
        }
        Ok(Self { batches, samples, ..self })
    }

    /// Sets how many other classes, at least 1, are tried, from the likeliest down.
    #[must_use]
    pub fn rivals(self, rivals: usize) -> Self {
        Self { rivals: rivals.max(1), ..self }
    }

    /// Scores each image against the model's own answer for it. Row `i` draws from `key.index(i)`.
    pub fn scores(
        &self,
        model: &dyn Model,
        images: &ImageBatch,
        key: RngKey,
    ) -> Result<Vec<CleverScore>> {
        let (logits, pixels) = (logits::of_images(model, images)?, images.to_pixels());
        let score = |row| self.score(model, pixels.row(row), logits.row(row), key.index(row));
        (0..images.len()).map(score).collect()
    }

    fn score(
        &self,
        model: &dyn Model,
        image: &[f32],
        logits: &[f32],
        key: RngKey,
    ) -> Result<CleverScore> {
        if !logits::all_finite(logits) {
            return Err(undefined("the model's logits for an image hold a NaN or infinity"));
        }
        let class = predicted_class(logits);
        let mut rivals = logits::rivals(logits, class);
        rivals.truncate(self.rivals);
        let maxima = self.steepest(model, image, class, &rivals, key)?;
        let against = |(rival, maxima): (usize, Vec<f64>)| {
            let (fit, gap) = (weibull::fit(maxima), f64::from(logits[class] - logits[rival]));
            CleverScore {
                score: if gap > 0.0 { gap / fit.location } else { 0.0 },
                rival,
                slope: fit.location,
                fit_p: fit.p_value,
                good_fit: fit.converged && fit.p_value >= SIGNIFICANCE,
            }
        };
        let scores = rivals.into_iter().zip(maxima).map(against);
        let least = scores.min_by(|a, b| a.score.total_cmp(&b.score));
        let least = least.ok_or_else(|| Error::invalid("the model has only one class"))?;
        Ok(CleverScore { score: least.score.min(f64::from(self.radius)), ..least })
    }

    /// For each rival and batch, the largest dual norm of the margin's gradient.
    fn steepest(
        &self,
        model: &dyn Model,
        image: &[f32],
        class: usize,
        rivals: &[usize],
        key: RngKey,
    ) -> Result<Vec<Vec<f64>>> {
        let mut maxima = vec![vec![0f64; self.batches]; rivals.len()];
        let (total, rows) =
            (self.batches * self.samples, (MOST_VALUES / image.len()).clamp(1, MOST_ROWS));
        for start in (0..total).step_by(rows) {
            let draw = |sample| {
                let point =
                    self.norm.sample_around(image, self.radius, &mut key.index(sample).rng());
                point.into_iter().map(|value| value.clamp(0.0, 1.0))
            };
            let points = (start..total.min(start + rows)).into_par_iter().flat_map_iter(draw);
            let points = Matrix::new(image.len(), points.collect())?;
            for (&rival, maxima) in rivals.iter().zip(&mut maxima) {
                let (logits, gradients) = logits::with_gradient(model, &points, |_, _, slopes| {
                    (slopes[class], slopes[rival]) = (1.0, -1.0);
                })?;
                for (what, values) in [("logits", &logits), ("gradients", &gradients)] {
                    if !logits::all_finite(values.values()) {
                        return Err(undefined(&format!(
                            "the model's {what} hold a NaN or infinity within {} of an image",
                            self.radius
                        )));
                    }
                }
                let slope = |gradient: &[f32]| self.norm.dual().of(gradient.iter().copied());
                let slopes: Vec<f64> =
                    gradients.values().par_chunks(image.len()).map(slope).collect();
                for (sample, slope) in (start..).zip(slopes) {
                    let most = &mut maxima[sample / self.samples];
                    *most = most.max(slope);
                }
            }
        }
        Ok(maxima)
    }
}

fn undefined(cause: &str) -> Error {
    Error::invalid(format!("CLEVER needs a finite slope, and {cause}; use an attack instead"))
}
