use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use cagfuzz_core::{Dataset, Error, Loaded, Model, Result, RngKey, advice, answer};
use cagfuzz_robustness::{Clever, CleverScore, DefenceMetrics, Norm};
use serde_json::json;

use super::attack::nothing_right;
use super::metrics::defence_table;
use crate::passes::all_logits;
use crate::spec::checking::Checking;
use crate::spec::companion::Companion;
use crate::spec::data::DataSpec;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::model::ModelSpec;
use crate::spec::report::{Report, table};
use crate::spec::subject::Subject;
use crate::spec::values::Fraction;

/// The fewest and the most images that are scored by default.
const USUAL_IMAGES: (usize, usize) = (10, 100);

settings! {
    /// Estimates robustness with no attack: CLEVER and the Lipschitz bound.
    pub struct RobustnessSpec {
        /// The model.
        model: ModelSpec,
        /// The images.
        data: DataSpec,
        /// Whether to go on with a set-up that fails its check.
        force: bool,
        /// How many images get a CLEVER score: by default one of each class, and from 10 to 100.
        images: Option<NonZeroUsize>,
        /// CLEVER's norms.
        norm: Vec<Norm> = vec![Norm::L1, Norm::L2, Norm::Linf],
        /// How far it looks, one for each norm.
        radius: Vec<Fraction>,
        /// See [`Clever::sampling`].
        batches: usize = 30,
        /// See [`Clever::sampling`].
        samples: usize = 32,
        /// See [`Clever::rivals`].
        rivals: NonZeroUsize = const { NonZeroUsize::new(9).unwrap() },
        /// The model before a defence, for the defence metrics.
        before: Option<Companion>,
    }
}

impl RobustnessSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let estimators = self.estimators()?;
        let subject = Subject::open(
            &self.model,
            &self.data,
            None,
            Checking::unless(self.force),
            common.device,
            host,
        )?;
        let (model, data) = (subject.model.as_ref(), &subject.data);
        let chosen = self.choose(model, data.as_ref(), common.seed, host)?;
        let count = chosen.indices().len();
        let indices = Vec::from_iter(chosen.indices().iter().map(|&index| data.position(index)));
        let samples = Vec::from_iter(chosen.indices().iter().map(|&index| data.sample(index)));
        let (mut lines, mut json) =
            (Vec::new(), json!({"images": count, "indices": indices, "samples": samples}));

        match subject.network().and_then(|network| network.log10_lipschitz_bound()) {
            Ok(log) => {
                lines.push(format!("Lipschitz bound, in the infinity norm: 10^{log:.2}."));
                json["lipschitz"] = json!({"log10": log, "reason": null});
            }
            Err(Error::Unsupported(reason)) => {
                lines.push(format!("No Lipschitz bound: {reason}."));
                json["lipschitz"] = json!({"log10": null, "reason": reason});
            }
            Err(error) => return Err(error),
        }
        if let Some(before) = &self.before {
            let first = (&self.model, model.classes());
            let before = before.open(
                first,
                data.as_ref(),
                Checking::unless(self.force),
                common.device,
                host,
            )?;
            host.stage("Comparing");
            let [before, after] =
                [before.as_ref(), model].map(|own| all_logits(own, data.as_ref(), host.on_event));
            let ((before, labels), (after, _)) = (before?, after?);
            let metrics = DefenceMetrics::new(&before, &after, &labels)?;
            lines.extend(defence_table(&metrics));
            json["defence"] = json!(metrics);
        }

        host.stage("CLEVER");
        let mut rows = vec![
            ["CLEVER", "radius", "mean", "least", "at the radius", "good fits"]
                .map(String::from)
                .into(),
        ];
        for (done, (norm, radius, clever)) in estimators.iter().enumerate() {
            let mut scores: Vec<CleverScore> = Vec::new();
            for (row, &index) in indices.iter().enumerate() {
                let key = RngKey::new(common.seed).purpose("clever").index(index);
                scores.extend(clever.scores(model, &chosen.images().select(&[row]), key)?);
                host.progress(done * count + row + 1, estimators.len() * count);
            }
            let values = || scores.iter().map(|one| one.score);
            let (mean, least) =
                (values().sum::<f64>() / count as f64, values().fold(f64::MAX, f64::min));
            let capped = values().filter(|&score| score >= f64::from(*radius)).count();
            let good_fits = scores.iter().filter(|one| one.good_fit).count();
            if scores.iter().any(|one| one.slope == 0.0) {
                host.warn(["Around some images the gradient is zero throughout. If the model masks its gradients, CLEVER is too high; an attack can tell."]);
            }
            let shares = [capped, good_fits].map(|some| format!("{some} of {count}"));
            let figures =
                [norm.to_string(), radius.to_string(), format!("{mean:.5}"), format!("{least:.5}")];
            rows.push([&figures[..], &shares].concat());
            json["clever"][norm.to_string()] = json!({"radius": radius, "mean": mean, "least": least, "capped": capped, "good_fits": good_fits, "scores": scores});
        }
        lines.extend(table(&rows));
        lines.push(
            "CLEVER estimates the smallest change that alters an answer. It is no guarantee."
                .into(),
        );
        Ok(Report::new(lines, json).stating(&subject.preprocessing()))
    }

    fn estimators(&self) -> Result<Vec<(Norm, f32, Clever)>> {
        if !self.radius.is_empty() && self.radius.len() != self.norm.len() {
            return Err(advice!("give one {} for each {}", radius, norm).error());
        }
        let estimator = |(position, &norm): (usize, &Norm)| {
            if self.norm[..position].contains(&norm) {
                return Err(advice!("{} is given twice", norm = norm).error());
            }
            let radius = self.radius.get(position).map_or(Clever::usual_radius(norm), |own| own.0);
            let clever = Clever::new(norm, radius)?.sampling(self.batches, self.samples)?;
            Ok((norm, radius, clever.rivals(self.rivals.get())))
        };
        self.norm.iter().enumerate().map(estimator).collect()
    }

    /// The first right answer of each class, then the second of each, and so on.
    fn choose(
        &self,
        model: &dyn Model,
        data: &dyn Dataset,
        seed: u64,
        host: &mut Host<'_>,
    ) -> Result<Loaded> {
        let mut untried = BTreeMap::<_, Vec<_>>::new();
        (0..data.len())
            .rev()
            .for_each(|index| untried.entry(data.label(index)).or_default().push(index));
        let mut classes = Vec::from_iter(untried.into_values());
        let usual = classes.len().clamp(USUAL_IMAGES.0, USUAL_IMAGES.1);
        let wanted = self.images.map_or(usual, NonZeroUsize::get);
        if wanted < classes.len() {
            let way_out = host.say(advice!("{} takes them all", images = classes.len()));
            host.warn([format!(
                "CLEVER scores {wanted} of the {} classes, chosen at random. {way_out}",
                classes.len()
            )]);
        }
        let order = RngKey::new(seed).purpose("classes").rng().permutation(classes.len());
        let mut chosen = BTreeMap::new();
        while chosen.len() < wanted && classes.iter().any(|own| !own.is_empty()) {
            for &class in &order {
                while let Some(index) = classes[class].pop_if(|_| chosen.len() < wanted) {
                    let loaded = data.load(&[index])?;
                    host.skipped(loaded.skipped());
                    let given = model.logits(loaded.images())?.iter().map(answer).next();
                    if given.is_some_and(|given| {
                        given < model.classes()
                            && data.label(index).is_none_or(|label| label == given)
                    }) {
                        chosen.insert(index, loaded);
                        break;
                    }
                }
            }
        }
        let mut all = Loaded::new(data.shape());
        chosen.iter().try_for_each(|(&index, one)| all.push(index, one.images().bytes()))?;
        if chosen.is_empty() { Err(nothing_right(&self.data.path)) } else { Ok(all) }
    }
}
