use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cagfuzz_core::{Error, FeatureExtractor, Fingerprint, ImageBatch, Result, advice};

/// The share of pairs from different classes that a calibrated gate turns away.
const REJECTED_SHARE: f64 = 0.99;
/// The strictest calibrated threshold, which is the published method's. Where classes are more alike than
/// this, as sound and faulty parts are, their similarity would turn away even the mildest change.
const STRICTEST: f32 = 0.9;

/// Compares mutants with their seeds by the cosine of their features. Cloning shares the extractor.
#[derive(Clone)]
pub struct Gate {
    extractor: Arc<dyn FeatureExtractor>,
    threshold: f32,
    calibration: Vec<f32>,
    seed_features: HashMap<Fingerprint, Vec<f32>>,
}

impl Gate {
    /// A gate that passes a similarity of at least `threshold`, which is from -1 to 1.
    pub fn new(extractor: impl FeatureExtractor + 'static, threshold: f32) -> Result<Self> {
        if !(-1.0..=1.0).contains(&threshold) {
            return Err(Error::invalid(format!(
                "a similarity threshold is a cosine, from -1 to 1, not {threshold}"
            )));
        }
        Ok(Self {
            extractor: Arc::new(extractor),
            threshold,
            calibration: Vec::new(),
            seed_features: HashMap::new(),
        })
    }

    /// A gate whose threshold is the 99th percentile of similarity between `images` of different
    /// `classes`: a mutant must be more like its seed than almost any image of another class is.
    /// It is never above 0.9, so that look-alike classes can be tested too.
    ///
    /// Every pair is compared, so give a sample of a few hundred.
    pub fn calibrated(
        extractor: impl FeatureExtractor + 'static,
        images: &ImageBatch,
        classes: &[usize],
    ) -> Result<Self> {
        if classes.len() != images.len() {
            return Err(Error::invalid(format!(
                "{} images came with {} classes",
                images.len(),
                classes.len()
            )));
        }
        let features = unit_features(&extractor, images, 0)?;
        let pairs = (0..classes.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let unlike = pairs.filter(|&(a, b)| classes[a] != classes[b]);
        let mut similarities: Vec<_> =
            unlike.map(|(a, b)| cosine(&features[a], &features[b])).collect();
        similarities.sort_unstable_by(f32::total_cmp);
        let percentiles =
            (0..=100).filter_map(|percent| percentile(&similarities, f64::from(percent) / 100.0));
        match percentile(&similarities, REJECTED_SHARE) {
            None => Err(advice!("calibrating the gate needs images of at least two classes; add some, raise any {}, or give a threshold with {}", limit, similarity = "NUMBER").error()),
            Some(threshold) => Ok(Self::new(extractor, threshold.min(STRICTEST))?
                .with_calibration(percentiles.collect())),
        }
    }

    /// Percentiles 0 to 100 of the similarity between images of different classes. A gate that was
    /// given its threshold has none.
    pub fn calibration(&self) -> &[f32] {
        &self.calibration
    }

    /// Whether a calibration would have given a higher threshold, had it not been held down.
    #[doc(hidden)]
    pub fn is_capped(calibration: &[f32], threshold: f32) -> bool {
        threshold >= STRICTEST && calibration.get(99).is_some_and(|&usual| usual > threshold)
    }

    /// Attaches the [`calibration`](Self::calibration) that its threshold came from.
    #[must_use]
    pub fn with_calibration(self, calibration: Vec<f32>) -> Self {
        Self { calibration, ..self }
    }

    /// Extracts the features of `seeds` now, in one batch. Features vary in their last bits with the
    /// batch, so this makes similarities independent of when each seed is first met.
    #[doc(hidden)]
    pub fn remember(&mut self, seeds: &ImageBatch) -> Result<()> {
        let features = unit_features(self.extractor.as_ref(), seeds, 0)?;
        self.seed_features.extend(keys(seeds).into_iter().zip(features));
        Ok(())
    }

    /// The least similarity that passes.
    pub fn threshold(&self) -> f32 {
        self.threshold
    }

    /// Whether a mutant of this similarity passes.
    pub fn passes(&self, similarity: f32) -> bool {
        similarity >= self.threshold
    }

    /// The cosine between each mutant and the seed in the same row; 0 if either has only zero features,
    /// or if the mutant's hold a NaN or infinity.
    ///
    /// A seed's features are extracted once and remembered.
    pub fn similarities(&mut self, seeds: &ImageBatch, mutants: &ImageBatch) -> Result<Vec<f32>> {
        if (seeds.len(), seeds.shape()) != (mutants.len(), mutants.shape()) {
            return Err(Error::invalid(format!("{mutants:?} cannot be mutants of {seeds:?}")));
        }
        let keys = keys(seeds);
        let mut unseen = Vec::new();
        // The new seeds go through the extractor in the same call as the mutants.
        let mut images = mutants.clone();
        for (key, seed) in keys.iter().zip(seeds.iter()) {
            if !self.seed_features.contains_key(key) && !unseen.contains(key) {
                unseen.push(*key);
                images.push(seed)?;
            }
        }
        let mut features = unit_features(self.extractor.as_ref(), &images, mutants.len())?;
        self.seed_features.extend(unseen.into_iter().zip(features.split_off(mutants.len())));
        Ok(keys
            .iter()
            .zip(&features)
            .map(|(key, mutant)| cosine(&self.seed_features[key], mutant))
            .collect())
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("threshold", &self.threshold).finish_non_exhaustive()
    }
}

fn keys(seeds: &ImageBatch) -> Vec<Fingerprint> {
    let shape = Fingerprint::of(seeds.shape().to_string());
    seeds.iter().map(|seed| shape.and(seed)).collect()
}

/// Each image's features, scaled to length 1 unless they are all zero. The first images are `mutants`.
fn unit_features(
    extractor: &dyn FeatureExtractor,
    images: &ImageBatch,
    mutants: usize,
) -> Result<Vec<Vec<f32>>> {
    if images.is_empty() {
        return Ok(Vec::new());
    }
    let features = extractor.extract(images)?;
    if features.rows() != images.len() {
        return Err(Error::invalid(format!(
            "the gate's extractor gave {} vectors for {} images",
            features.rows(),
            images.len()
        )));
    }
    if features.iter().skip(mutants).flatten().any(|value| !value.is_finite()) {
        return Err(Error::invalid("the gate's extractor gave a NaN or infinity"));
    }
    let normalise = |vector: &[f32]| {
        let length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        if !length.is_finite() {
            return vec![0.0; vector.len()];
        }
        vector
            .iter()
            .map(|&value| (f64::from(value) / length.max(f64::MIN_POSITIVE)) as f32)
            .collect()
    };
    Ok(features.iter().map(normalise).collect())
}

fn cosine(unit: &[f32], other_unit: &[f32]) -> f32 {
    let products = unit.iter().zip(other_unit).map(|(&a, &b)| f64::from(a) * f64::from(b));
    (products.sum::<f64>() as f32).clamp(-1.0, 1.0)
}

/// Interpolates between neighbouring ranks of sorted values, as NumPy does by default.
fn percentile(values: &[f32], share: f64) -> Option<f32> {
    let rank = share * values.len().checked_sub(1)? as f64;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract() as f32)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use approx::assert_abs_diff_eq;
    use cagfuzz_core::{ImageShape, Matrix};

    use super::*;

    /// Reads a one-pixel image as an angle in degrees, 255 being no features at all, and counts images.
    #[derive(Default, Clone)]
    struct Angles(Arc<AtomicUsize>);

    impl FeatureExtractor for Angles {
        fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
            self.0.fetch_add(images.len(), Ordering::Relaxed);
            let vector = |&degrees: &u8| {
                let (sin, cos) = f32::from(degrees).to_radians().sin_cos();
                [cos, sin].map(|part| part * f32::from(255 - degrees))
            };
            Matrix::new(2, images.bytes().iter().flat_map(vector).collect())
        }
    }

    fn angles(degrees: &[u8]) -> ImageBatch {
        ImageBatch::new(ImageShape::new(1, 1, 1).unwrap(), degrees.to_vec()).unwrap()
    }

    #[test]
    fn similarity_is_the_cosine_and_each_seed_is_extracted_once() {
        let extractor = Angles::default();
        let mut gate = Gate::new(extractor.clone(), 0.9).unwrap();
        for _ in 0..2 {
            let similarities = gate
                .similarities(&angles(&[10, 30, 10, 10]), &angles(&[70, 30, 190, 255]))
                .unwrap();
            assert_abs_diff_eq!(&similarities[..], &[0.5, 1.0, -1.0, 0.0][..], epsilon = 1e-6);
        }
        assert_eq!(extractor.0.load(Ordering::Relaxed), 2 + 4 + 4);
    }

    #[test]
    fn calibration_looks_only_at_pairs_of_different_classes() {
        let gate = Gate::calibrated(Angles::default(), &angles(&[0, 30, 90]), &[0, 0, 1]).unwrap();
        // The unlike pairs are 90 and 60 degrees apart, so their cosines are 0 and 0.5.
        assert_abs_diff_eq!(gate.threshold(), 0.495, epsilon = 1e-6);
        assert_abs_diff_eq!(gate.calibration()[40], 0.2, epsilon = 1e-6);
    }

    #[test]
    fn look_alike_classes_do_not_close_the_gate() {
        for (degrees, threshold, capped) in [(0, 0.9, true), (20, 0.9, true), (60, 0.5, false)] {
            let gate =
                Gate::calibrated(Angles::default(), &angles(&[0, degrees]), &[0, 1]).unwrap();
            assert_abs_diff_eq!(gate.threshold(), threshold, epsilon = 1e-6);
            assert_eq!(Gate::is_capped(gate.calibration(), gate.threshold()), capped);
        }
    }

    #[test]
    fn a_gate_that_would_mean_nothing_is_refused() {
        let refusal = |degrees, classes| {
            Gate::calibrated(Angles::default(), &angles(degrees), classes).unwrap_err().to_string()
        };
        assert!(refusal(&[0, 30], &[4, 4]).contains("at least two classes"));
        assert!(Gate::new(Angles::default(), 90.0).is_err());
        assert!(Gate::new(Angles::default(), f32::NAN).is_err());
    }
}
