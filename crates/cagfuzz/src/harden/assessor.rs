//! Measuring retrained models on held-out images. Only a fresh campaign and a control tell the truth.

use std::collections::BTreeSet;

use cagfuzz_core::{Dataset, Error, Matrix, Model, Result, RngKey, predicted_class};
use cagfuzz_robustness::{Attack, AttackOutcome, DefenceMetrics, Mean, Method, Norm};
use serde::Serialize;

use crate::passes::{all_logits, check_fit, load};
use crate::statistics::wilson_interval;
use crate::{Campaign, Estimate, OnEvent, Pick, Results, Subset};

/// A model's part in the comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Arm {
    /// As it was.
    Original,
    /// Trained on its own failures.
    Hardened,
    /// Trained as long, without mutants.
    Control,
    /// Trained as long, with mutants drawn at random.
    Augmented,
}

/// A mean over images, with its 95% interval: Wilson's for a share, and else Student's.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The mean.
    pub value: f64,
    /// Its interval.
    pub interval: [f64; 2],
    /// The images that it is over.
    pub images: usize,
}

/// How one model does.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Standing {
    /// Which it is.
    pub arm: Arm,
    /// The share of all images that it gets right.
    pub accuracy: Measured,
    /// The sampled images that it gets right and that a fresh campaign tries and does not break.
    pub survivors: usize,
    /// Those that it gets right and that the campaign did not try. They count neither way.
    pub untried: usize,
    /// What a reader of that campaign should know.
    pub warnings: Vec<String>,
    /// The survivors' share.
    pub survival: Measured,
    /// The share of the sampled images that it still gets right under PGD.
    pub pgd_accuracy: Measured,
    /// The [defence metrics](DefenceMetrics) against the original, where there are images to take them on.
    pub cav: Option<Measured>,
    /// As `cav`.
    pub crr: Option<Measured>,
    /// As `cav`.
    pub csr: Option<Measured>,
    /// As `cav`.
    pub ccv: Option<Measured>,
    /// As `cav`.
    pub cos: Option<Measured>,
    #[serde(skip)]
    pub(super) closed_gate: bool,
    #[serde(skip)]
    pub(super) survived: BTreeSet<usize>,
}

/// Measures models on the same held-out images.
#[must_use]
pub struct Assessor<'a> {
    data: &'a dyn Dataset,
    images: usize,
    pick: Pick,
    attack: Attack,
    random_seed: u64,
    labels: Vec<usize>,
    before: Matrix,
}

impl<'a> Assessor<'a> {
    /// Takes clean accuracy on all of `data`. Campaigns, and PGD within 8/255 of each pixel, see a
    /// stratified sample of 1,000 images, which does not depend on any model.
    pub fn new(
        original: &dyn Model,
        data: &'a dyn Dataset,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        check_fit(original, data)?;
        let (before, labels) = all_logits(original, data, on_event)?;
        if labels.is_empty() {
            return Err(Error::invalid("there are no readable images to judge on"));
        }
        let attack = Attack::new(Method::Pgd, Norm::Linf, 8.0 / 255.0)?;
        let (images, pick) = (Campaign::DEFAULT_SEEDS, Pick::Stratified);
        Ok(Self { data, images, pick, attack, random_seed: 0, labels, before })
    }

    /// Sets the size of the sample, at least 1, and how it is picked.
    pub fn sample(self, images: usize, pick: Pick) -> Self {
        Self { images: images.max(1), pick, ..self }
    }

    /// Sets how far PGD may move each pixel.
    pub fn eps(self, eps: f32) -> Result<Self> {
        Ok(Self { attack: Attack::new(Method::Pgd, Norm::Linf, eps)?, ..self })
    }

    /// Sets the number that every random choice derives from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { random_seed, ..self }
    }

    /// Measures `model`. `campaign` runs a new campaign against it, with all of the given images as its data.
    pub fn measure(
        &self,
        arm: Arm,
        model: &dyn Model,
        campaign: impl FnOnce(&dyn Dataset, &mut OnEvent<'_>) -> Result<Results>,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Standing> {
        let (after, labels) = all_logits(model, self.data, on_event)?;
        if labels != self.labels {
            return Err(Error::invalid(
                "the images to judge on have changed while they were being read",
            ));
        }
        let key = RngKey::new(self.random_seed).purpose("judge");
        let sample = Subset::new(self.data, self.images, self.pick, key);
        let (mut sampled, mut right, mut robust) = (0, 0, 0);
        for indices in Vec::from_iter(0..sample.len()).chunks(self.data.shape().batch_len()) {
            let loaded = load(&sample, indices, on_event)?;
            let labels =
                Vec::from_iter(loaded.indices().iter().filter_map(|&index| sample.label(index)));
            let attacked =
                self.attack.run(model, loaded.images(), &labels, key.index(indices[0]))?;
            let count =
                |wanted| attacked.outcomes().iter().filter(|&&outcome| outcome == wanted).count();
            (sampled, right, robust) = (
                sampled + labels.len(),
                right + labels.len() - count(AttackOutcome::AlreadyWrong),
                robust + count(AttackOutcome::Robust),
            );
        }
        let (mut survived, mut untried, mut warnings) = (BTreeSet::new(), 0, Vec::new());
        let mut closed_gate = false;
        if right > 0 {
            let results = campaign(&sample, on_event)?;
            let summary = results.summary();
            (untried, warnings) = (summary.seeds - summary.tried_seeds, summary.warnings.clone());
            survived.extend(results.survivors());
            closed_gate = summary.closed_gate().is_some();
        }

        let of_image = |row: usize| {
            DefenceMetrics::new(
                &self.before.select(&[row]),
                &after.select(&[row]),
                &labels[row..=row],
            )
        };
        let each = (0..labels.len())
            .filter(|_| arm != Arm::Original)
            .map(of_image)
            .collect::<Result<Vec<_>>>()?;
        let values = |metric: fn(&DefenceMetrics) -> &Mean| {
            Vec::from_iter(each.iter().filter_map(|metrics| metric(metrics).value))
        };
        let share_of = |ones: Vec<f64>| {
            (!ones.is_empty())
                .then(|| Measured::share(ones.iter().sum::<f64>() as usize, ones.len()))
        };
        Ok(Standing {
            arm,
            accuracy: Measured::share(
                after
                    .iter()
                    .zip(&labels)
                    .filter(|&(logits, &label)| predicted_class(logits) == label)
                    .count(),
                labels.len(),
            ),
            survivors: survived.len(),
            untried,
            warnings,
            survival: Measured::share(survived.len(), sampled - untried),
            pgd_accuracy: Measured::share(robust, sampled),
            cav: Measured::mean(values(|metrics| &metrics.cav), [-1.0, 1.0]),
            crr: share_of(values(|metrics| &metrics.crr)),
            csr: share_of(values(|metrics| &metrics.csr)),
            ccv: Measured::mean(values(|metrics| &metrics.ccv), [0.0, 1.0]),
            cos: Measured::mean(values(|metrics| &metrics.cos), [0.0, std::f64::consts::LN_2]),
            closed_gate,
            survived,
        })
    }
}

impl Measured {
    pub(super) fn share(hits: usize, images: usize) -> Self {
        Self {
            value: hits as f64 / images.max(1) as f64,
            interval: wilson_interval(hits, images),
            images,
        }
    }

    /// One value has no interval, and so is not reported.
    fn mean(values: Vec<f64>, range: [f64; 2]) -> Option<Self> {
        let Estimate { mean, interval, values } = Estimate::of(values, range)?;
        Some(Self { value: mean, interval: interval?, images: values.len() })
    }
}
