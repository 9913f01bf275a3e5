use std::path::{Path, PathBuf};

use cagfuzz::data::Resize;
use cagfuzz::torch::{Architecture, Device, Loader, Network, Normalization};
use cagfuzz::{HubModel, ImageShape, Result};
use clap::Args;

use crate::ui::Ui;

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelArgs {
    /// A .pt2, .onnx, TorchScript or .safetensors file, or hf:OWNER/NAME
    #[arg(long, value_name = "M")]
    pub(super) model: PathBuf,
    /// The architecture of a .safetensors file that another tool wrote
    #[arg(long, value_name = "A")]
    pub(super) arch: Option<Architecture>,
    /// The model's input, where its file does not say
    #[arg(long, value_name = "CxHxW", value_parser = super::image_shape)]
    pub(super) input_shape: Option<ImageShape>,
    #[command(flatten)]
    pub(super) normalization: NormalizationArgs,
}

#[derive(Args)]
pub(crate) struct NormalizationArgs {
    /// Subtracted from pixels in [0, 1]: one value, or one a channel
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "A,B,C",
        allow_hyphen_values = true,
        requires = "std"
    )]
    pub(super) mean: Vec<f32>,
    /// What pixels are then divided by: one value, or one a channel
    #[arg(long, value_delimiter = ',', value_name = "A,B,C", requires = "mean")]
    pub(super) std: Vec<f32>,
    /// The model takes blue, green, red; --mean and --std are then in that order
    #[arg(long)]
    pub(super) bgr: bool,
}

impl NormalizationArgs {
    /// What the flags say, or `None` if none was given.
    pub(crate) fn given(&self) -> Result<Option<Normalization>> {
        let plain = (!self.mean.is_empty())
            .then(|| Normalization::new(&self.mean, &self.std))
            .transpose()?;
        Ok(if self.bgr { Some(plain.unwrap_or_default().bgr()) } else { plain })
    }
}

impl ModelArgs {
    /// The network, and how it wants images resized if it says.
    pub(crate) fn open(&self, device: Device, ui: &mut Ui) -> Result<(Network, Option<Resize>)> {
        let (mut loader, path, resize) = match hub_name(&self.model) {
            Some(repository) => {
                let hub = HubModel::fetch(repository, &mut |received, total| {
                    ui.downloading(received, total)
                })?;
                (hub.loader, hub.weights, Some(hub.resize))
            }
            None => (Loader::new(), self.model.clone(), None),
        };
        if let Some(architecture) = self.arch {
            loader = loader.architecture(architecture);
        }
        if let Some(shape) = self.input_shape {
            loader = loader.input_shape(shape);
        }
        if let Some(normalization) = self.normalization.given()? {
            loader = loader.normalization(normalization);
        }
        Ok((loader.device(device).open(path)?, resize))
    }
}

pub(super) fn hub_name(model: &Path) -> Option<&str> {
    model.to_str()?.strip_prefix("hf:")
}
