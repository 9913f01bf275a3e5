use std::path::{Path, PathBuf};

use cagfuzz::data::Resize;
use cagfuzz::torch::{Architecture, Device, Loader, Network, Normalization};
use cagfuzz::{Dataset, Error, HubModel, ImageShape, Model, Result};
use clap::Args;

use super::DataArgs;
use crate::ui::Ui;

#[derive(Args, Clone)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelArgs {
    /// A .pt2, .onnx, TorchScript or .safetensors file, or hf:OWNER/NAME
    #[arg(long, value_name = "M")]
    pub(super) model: PathBuf,
    /// The architecture of a .safetensors file that another tool wrote
    #[arg(long, value_name = "A")]
    pub(super) arch: Option<Architecture>,
    /// The model's input, where its file does not say [default: the data's own shape]
    #[arg(long, value_name = "CxHxW", value_parser = super::image_shape)]
    pub(super) input_shape: Option<ImageShape>,
    /// Which of several outputs holds the logits, counted from 1
    #[arg(long, value_name = "N")]
    pub(super) output: Option<usize>,
    #[command(flatten)]
    pub(crate) normalization: NormalizationArgs,
}

#[derive(Args, Clone, Default)]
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
    pub(crate) fn is_given(&self) -> bool {
        self.bgr || !self.mean.is_empty()
    }

    /// `own`, with whatever the flags change.
    pub(crate) fn over(&self, own: &Normalization) -> Result<Normalization> {
        let chosen = if self.mean.is_empty() {
            own.clone()
        } else {
            Normalization::new(&self.mean, &self.std)?
        };
        Ok(if self.bgr { chosen.bgr() } else { chosen })
    }
}

/// A model, and its data read as it wants them.
pub(crate) struct Subject {
    pub(crate) model: Network,
    pub(crate) data: Box<dyn Dataset>,
    pub(crate) train: Option<Box<dyn Dataset>>,
}

impl ModelArgs {
    /// The flags that open this model from any folder, as a shell would take them.
    pub(crate) fn to_line(&self) -> Result<String> {
        let model = match hub_name(&self.model) {
            Some(_) => self.model.clone(),
            None => {
                std::path::absolute(&self.model).map_err(|cause| Error::file(&self.model, cause))?
            }
        };
        let NormalizationArgs { mean, std, bgr } = &self.normalization;
        let mut words = vec![format!("--model={}", model.display())];
        words.extend(self.arch.map(|arch| format!("--arch={arch}")));
        words.extend(self.output.map(|output| format!("--output={output}")));
        words.extend(
            mean.iter()
                .map(|mean| format!("--mean={mean}"))
                .chain(std.iter().map(|std| format!("--std={std}"))),
        );
        words.extend(bgr.then(|| "--bgr".into()));
        Ok(String::from_utf8_lossy(&super::shell_line(words)).into())
    }

    pub(crate) fn file(&self) -> &Path {
        &self.model
    }

    /// The same flags for another file.
    pub(crate) fn with_file(self, model: &Path) -> Self {
        Self { model: Path::new(".").join(model), ..self }
    }

    /// Takes these for whatever it was not given.
    pub(crate) fn fill_in(
        &mut self,
        arch: Option<Architecture>,
        output: Option<usize>,
        normalization: &NormalizationArgs,
    ) {
        (self.arch, self.output) = (self.arch.or(arch), self.output.or(output));
        if !self.normalization.is_given() {
            self.normalization = normalization.clone();
        }
    }

    pub(crate) fn open_with(
        &self,
        data: &DataArgs,
        train: Option<&Path>,
        device: Device,
        ui: &mut Ui,
    ) -> Result<Subject> {
        let (model, resize) = match self.open(self.input_shape, device, ui) {
            Err(Error::UnknownInputShape(_)) => {
                let shape = data.open(&data.reader(None, None)?.unlabelled())?.shape();
                ui.warn(format_args!("The model does not record its input size, so the data's {shape} is used; --input-shape sets another."));
                self.open(Some(shape), device, ui)?
            }
            opened => opened?,
        };
        let reader = data.reader(Some(model.input_shape()), resize)?;
        let reader = data.numbered_by(reader, model.class_names().to_vec());
        let train = train.map(|path| reader.open(path)).transpose()?;
        let reader = data.numbered_by(
            reader,
            train.as_deref().map(super::data::class_names_of).unwrap_or_default(),
        );
        Ok(Subject { data: data.open(&reader)?, model, train })
    }

    /// The network, and how it wants images resized if it says.
    pub(crate) fn open(
        &self,
        input_shape: Option<ImageShape>,
        device: Device,
        ui: &mut Ui,
    ) -> Result<(Network, Option<Resize>)> {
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
        if let Some(shape) = input_shape {
            loader = loader.input_shape(shape);
        }
        if let Some(number) = self.output {
            loader = loader.output(number);
        }
        let network = loader.device(device).open(path)?;
        Ok((network.with_normalization(self.normalization.over(network.normalization())?)?, resize))
    }
}

pub(super) fn hub_name(model: &Path) -> Option<&str> {
    model.to_str()?.strip_prefix("hf:")
}
