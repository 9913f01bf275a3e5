use cagfuzz_core::{Layout, Result};
use serde_json::json;

use crate::spec::data::DataSpec;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::model::ModelSpec;
use crate::spec::report::Report;
use crate::spec::subject::Subject;
use crate::{ClassCheck, Remedy, Wrong};

/// Longer tables are cut short; the JSON has them whole.
const ROWS_SHOWN: usize = 10;

settings! {
    /// Checks that a model and its data will give true results, and lists the images that it gets wrong.
    pub struct CheckSpec {
        /// The model.
        model: ModelSpec,
        /// The images.
        data: DataSpec,
    }
}

impl CheckSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        if cagfuzz_data::holds_boxes(&self.data.path) {
            return super::check_detector::run(self, common, host);
        }
        let (subject, check) = Subject::diagnose(&self.model, &self.data, common.device, host)?;
        host.warn(&check.warnings);
        let model = subject.model.as_ref();

        let mut json = json!(check);
        json["accuracy"] = json!(check.accuracy.ratio());
        json["input_shape"] = json!(model.input_shape());
        let mut lines = vec![format!(
            "Model: {} images in, {} classes out.",
            model.input_shape(),
            model.classes()
        )];
        match model.layout() {
            Ok(layout) => {
                lines.push(format!(
                    "{} neurons in {} layers:",
                    layout.neurons(),
                    layout.layers().len()
                ));
                lines.extend(table(
                    layers(&layout).map(|(name, neurons)| format!("{neurons:>8}  {name}")),
                ));
                json["neurons"] = json!(layout.neurons());
                json["layers"] = layers(&layout)
                    .map(|(name, neurons)| json!({"name": name, "neurons": neurons}))
                    .collect();
            }
            Err(reason) => lines.push(format!("No layers: {reason}")),
        }
        let accuracy = check.accuracy;
        lines.push(format!("Data: {} images read, {} skipped.", accuracy.images, accuracy.skipped));
        if let Some(ratio) = accuracy.ratio() {
            lines.push("   class    right   images  name".into());
            lines.extend(table(check.classes.iter().map(class_row)));
            lines.push(format!(
                "Accuracy: {} of {} ({:.1}%).",
                accuracy.correct,
                accuracy.labelled,
                100.0 * ratio
            ));
            let name = |class: usize| {
                subject.data.class_name(class).map_or(class.to_string(), str::to_owned)
            };
            lines.extend((!check.wrong.is_empty()).then(|| "Wrong:".into()));
            lines.extend(table(check.wrong.iter().map(
                |Wrong { sample, label, predicted, .. }| {
                    format!(
                        "  {}: {} as {}",
                        sample.source,
                        name(*label),
                        predicted.map_or("NaN".into(), name)
                    )
                },
            )));
        }
        #[cfg(feature = "torch")]
        {
            json["scores"] = json!(subject.network().ok().map(|own| own.scores()));
        }
        let fault = check.near_chance.then_some("the model scores near chance");
        Ok(concluded(Report::new(lines, json), &subject, (check.remedy.as_ref(), fault), host))
    }
}

/// Ends a check's report with the preprocessing and the verdict: any remedy, or else any other fault.
pub(super) fn concluded(
    report: Report,
    subject: &Subject,
    (remedy, fault): (Option<&Remedy>, Option<&str>),
    host: &Host<'_>,
) -> Report {
    let mut report = report.stating(&subject.preprocessing());
    report
        .lines
        .push("It must be as in training. A good accuracy does not show that it is.".into());
    let remedy = remedy.map(|own| (host.word)(&own.settings).trim_matches('`').to_owned());
    (report.json["remedy"], report.passed) = (json!(remedy), remedy.is_none() && fault.is_none());
    report.lines.push(match (remedy, fault) {
        (Some(settings), _) => format!("Not ready: try again with {settings}"),
        (None, Some(fault)) => format!("Not ready: {fault}."),
        (None, None) => "Ready to fuzz.".into(),
    });
    report
}

fn layers(layout: &Layout) -> impl ExactSizeIterator<Item = (&str, usize)> {
    layout.layers().iter().map(|layer| (layer.name(), layer.neurons().len()))
}

fn class_row(ClassCheck { class, name, images, correct, .. }: &ClassCheck) -> String {
    format!("{class:>8} {correct:>8} {images:>8}  {}", name.as_deref().unwrap_or_default())
}

pub(super) fn table(rows: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = rows.len().saturating_sub(ROWS_SHOWN);
    rows.take(ROWS_SHOWN)
        .chain((more > 0).then(|| format!("  and {more} more, which the JSON lists")))
}
