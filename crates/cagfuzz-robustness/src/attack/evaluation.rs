//! An attack on a whole data set.

use std::time::{Duration, Instant};

use cagfuzz_core::{Dataset, Error, Loaded, Model, Result, RngKey};
use serde::Serialize;

use super::{Attack, AttackOutcome, Attacked, Method, not_finite};
use crate::metrics::{AttackMetrics, Examples, Meter};

/// Images attacked together: many, since the batch shrinks as they break.
const MOST_IMAGES: usize = 512;
const MOST_VALUES: usize = 8 << 20;
/// If Square alone breaks more than this share of the right answers, gradients are suspect.
const MASKING_SHARE: f64 = 0.002;

/// The result of [`Attack::evaluate`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Images that could be read.
    pub images: usize,
    /// Images that could not.
    pub skipped: usize,
    /// Images that the model gets right untouched.
    pub correct: usize,
    /// Those of them that it still gets right.
    pub robust: usize,
    /// The positions in the data set of the others.
    pub broken: Vec<usize>,
    /// As `robust`, after rounding to 8 bits inside the budget.
    pub robust_rounded: usize,
    /// As `broken`, after that rounding.
    pub broken_rounded: Vec<usize>,
    /// How many images each stage was the first to break. Only `auto` has several.
    pub stages: Vec<(Method, usize)>,
    /// Images that the attack sent through the model; a backward pass is one more.
    pub queries: usize,
    /// The metrics of the examples behind `broken`.
    pub metrics: AttackMetrics,
    /// Reasons to doubt the result, a sentence each.
    pub warnings: Vec<String>,
}

impl Attack {
    /// Attacks every image of `data`, each of which needs a label. Image `i` draws from `key.index(i)`.
    ///
    /// `each_batch` sees the examples as they are made, since they are not kept.
    pub fn evaluate(
        &self,
        model: &dyn Model,
        data: &dyn Dataset,
        key: RngKey,
        each_batch: &mut dyn FnMut(&Loaded, &Attacked) -> Result<()>,
    ) -> Result<Evaluation> {
        let all_labels = labels_of(data, model.classes())?;
        let all: Vec<usize> = (0..data.len()).collect();
        let (mut meter, mut time) = (Meter::default(), Duration::ZERO);
        let (mut images, mut correct, mut queries, mut lost_gradients) = (0, 0, 0, 0);
        let (mut broken, mut broken_rounded, mut stages) = (Vec::new(), Vec::new(), Vec::new());
        for batch in all.chunks((MOST_VALUES / data.shape().values()).clamp(1, MOST_IMAGES)) {
            let loaded = data.load(batch)?;
            let indices = loaded.indices();
            let (labels, keys): (Vec<_>, Vec<_>) =
                indices.iter().map(|&index| (all_labels[index], key.index(index))).unzip();
            let started = Instant::now();
            let attacked = self.run_keyed(model, loaded.images(), &labels, &keys)?;
            time += started.elapsed();

            images += indices.len();
            correct +=
                attacked.outcomes.iter().filter(|&&is| is != AttackOutcome::AlreadyWrong).count();
            queries += attacked.queries;
            lost_gradients += attacked.lost_gradients;
            let rows = broken_rows(&attacked.outcomes);
            broken.extend(rows.iter().map(|&row| indices[row]));
            broken_rounded
                .extend(broken_rows(&attacked.rounded_outcomes).iter().map(|&row| indices[row]));
            stages.resize(attacked.stages.len(), (self.method, 0));
            for (total, (method, count)) in stages.iter_mut().zip(&attacked.stages) {
                *total = (*method, total.1 + count);
            }
            let Attacked { pixels, images: rounded, logits, .. } = &attacked;
            let examples =
                Examples { originals: loaded.images(), pixels, rounded, logits, labels: &labels };
            meter.add(model, &examples, &rows)?;
            each_batch(&loaded, &attacked)?;
        }
        Ok(Evaluation {
            images,
            skipped: data.len() - images,
            correct,
            robust: correct - broken.len(),
            robust_rounded: correct - broken_rounded.len(),
            broken,
            broken_rounded,
            queries,
            metrics: meter.finish(correct, time),
            warnings: [masking_warning(&stages, correct), not_finite::warning(lost_gradients)]
                .into_iter()
                .flatten()
                .collect(),
            stages,
        })
    }
}

fn labels_of(data: &dyn Dataset, classes: usize) -> Result<Vec<usize>> {
    let label = |index| {
        data.label(index).ok_or_else(|| {
            Error::invalid(format!(
                "image {index} has no label, and an attack needs the right answer; \
                 give class folders or a manifest with labels"
            ))
        })
    };
    let labels = (0..data.len()).map(label).collect::<Result<Vec<_>>>()?;
    crate::logits::check_labels(&labels, data.len(), classes)?;
    Ok(labels)
}

fn broken_rows(outcomes: &[AttackOutcome]) -> Vec<usize> {
    (0..outcomes.len()).filter(|&row| outcomes[row] == AttackOutcome::Broken).collect()
}

fn masking_warning(stages: &[(Method, usize)], correct: usize) -> Option<String> {
    let [_, .., (Method::Square, count)] = *stages else { return None };
    (count as f64 > MASKING_SHARE * correct as f64).then(|| {
        format!(
            "The Square attack broke {count} image(s) that withstood the gradient attacks. The \
             model may mask its gradients, and be less robust than any of these attacks shows."
        )
    })
}
