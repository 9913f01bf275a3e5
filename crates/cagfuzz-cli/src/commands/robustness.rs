use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use cagfuzz::robustness::{Clever, CleverScore, DefenceMetrics, Norm};
use cagfuzz::{Dataset, Error, Loaded, Matrix, Model, Result, RngKey, Subject, answer};
use clap::Args;
use serde_json::json;

use super::attack::nothing_right;
use super::metrics::defence_table;
use crate::Common;
use crate::args::{Companion, DataArgs, ForceArg, ModelArgs};
use crate::ui::{Report, Ui, table};

/// The fewest and the most images that are scored by default.
const USUAL_IMAGES: (usize, usize) = (10, 100);

#[derive(Args)]
pub(crate) struct Robustness {
    /// How many images get a CLEVER score, taken from each class in turn among those that the model
    /// gets right [default: one of each class, and from 10 to 100]
    #[arg(long, value_name = "N")]
    images: Option<NonZeroUsize>,
    /// CLEVER's norms
    #[arg(long, value_delimiter = ',', default_value = "l1,l2,linf")]
    norm: Vec<Norm>,
    /// How far CLEVER looks, one for each norm [default: 40 in l1, 2 in l2, 0.1 in linf]
    #[arg(long, value_delimiter = ',', value_name = "R", value_parser = cagfuzz::robustness::parse_fraction)]
    radius: Vec<f32>,
    /// How many maxima each fit gets
    #[arg(long, default_value_t = 30, value_name = "N")]
    batches: usize,
    /// How many points each maximum is taken over
    #[arg(long, default_value_t = 32, value_name = "N")]
    samples: usize,
    /// How many other classes are tried, from the likeliest down
    #[arg(long, default_value = "9", value_name = "N")]
    rivals: NonZeroUsize,
    /// The model before a defence; adds the defence metrics, on all of --data
    #[arg(long, value_name = "M")]
    before: Option<Companion>,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    data: DataArgs,
}

impl Robustness {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let estimators = self.estimators()?;
        let Subject { model, data, preprocessing, .. } =
            self.model.open_with(&self.data, None, self.force.checking(), common.device, ui)?;
        let chosen = self.choose(&model, data.as_ref(), common.seed, ui)?;
        let count = chosen.indices().len();
        let indices = Vec::from_iter(chosen.indices().iter().map(|&index| data.position(index)));
        let (mut lines, mut json) = (Vec::new(), json!({"images": count, "indices": indices}));

        match model.log10_lipschitz_bound() {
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
            let first = (&self.model.spec(), model.classes());
            let before =
                before.open(first, data.as_ref(), self.force.checking(), common.device, ui)?;
            let metrics = defence_metrics([&before, &model], data.as_ref(), ui)?;
            lines.extend(defence_table(&metrics));
            json["defence"] = json!(metrics);
        }

        let mut rows = vec![
            ["CLEVER", "radius", "mean", "least", "at the radius", "good fits"]
                .map(String::from)
                .into(),
        ];
        for (done, (norm, radius, clever)) in estimators.iter().enumerate() {
            let mut scores: Vec<CleverScore> = Vec::new();
            for (row, &index) in indices.iter().enumerate() {
                let key = RngKey::new(common.seed).purpose("clever").index(index);
                scores.extend(clever.scores(&model, &chosen.images().select(&[row]), key)?);
                ui.progress("CLEVER", done * count + row + 1, estimators.len() * count, norm);
            }
            let values = || scores.iter().map(|one| one.score);
            let (mean, least) =
                (values().sum::<f64>() / count as f64, values().fold(f64::MAX, f64::min));
            let capped = values().filter(|&score| score >= f64::from(*radius)).count();
            let good_fits = scores.iter().filter(|one| one.good_fit).count();
            if scores.iter().any(|one| one.slope == 0.0) {
                ui.warn("Around some images the gradient is zero throughout. If the model masks its gradients, CLEVER is too high; `cagfuzz attack` can tell.");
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
        Ok(Report { lines, json, passed: true }.stating(&preprocessing))
    }

    fn estimators(&self) -> Result<Vec<(Norm, f32, Clever)>> {
        if !self.radius.is_empty() && self.radius.len() != self.norm.len() {
            return Err(Error::invalid(
                "give one --radius for each --norm, as in `--norm l2,linf --radius 2,8/255`",
            ));
        }
        let estimator = |(position, &norm): (usize, &Norm)| {
            if self.norm[..position].contains(&norm) {
                return Err(Error::invalid(format!("--norm names {norm} twice")));
            }
            let radius = self.radius.get(position).copied().unwrap_or(Clever::usual_radius(norm));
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
        ui: &mut Ui,
    ) -> Result<Loaded> {
        let mut untried = BTreeMap::<_, Vec<_>>::new();
        (0..data.len())
            .rev()
            .for_each(|index| untried.entry(data.label(index)).or_default().push(index));
        let mut classes = Vec::from_iter(untried.into_values());
        let usual = classes.len().clamp(USUAL_IMAGES.0, USUAL_IMAGES.1);
        let wanted = self.images.map_or(usual, NonZeroUsize::get);
        if wanted < classes.len() {
            ui.warn(format_args!("CLEVER scores {wanted} of the {0} classes, chosen at random; `--images {0}` takes them all.", classes.len()));
        }
        let order = RngKey::new(seed).purpose("classes").rng().permutation(classes.len());
        let mut chosen = BTreeMap::new();
        while chosen.len() < wanted && classes.iter().any(|own| !own.is_empty()) {
            for &class in &order {
                while let Some(index) = classes[class].pop_if(|_| chosen.len() < wanted) {
                    let loaded = data.load(&[index])?;
                    ui.skipped(loaded.skipped());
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
        if chosen.is_empty() { Err(nothing_right(&self.data.data)) } else { Ok(all) }
    }
}

fn defence_metrics(
    models: [&dyn Model; 2],
    data: &dyn Dataset,
    ui: &mut Ui,
) -> Result<DefenceMetrics> {
    let [before, after] = models.map(|model| Matrix::new(model.classes(), Vec::new()));
    let (mut before, mut after, mut labels) = (before?, after?, Vec::new());
    for batch in Vec::from_iter(0..data.len()).chunks(data.shape().batch_len()) {
        let loaded = data.load(batch)?;
        ui.skipped(loaded.skipped());
        for &index in loaded.indices() {
            let missing =
                || Error::invalid(format!("--before needs labels, and image {index} has none"));
            labels.push(data.label(index).ok_or_else(missing)?);
        }
        before.append(&models[0].logits(loaded.images())?)?;
        after.append(&models[1].logits(loaded.images())?)?;
        ui.progress("Comparing", batch[0] + batch.len(), data.len(), "");
    }
    DefenceMetrics::new(&before, &after, &labels)
}
