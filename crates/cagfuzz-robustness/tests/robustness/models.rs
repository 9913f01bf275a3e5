//! Small models, and images for them.

use cagfuzz_core::{
    Cotangent, Error, Fingerprint, ImageBatch, ImageShape, Matrix, Model, Result, RngKey,
    predicted_class,
};
use cagfuzz_robustness::Norm;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gradients {
    True,
    /// Zero everywhere, as behind a rounding layer.
    Masked,
    NotANumber,
    Absent,
}

/// `weights * (pixels - 1/2)`.
pub(crate) struct Linear {
    pub(crate) shape: ImageShape,
    pub(crate) weights: Vec<Vec<f32>>,
    pub(crate) gradients: Gradients,
}

impl Linear {
    pub(crate) fn random(shape: [usize; 3], classes: usize, seed: u64) -> Self {
        let (shape, mut rng) = (ImageShape::try_from(shape).unwrap(), RngKey::new(seed).rng());
        let row = |_| (0..shape.values()).map(|_| rng.normal()).collect();
        Self { shape, weights: (0..classes).map(row).collect(), gradients: Gradients::True }
    }

    pub(crate) fn scores(&self, pixels: &[f32]) -> Vec<f32> {
        let score = |row: &Vec<f32>| row.iter().zip(pixels).map(|(w, x)| w * (x - 0.5)).sum();
        self.weights.iter().map(score).collect()
    }

    fn all_scores(&self, pixels: &Matrix) -> Result<Matrix> {
        Matrix::new(self.classes(), pixels.iter().flat_map(|row| self.scores(row)).collect())
    }

    /// Images with bytes from `low` to `high`, and the model's answers as their labels.
    pub(crate) fn images(&self, count: usize, [low, high]: [u8; 2]) -> (ImageBatch, Vec<usize>) {
        let mut rng = RngKey::new(99).rng();
        let byte = |_| low + rng.below(usize::from(high - low) + 1) as u8;
        let bytes = (0..count * self.shape.values()).map(byte).collect();
        let images = ImageBatch::new(self.shape, bytes).unwrap();
        let labels = self.logits(&images).unwrap().iter().map(predicted_class).collect();
        (images, labels)
    }

    /// The exact distance of each image to another answer, if the pixel range is not in the way.
    pub(crate) fn distances(&self, images: &ImageBatch, norm: Norm) -> Vec<f32> {
        let dual = match norm {
            Norm::L1 => Norm::Linf,
            Norm::Linf => Norm::L1,
            _ => Norm::L2,
        };
        let nearest = |scores: &[f32]| {
            let own = predicted_class(scores);
            let to = |other: usize| {
                (scores[own] - scores[other])
                    / distance(dual, &self.weights[own], &self.weights[other])
            };
            (0..scores.len()).filter(|&other| other != own).map(to).fold(f32::MAX, f32::min)
        };
        self.logits(images).unwrap().iter().map(nearest).collect()
    }
}

impl Model for Linear {
    fn input_shape(&self) -> ImageShape {
        self.shape
    }

    fn classes(&self) -> usize {
        self.weights.len()
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("linear")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.all_scores(&images.to_pixels())
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        assert!(
            pixels.values().iter().all(|value| (0.0..=1.0).contains(value)),
            "left the pixel range"
        );
        let gain = match self.gradients {
            Gradients::True => 1.0,
            Gradients::Masked => 0.0,
            Gradients::NotANumber => f32::NAN,
            Gradients::Absent => {
                return Err(Error::Unsupported("this model gives no gradients".into()));
            }
        };
        let slopes = cotangent(&self.all_scores(pixels)?)?;
        let mut gradient = Vec::new();
        for slopes in slopes.iter() {
            let pull = |at: usize| {
                slopes.iter().zip(&self.weights).map(|(s, row)| s * row[at]).sum::<f32>()
            };
            gradient.extend((0..pixels.columns()).map(|at| gain * pull(at)));
        }
        Matrix::new(pixels.columns(), gradient)
    }
}

pub(crate) fn distance(norm: Norm, first: &[f32], second: &[f32]) -> f32 {
    let gaps = first.iter().zip(second).map(|(a, b)| (a - b).abs());
    match norm {
        Norm::L1 => gaps.sum(),
        Norm::Linf => gaps.fold(0.0, f32::max),
        _ => gaps.map(|gap| gap * gap).sum::<f32>().sqrt(),
    }
}

pub(crate) fn key() -> RngKey {
    RngKey::new(0)
}

/// The same few cases on every run.
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(cause), "{message}");
}
