use cagfuzz::{ClassCheck, Layout, Model, Result, Subject};
use clap::Args;
use serde_json::json;

use crate::Common;
use crate::args::{DataArgs, ModelArgs};
use crate::ui::{Report, Ui};

/// Longer tables are cut short; `--json` has them whole.
const ROWS_SHOWN: usize = 25;

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    data: DataArgs,
}

impl Check {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let (Subject { model, preprocessing, .. }, check) = Subject::diagnose(
            &self.model.spec(),
            &self.data.spec()?,
            common.device,
            &mut |event| ui.reading("Checking", event),
        )?;
        check.warnings.iter().for_each(|warning| ui.warn(warning));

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
        }
        lines.push(format!("Preprocessing: {preprocessing}."));
        lines.push("It must be as in training. A good accuracy does not show that it is.".into());
        (json["preprocessing"], json["scores"]) = (json!(preprocessing), json!(model.scores()));
        lines.push(match &check.remedy {
            Some(flags) => format!("Not ready: try again with {flags}"),
            None if check.near_chance => "Not ready: the model scores near chance.".into(),
            None => "Ready to fuzz.".into(),
        });
        Ok(Report { lines, json, passed: check.passed() })
    }
}

fn layers(layout: &Layout) -> impl ExactSizeIterator<Item = (&str, usize)> {
    layout.layers().iter().map(|layer| (layer.name(), layer.neurons().len()))
}

fn class_row(ClassCheck { class, name, images, correct, .. }: &ClassCheck) -> String {
    format!("{class:>8} {correct:>8} {images:>8}  {}", name.as_deref().unwrap_or_default())
}

fn table(rows: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = rows.len().saturating_sub(ROWS_SHOWN);
    rows.take(ROWS_SHOWN)
        .chain((more > 0).then(|| format!("  and {more} more, which --json lists")))
}
