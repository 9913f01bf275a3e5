use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cagfuzz::torch::{Architecture, Loader, Normalization, Trainer};
use cagfuzz::{Dataset, Error, Fit, ImageShape, Inputs, ModelSpec, Preprocessing, Result};
use clap::Args;
use serde_json::json;

use super::harden_files::{claim_checkpoint, has_verdict};
use crate::Common;
use crate::args::{self, DataArgs, NormalizationArgs};
use crate::ui::{Report, Ui};

#[derive(Args)]
pub(crate) struct Train {
    /// The architecture, such as lenet5 or resnet18
    #[arg(long, value_name = "A")]
    arch: Architecture,
    /// The .safetensors file to write
    #[arg(long, value_name = "M")]
    out: PathBuf,
    /// Held-out data to measure accuracy on [default: the training data]
    #[arg(long, value_name = "D")]
    test: Option<PathBuf>,
    /// Passes over the data [default: 8]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// Images in a step [default: 128]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// The peak of the learning rate [default: 0.004]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f64>,
    /// The model's input [default: the data's own shape]
    #[arg(long, value_name = "CxHxW", value_parser = args::image_shape)]
    input_shape: Option<ImageShape>,
    #[command(flatten)]
    normalization: NormalizationArgs,
    #[command(flatten)]
    data: DataArgs,
}

impl Train {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let (spec, fit) = (self.data.spec()?, Fit::new(self.input_shape));
        let (data, resize) = (spec.open(&fit)?, spec.resize_for(&fit));
        let fit = fit.like(data.as_ref());
        let test = self.test.as_ref().map(|path| spec.open_other(path, &fit)).transpose()?;
        let sets = || test.iter().chain([&data]);
        sets().flat_map(|set| set.notes()).for_each(|note| ui.warn(note));
        if spec.classes.is_none() && spec.label_offset == 0 {
            check_classes(data.as_ref(), &spec.path)?;
        }
        let mut inputs = Inputs::from_iter(sets().flat_map(|set| set.paths()));
        let mut out = inputs.claim(&self.out, |old| {
            !has_verdict(old)
                && Loader::new().open(old).is_ok_and(|old| old.architecture().is_some())
        })?;
        ui.writing(&out);
        let checkpoint = claim_checkpoint(&mut inputs, &out, "checkpoint")?;
        let trainer = checkpoint
            .iter()
            .map(|own| own.path())
            .fold(self.trainer(common)?, Trainer::checkpoint);

        let network = trainer.train(data.as_ref(), &mut |at| {
            ui.skipped(&at.skipped);
            ui.progress("Training", at.step, at.steps, format_args!("steps, loss {:.3}", at.loss));
        })?;
        out.write(|path| network.save(path))?;

        let (judged, measured_on) = test.map_or((data, "training"), |test| (test, "test"));
        let accuracy = cagfuzz::accuracy(&network, judged.as_ref(), &mut |event| {
            ui.reading("Measuring accuracy", event)
        })?;
        let out = self.out.display().to_string();
        let ratio = accuracy.ratio().ok_or_else(|| {
            Error::invalid(format!(
                "wrote {out}, but the {measured_on} data has no labelled images to measure it on"
            ))
        })?;
        Ok(Report {
            lines: vec![format!(
                "Wrote {out}. It gets {:.2}% of {} {measured_on} images right.",
                100.0 * ratio,
                accuracy.labelled
            )],
            json: json!({"accuracy": ratio, "measured_on": measured_on, "images": accuracy.labelled, "correct": accuracy.correct, "out": out}),
            passed: true,
        }
        .stating(&Preprocessing::of(&network, Some(resize))))
    }

    fn trainer(&self, common: &Common) -> Result<Trainer> {
        let normalization = self
            .normalization
            .over(ModelSpec::default())
            .normalization(&Normalization::default())?;
        let mut trainer = Trainer::new(self.arch)
            .random_seed(common.seed)
            .device(common.device)
            .normalization(normalization);
        if let Some(epochs) = self.epochs {
            trainer = trainer.epochs(epochs);
        }
        if let Some(batch) = self.batch {
            trainer = trainer.batch(batch);
        }
        if let Some(rate) = self.learning_rate {
            trainer = trainer.learning_rate(rate);
        }
        Ok(trainer)
    }
}

/// Numbers such as angles or years name classes, and would give a model an output for every number below them.
fn check_classes(data: &dyn Dataset, path: &Path) -> Result<()> {
    let classes = BTreeSet::from_iter((0..data.len()).filter_map(|index| data.label(index)));
    match classes.last() {
        Some(&last)
            if last >= 2 * classes.len()
                && data.class_name(last).is_none_or(|name| name.parse() == Ok(last)) =>
        {
            Err(Error::file(
                path,
                format!(
                    "has {} classes, with numbers up to {last}, so most of the model's outputs would have no images; \
                 `--class-order numeric` numbers them from 0, and `--classes` lists all that are wanted",
                    classes.len()
                ),
            ))
        }
        _ => Ok(()),
    }
}
