use std::path::{Path, PathBuf};

use cagfuzz_core::{Dataset, Error, ImageShape, Model, Result, RngKey};
use cagfuzz_data::Resize;
use cagfuzz_torch::{Architecture, Device, Loader, Network, Normalization, Scores};
use serde::{Deserialize, Serialize};

use super::as_text;
use crate::{Event, HubModel, OnEvent, sample_images, stored_path};

/// The images from whose outputs a model's kind of scores is told.
const SCORED_IMAGES: usize = 32;

/// Where a model is, and what its file does not say of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelSpec {
    /// Its file, or `hf:OWNER/NAME`.
    #[serde(with = "stored_path")]
    pub file: PathBuf,
    /// The architecture of a safetensors file that another tool wrote.
    #[serde(with = "as_text")]
    pub arch: Option<Architecture>,
    /// The images that it takes.
    pub input_shape: Option<ImageShape>,
    /// Which of several outputs holds its scores, counted from 1.
    pub output: Option<usize>,
    /// What those scores are, where their values are not to decide.
    #[serde(with = "as_text")]
    pub scores: Option<Scores>,
    /// With `std`, its normalisation. Left empty, it has its file's.
    pub mean: Vec<f32>,
    /// See `mean`.
    pub std: Vec<f32>,
    /// Whether it takes blue, green and red, in that order.
    pub bgr: bool,
}

impl ModelSpec {
    /// The model in `file`, as that describes it.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    /// `OWNER/NAME`, if it is on the Hugging Face Hub.
    pub fn hub_name(&self) -> Option<&str> {
        self.file.to_str()?.strip_prefix("hf:")
    }

    /// The same model, as seen from any folder.
    pub fn absolute(&self) -> Result<Self> {
        let file = match self.hub_name() {
            Some(_) => Ok(self.file.clone()),
            None => std::path::absolute(&self.file).map_err(|cause| Error::file(&self.file, cause)),
        };
        Ok(Self { file: file?, ..self.clone() })
    }

    /// Whether it sets any of the normalisation.
    pub fn normalizes(&self) -> bool {
        self.bgr || !self.mean.is_empty() || !self.std.is_empty()
    }

    /// `own`, with whatever this changes.
    pub fn normalization(&self, own: &Normalization) -> Result<Normalization> {
        let chosen = match (self.mean.is_empty(), self.std.is_empty()) {
            (true, true) => own.clone(),
            (false, false) => Normalization::new(&self.mean, &self.std)?,
            _ => return Err(Error::invalid("give both `mean` and `std`, or neither")),
        };
        Ok(if self.bgr { chosen.bgr() } else { chosen })
    }

    /// The network before it has met any data, and how it wants images resized if it says.
    pub fn load(
        &self,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<(Network, Option<Resize>)> {
        let fetch = |repository| {
            HubModel::fetch(repository, &mut |received, total| {
                on_event(Event::Downloading { received, total })
            })
        };
        let hub = self.hub_name().map(fetch).transpose()?;
        let loader = hub.as_ref().map_or_else(Loader::new, |hub| hub.loader.clone()).device(device);
        let loader = self.arch.into_iter().fold(loader, Loader::architecture);
        let loader = self.input_shape.into_iter().fold(loader, Loader::input_shape);
        let loader = self.output.into_iter().fold(loader, Loader::output);
        let loader = self.scores.into_iter().fold(loader, Loader::scores);
        let network = match &hub {
            Some(hub) => loader.open(&hub.weights)?.with_class_names(hub.class_names.clone())?,
            None => loader.open(&self.file)?,
        };
        let normalization = self.normalization(network.normalization())?;
        let resize = network.resize().map(str::parse).transpose();
        let resize =
            resize.map_err(|cause| Error::file(&self.file, format!("its `resize`: {cause}")))?;
        Ok((network.with_normalization(normalization)?, resize.or(hub.map(|hub| hub.resize))))
    }

    /// Opens it as a second model for `data`. With no normalisation here or in its file, it takes that of `first`.
    pub fn open_beside(
        &self,
        first: &Self,
        data: &dyn Dataset,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Network> {
        let (name, shape) = (self.file.display(), data.shape());
        let shaped = Self { input_shape: self.input_shape.or(Some(shape)), ..self.clone() };
        let misfit = |own: &Network| {
            let cause =
                format!("takes {} images, and the model under test {shape}", own.input_shape());
            Error::file(&self.file, cause)
        };
        let (mut network, _) = shaped
            .load(device, on_event)
            .map_err(|cause| self.load(device, on_event).map_or(cause, |(own, _)| misfit(&own)))?;
        if network.input_shape() != shape {
            return Err(misfit(&network));
        }
        if !self.normalizes()
            && first.normalizes()
            && *network.normalization() == Normalization::default()
        {
            on_event(Event::Warning(&format!(
                "{name} is given the same --mean, --std and --bgr as the model under test, having none of its own."
            )));
            network = network.with_normalization(first.normalization(network.normalization())?)?;
        }
        with_scores_read(&network, data, on_event)
    }

    /// Opens `file`, to which a retraining of `original`, this spec's model, was saved.
    pub fn open_retrained(
        &self,
        file: &Path,
        original: &Network,
        device: Device,
    ) -> Result<Network> {
        let retrained = Self {
            // A name that starts with `hf:` is a file here.
            file: Path::new(".").join(file),
            input_shape: Some(original.input_shape()),
            scores: Some(original.scores()),
            ..self.clone()
        };
        retrained.load(device, &mut |_| {})?.0.with_normalization(original.normalization().clone())
    }
}

/// `network`, with its outputs read as their values on `data` show them to be.
pub(super) fn with_scores_read(
    network: &Network,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Network> {
    let sample = sample_images(data, SCORED_IMAGES, RngKey::new(0).purpose("scores"), on_event)?;
    if sample.images().is_empty() {
        return Ok(network.clone());
    }
    network.with_scores_read_from(sample.images())
}
