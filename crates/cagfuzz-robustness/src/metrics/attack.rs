use std::time::Duration;

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result, predicted_class};
use rayon::prelude::*;
use serde::Serialize;

use super::{Mean, picture};
use crate::{Norm, logits};

/// How many inputs an attack broke, how visibly, how firmly and at what cost.
///
/// All but MR are means over the examples that the model gets wrong, one for each broken input.
/// ACAC, ACTC and NTE leave out those whose logits hold a NaN or infinity.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AttackMetrics {
    /// Misclassification ratio: the share of correctly classified inputs that were broken.
    pub mr: Mean,
    /// The probability of the adversarial class.
    pub acac: Mean,
    /// The probability of the true class.
    pub actc: Mean,
    /// The share of pixels with a change in any channel.
    pub ald_0: Mean,
    /// The L1 norm of the change over that of the original. A black original has none.
    pub ald_1: Mean,
    /// The same in L2.
    pub ald_2: Mean,
    /// The same in Linf.
    pub ald_inf: Mean,
    /// Structural similarity to the original, in 7x7 windows.
    pub ass: Mean,
    /// The sum of changes, each over the original's 7x7 standard deviation, taken as at least 1/255.
    pub psd: Mean,
    /// Noise tolerance: the adversarial class's probability minus the next.
    pub nte: Mean,
    /// The share still wrong in 8 bits after a Gaussian blur of 0.5 pixels.
    pub rgb: Mean,
    /// The share still wrong in 8 bits after JPEG at quality 90.
    pub ric: Mean,
    /// Seconds of search for each example, failed attempts included.
    pub cc: Mean,
}

impl AttackMetrics {
    /// Measures examples from any source, at most one for each original, made in `time` from
    /// `attacked` correctly classified inputs. Those that `model` gets right are left out.
    pub fn of_examples(
        model: &dyn Model,
        originals: &ImageBatch,
        examples: &ImageBatch,
        labels: &[usize],
        attacked: usize,
        time: Duration,
    ) -> Result<Self> {
        let (shape, count) = (model.input_shape(), examples.len());
        if [originals.shape(), examples.shape()] != [shape; 2] || originals.len() != count {
            return Err(Error::invalid(format!(
                "{examples:?} cannot be examples for {originals:?} and a model of {shape} images"
            )));
        }
        if count > attacked {
            return Err(Error::invalid(format!(
                "{count} examples cannot come of {attacked} inputs"
            )));
        }
        logits::check_labels(labels, count, model.classes())?;
        let mut meter = Meter::default();
        for start in (0..count).step_by(shape.batch_len()) {
            let batch = start..count.min(start + shape.batch_len());
            let (originals, rounded) =
                (&originals.slice(batch.clone()), &examples.slice(batch.clone()));
            let (logits, labels) = (&logits::of_images(model, rounded)?, &labels[batch]);
            let is_wrong = |&row: &usize| !logits::is_right(logits.row(row), labels[row]);
            let rows: Vec<usize> = (0..labels.len()).filter(is_wrong).collect();
            let pixels = &rounded.to_pixels();
            meter.add(model, &Examples { originals, pixels, rounded, logits, labels }, &rows)?;
        }
        Ok(meter.finish(attacked, time))
    }
}

/// A batch of adversarial examples.
pub(crate) struct Examples<'a> {
    pub(crate) originals: &'a ImageBatch,
    pub(crate) pixels: &'a Matrix,
    pub(crate) rounded: &'a ImageBatch,
    /// Those of `pixels`.
    pub(crate) logits: &'a Matrix,
    pub(crate) labels: &'a [usize],
}

/// One example's part in the means.
struct Reading {
    /// Those of the adversarial class, the true one and the next, if the logits are finite.
    probabilities: Option<[f64; 3]>,
    changed: f64,
    distortions: [Option<f64>; 3],
    similarity: f64,
    sensitivity: f64,
}

/// Gathers the metrics batch by batch.
#[derive(Default)]
pub(crate) struct Meter {
    readings: Vec<Reading>,
    survive_blur: usize,
    survive_jpeg: usize,
}

impl Meter {
    /// Adds the given rows, which are the misclassified ones.
    pub(crate) fn add(
        &mut self,
        model: &dyn Model,
        examples: &Examples<'_>,
        rows: &[usize],
    ) -> Result<()> {
        let (shape, originals) = (examples.originals.shape(), examples.originals.to_pixels());
        self.readings
            .par_extend(rows.par_iter().map(|&row| examples.read(row, originals.row(row))));
        let survivors = |handle: &(dyn Fn(&[u8]) -> Result<Vec<u8>> + Sync)| -> Result<usize> {
            let handled = rows.par_iter().map(|&row| handle(examples.rounded.image(row)));
            let images = ImageBatch::new(shape, handled.collect::<Result<Vec<_>>>()?.concat())?;
            let logits = logits::of_images(model, &images)?;
            let answers = logits.iter().zip(rows);
            Ok(answers.filter(|&(at, &row)| !logits::is_right(at, examples.labels[row])).count())
        };
        self.survive_blur += survivors(&|image| Ok(picture::blurred(shape, image)))?;
        self.survive_jpeg += survivors(&|image| picture::compressed(shape, image))?;
        Ok(())
    }

    pub(crate) fn finish(self, attacked: usize, time: Duration) -> AttackMetrics {
        let broken = self.readings.len();
        let mean = |value: fn(&Reading) -> f64| Mean::of(self.readings.iter().map(value));
        let answered = |value: fn([f64; 3]) -> f64| {
            Mean::of(self.readings.iter().filter_map(|one| one.probabilities).map(value))
        };
        let [ald_1, ald_2, ald_inf] = [0, 1, 2]
            .map(|norm| Mean::of(self.readings.iter().filter_map(|one| one.distortions[norm])));
        AttackMetrics {
            mr: Mean::ratio(broken as f64, attacked),
            acac: answered(|[adversarial, ..]| adversarial),
            actc: answered(|[_, truth, _]| truth),
            ald_0: mean(|one| one.changed),
            ald_1,
            ald_2,
            ald_inf,
            ass: mean(|one| one.similarity),
            psd: mean(|one| one.sensitivity),
            nte: answered(|[adversarial, _, next]| adversarial - next),
            rgb: Mean::ratio(self.survive_blur as f64, broken),
            ric: Mean::ratio(self.survive_jpeg as f64, broken),
            cc: Mean::ratio(time.as_secs_f64(), broken),
        }
    }
}

impl Examples<'_> {
    fn read(&self, row: usize, original: &[f32]) -> Reading {
        let (shape, example, logits) =
            (self.originals.shape(), self.pixels.row(row), self.logits.row(row));
        let (probabilities, predicted) = (logits::softmax(logits), predicted_class(logits));
        let classes = [predicted, self.labels[row], logits::rivals(logits, predicted)[0]];
        let pixels = original.chunks(shape.channels()).zip(example.chunks(shape.channels()));
        let changed = pixels.filter(|(before, after)| before != after).count();
        Reading {
            probabilities: logits::all_finite(logits).then(|| classes.map(|at| probabilities[at])),
            changed: changed as f64 / (shape.height() * shape.width()) as f64,
            distortions: [Norm::L1, Norm::L2, Norm::Linf].map(|norm| {
                let size = norm.of(original.iter().copied());
                (size > 0.0).then(|| norm.distance(original, example) / size)
            }),
            similarity: picture::structural_similarity(shape, original, example),
            sensitivity: picture::sensitivity_distance(shape, original, example),
        }
    }
}
