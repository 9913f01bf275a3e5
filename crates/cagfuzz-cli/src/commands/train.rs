use std::path::PathBuf;

use cagfuzz::torch::{Architecture, Loader, Normalization, Trainer};
use cagfuzz::{Error, ImageShape, Result};
use clap::Args;
use serde_json::json;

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
        let reader = self.data.reader(self.input_shape, None)?;
        let data = self.data.open(&reader)?;
        let reader =
            self.data.numbered_by(reader.shape(data.shape()), args::class_names_of(data.as_ref()));
        let test = self.test.as_ref().map(|path| reader.open(path)).transpose()?;
        args::check_output_file(&self.out, |old| {
            Loader::new().open(old).is_ok_and(|old| old.architecture().is_some())
        })?;

        let network = self.trainer(common)?.train(data.as_ref(), &mut |at| {
            ui.skipped(&at.skipped);
            ui.progress("Training", at.step, at.steps, format_args!("steps, loss {:.3}", at.loss));
        })?;
        network.save(&self.out)?;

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
        })
    }

    fn trainer(&self, common: &Common) -> Result<Trainer> {
        let normalization = self.normalization.over(&Normalization::default())?;
        let mut trainer = Trainer::new(self.arch)
            .random_seed(common.seed)
            .device(common.device)
            .normalization(normalization)
            .checkpoint(args::beside(&self.out, "checkpoint"));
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
