use std::path::{Path, PathBuf};

use cagfuzz::torch::{Architecture, Device, Scores};
use cagfuzz::{Checking, ImageShape, ModelSpec, Result, Subject};
use clap::{ArgAction, Args};

use super::DataArgs;
use crate::ui::Ui;

#[derive(Args, Clone)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelArgs {
    /// A .pt2, .onnx, TorchScript or .safetensors file, or hf:OWNER/NAME
    #[arg(long, value_name = "M")]
    model: PathBuf,
    /// The architecture of a .safetensors file that another tool wrote
    #[arg(long, value_name = "A")]
    arch: Option<Architecture>,
    /// The model's input, where its file does not say [default: the data's own shape]
    #[arg(long, value_name = "CxHxW", value_parser = super::image_shape)]
    input_shape: Option<ImageShape>,
    /// Which of several outputs holds the logits, counted from 1
    #[arg(long, value_name = "N")]
    output: Option<usize>,
    /// What the model's outputs are: logits, probabilities, log-probabilities or sigmoids [default: as their values show]
    #[arg(long, value_name = "KIND")]
    scores: Option<Scores>,
    #[command(flatten)]
    normalization: NormalizationArgs,
}

#[derive(Args, Clone, Default)]
pub(crate) struct NormalizationArgs {
    /// Subtracted from pixels in [0, 1]: one value, or one a channel
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "A,B,C",
        allow_hyphen_values = true,
        action = ArgAction::Set,
        requires = "std"
    )]
    mean: Vec<f32>,
    /// What pixels are then divided by: one value, or one a channel
    #[arg(long, value_delimiter = ',', value_name = "A,B,C", action = ArgAction::Set, requires = "mean")]
    std: Vec<f32>,
    /// The model takes blue, green, red; --mean and --std are then in that order
    #[arg(long)]
    bgr: bool,
    /// The model takes red, green, blue, whatever an earlier --bgr says
    #[arg(long, overrides_with = "bgr", requires = "mean")]
    rgb: bool,
}

#[derive(Args)]
pub(crate) struct ForceArg {
    /// Go on even if the set-up fails `cagfuzz check`
    #[arg(long)]
    pub(crate) force: bool,
}

impl ForceArg {
    pub(crate) fn checking(&self) -> Checking {
        Checking::unless(self.force)
    }
}

impl NormalizationArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.bgr || !self.mean.is_empty()
    }

    /// `model`, with these flags if any is given.
    pub(crate) fn over(&self, mut model: ModelSpec) -> ModelSpec {
        if !self.mean.is_empty() {
            (model.mean, model.std, model.bgr) = (self.mean.clone(), self.std.clone(), false);
        }
        model.bgr |= self.bgr;
        model
    }
}

impl ModelArgs {
    pub(crate) fn spec(&self) -> ModelSpec {
        let mut spec = self.normalization.over(ModelSpec::new(&self.model));
        (spec.arch, spec.input_shape) = (self.arch, self.input_shape);
        (spec.output, spec.scores) = (self.output, self.scores);
        spec
    }

    pub(crate) fn open_with(
        &self,
        data: &DataArgs,
        train: Option<&Path>,
        checking: Checking,
        device: Device,
        ui: &mut Ui,
    ) -> Result<Subject> {
        Subject::open(&self.spec(), &data.spec()?, train, checking, device, &mut |event| {
            ui.reading("Checking the set-up", event)
        })
    }
}
