//! Dong et al.'s 25 metrics of one model. CLEVER has three columns and ALD four, and two accuracies are added.

use std::collections::BTreeMap;

use cagfuzz::coverage::CriterionSpec;
use cagfuzz::robustness::{Attack, DefenceMetrics};
use cagfuzz::torch::Network;
use cagfuzz::{Dataset, Error, Result, RngKey, predicted_class};

use crate::Row;
use crate::design::Measure;
use crate::folder::Entry;
use cagfuzz::Subset;
use cagfuzz::passes::{all_logits, check_fit, for_each_batch, for_each_tapped};
use cagfuzz::{Conditions, Criteria, Event, OnEvent, Pick, Preprocessing, Sweep};

/// The criteria's own defaults are Dong et al.'s settings.
pub(crate) const COVERAGE: [&str; 8] = ["nc", "kmnc", "nbc", "snac", "tknc", "tknp", "lsc", "dsc"];
pub(crate) const ROBUSTNESS: [&str; 4] =
    ["lipschitz_log10", "clever_l1", "clever_l2", "clever_linf"];
/// The measures of robustness that need no estimate: an attack's success, and accuracy under conditions.
pub(crate) const OUTCOMES: [&str; 2] = ["mr", "conditions"];
const SEVERITIES: [f32; 2] = [2.0, 4.0];
const ATTACK: [&str; 13] = [
    "mr", "acac", "actc", "ald_0", "ald_1", "ald_2", "ald_inf", "ass", "psd", "nte", "rgb", "ric",
    "cc",
];
const DEFENCE: [&str; 5] = ["cav", "crr", "csr", "ccv", "cos"];

pub(crate) fn columns() -> Vec<&'static str> {
    [&["accuracy"][..], &COVERAGE, &ROBUSTNESS, &ATTACK, &DEFENCE, &OUTCOMES[1..]].concat()
}

pub(crate) struct Meter<'a> {
    pub(crate) measure: &'a Measure,
    pub(crate) attack: Attack,
    pub(crate) train: &'a dyn Dataset,
    pub(crate) test: &'a dyn Dataset,
    pub(crate) random_seed: u64,
    pub(crate) preprocessing: Preprocessing,
}

impl Meter<'_> {
    /// Measures `model`, which was retrained from `before` if there is one.
    pub(crate) fn row(
        &self,
        entry: &Entry,
        model: &Network,
        before: Option<&Network>,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Row> {
        check_fit(model, self.test)?;
        let mut row = Row {
            dataset: entry.dataset.clone(),
            model: entry.model.clone(),
            variant: entry.variant.clone(),
            values: BTreeMap::new(),
            counts: BTreeMap::new(),
            preprocessing: Some(self.preprocessing.clone()),
            warnings: model.warnings().to_vec(),
        };
        let (logits, labels) = all_logits(model, self.test, on_event)?;
        if labels.is_empty() {
            return Err(Error::invalid("none of the test images can be read"));
        }
        let answers = logits.iter().map(predicted_class).zip(&labels);
        let right = answers.filter(|(answer, label)| answer == *label).count();
        row.set("accuracy", right as f64 / labels.len() as f64, labels.len());
        if 2 * right < labels.len() {
            row.warnings.push(
                "It gets most test images wrong; check its `mean`, `std` and training.".into(),
            );
        }
        if let Some(before) = before {
            let before = all_logits(before, self.test, on_event)?.0;
            let DefenceMetrics { cav, crr, csr, ccv, cos, .. } =
                DefenceMetrics::new(&before, &logits, &labels)?;
            row.set_means(DEFENCE, [cav, crr, csr, ccv, cos]);
        }
        let covered = self.coverage(model, &mut row, on_event);
        row.excuse("coverage", covered)?;
        let bounded = model.log10_lipschitz_bound().map(|log| {
            row.values.extend(log.is_finite().then(|| (ROBUSTNESS[0].into(), log)));
        });
        row.excuse("Lipschitz bound", bounded)?;
        self.clever(model, &mut row, on_event)?;
        self.attack(model, &mut row, on_event)?;
        self.conditions(model, &mut row, on_event)?;
        Ok(row)
    }

    /// Every model of a data set gets the same images.
    fn sample<'d>(&self, data: &'d dyn Dataset, count: usize) -> Subset<'d> {
        Subset::new(data, count, Pick::Stratified, self.key("sample"))
    }

    fn key(&self, purpose: &str) -> RngKey {
        RngKey::new(self.random_seed).purpose("study").purpose(purpose)
    }

    fn coverage(&self, model: &Network, row: &mut Row, on_event: &mut OnEvent<'_>) -> Result<()> {
        let specs = COVERAGE.map(str::parse).into_iter().collect::<Result<Vec<CriterionSpec>>>()?;
        let train = self.sample(self.train, self.measure.profile_images);
        let criteria = Criteria::prepare(&specs, model, &train, on_event)?;
        let mut trackers = Vec::new();
        for (name, spec) in COVERAGE.into_iter().zip(&specs) {
            // Surprise needs several answers of several classes, which one weak model must not stop a study over.
            match criteria.tracker(spec) {
                Ok(tracker) => trackers.push((name, tracker)),
                Err(cause) => row.warnings.push(format!("No {name}: {cause}.")),
            }
        }
        let mut images = 0;
        for_each_tapped(model, self.test, on_event, |indices, batch| {
            images += indices.len();
            trackers.iter_mut().try_for_each(|(_, tracker)| tracker.add(batch))
        })?;
        for (name, tracker) in trackers {
            let coverage = tracker.coverage();
            row.set(name, coverage.ratio().unwrap_or(coverage.value()), images);
        }
        Ok(())
    }

    fn clever(&self, model: &Network, row: &mut Row, on_event: &mut OnEvent<'_>) -> Result<()> {
        let sample = self.sample(self.test, self.measure.clever_images);
        let (estimators, mut good_fits, mut count) = (self.measure.estimators()?, 0, 0);
        let mut sums = [0.0; 3];
        for_each_batch(&sample, &Vec::from_iter(0..sample.len()), 1, on_event, |loaded| {
            let Some(&index) = loaded.indices().first() else { return Ok(()) };
            count += loaded.images().len();
            for (clever, sum) in estimators.iter().zip(&mut sums) {
                for one in clever.scores(model, loaded.images(), self.key("clever").index(index))? {
                    *sum += one.score;
                    good_fits += usize::from(one.good_fit);
                }
            }
            Ok(())
        })?;
        if count > 0 {
            for (name, sum) in ROBUSTNESS[1..].iter().zip(sums) {
                row.set(name, sum / count as f64, count);
            }
            row.counts.insert("clever_good_fits".into(), good_fits);
        }
        Ok(())
    }

    fn conditions(&self, model: &Network, row: &mut Row, on_event: &mut OnEvent<'_>) -> Result<()> {
        let sample = self.sample(self.test, self.measure.condition_images);
        let sweep = Sweep::new(model, &sample, Conditions::everyday()).severities(&SEVERITIES);
        let cells = sweep.random_seed(self.random_seed).run(on_event)?.summary().scores.conditions;
        let mean =
            cells.iter().map(|cell| cell.accuracy.accuracy).sum::<f64>() / cells.len() as f64;
        row.set(OUTCOMES[1], mean, cells.first().map_or(0, |cell| cell.accuracy.images));
        Ok(())
    }

    fn attack(&self, model: &Network, row: &mut Row, on_event: &mut OnEvent<'_>) -> Result<()> {
        let (sample, mut done) = (self.sample(self.test, self.measure.attack_images), 0);
        let found =
            self.attack.evaluate(model, &sample, self.key("attack"), &mut |loaded, _| {
                done += loaded.indices().len() + loaded.skipped().len();
                on_event(Event::Reading { done, total: sample.len() });
                Ok(())
            })?;
        let of = found.metrics;
        let means = [
            of.mr, of.acac, of.actc, of.ald_0, of.ald_1, of.ald_2, of.ald_inf, of.ass, of.psd,
            of.nte, of.rgb, of.ric, of.cc,
        ];
        row.set_means(ATTACK, means);
        row.warnings.extend(found.warnings);
        Ok(())
    }
}
