//! Reading a model's file, which takes libtorch.

use std::path::Path;

use cagfuzz_core::{Dataset, Error, Model, Result, RngKey, advice};
use cagfuzz_data::Resize;
use cagfuzz_torch::{Device, Loader, Network};

use super::model::ModelSpec;
use super::values::required;
use crate::{Event, HubModel, ModelConfig, OnEvent, sample_images};

/// The images from whose outputs a model's kind of scores is told.
const SCORED_IMAGES: usize = 32;

impl ModelSpec {
    /// The network before it has met any data, and how it wants images resized if it says.
    pub fn load(
        &self,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<(Network, Option<Resize>)> {
        self.load_with(&|loader| loader.device(device), on_event)
    }

    /// The same, by a loader that has been through `adjust`.
    pub(super) fn load_with(
        &self,
        adjust: &dyn Fn(Loader) -> Loader,
        on_event: &mut OnEvent<'_>,
    ) -> Result<(Network, Option<Resize>)> {
        let fetch = |name| {
            HubModel::fetch(name, &mut |received, total| {
                on_event(Event::Downloading { received, total })
            })
        };
        let hub = self.hub_name().map(fetch).transpose()?;
        let (file, loader, config) = match hub {
            Some(HubModel { weights, loader, config, .. }) => (weights, loader, Ok(config)),
            None => (
                required("model", &self.file)?.into(),
                Loader::new(),
                ModelConfig::in_folder(self.file.parent().unwrap_or(&self.file)),
            ),
        };
        let loader = self.arch.into_iter().fold(adjust(loader), Loader::architecture);
        let loader = self.input_shape.into_iter().fold(loader, Loader::input_shape);
        let loader = self.output.into_iter().fold(loader, Loader::output);
        let loader = self.scores.into_iter().fold(loader, Loader::scores);
        let network = match (
            loader.open(&file),
            config.as_ref().ok().and_then(|config| config.as_ref()?.input_shape),
        ) {
            (Err(cause), Some(shape)) if matches!(cause.root(), Error::UnknownInputShape(_)) => {
                loader.input_shape(shape).open(&file)
            }
            (network, _) => network,
        }?;
        let own = network.resize().map(str::parse).transpose();
        let own =
            own.map_err(|cause| Error::file(&self.file, Error::context("its `resize`", cause)))?;
        let (network, resize) = self.configured(network, config)?;
        Ok((
            network.with_normalization(self.normalization(network.normalization())?)?,
            own.or(resize),
        ))
    }

    /// `network` with what its `config` files add to its own file.
    fn configured(
        &self,
        network: Network,
        config: Result<Option<ModelConfig>>,
    ) -> Result<(Network, Option<Resize>)> {
        let is_local = self.hub_name().is_none();
        let passed_over = |network: Network, why: &str| {
            Ok((
                network.with_warning(format!("The config beside the model is not used: {why}.")),
                None,
            ))
        };
        let config = match config {
            // Its own header or the settings say what such weights are.
            _ if is_local && network.architecture().is_some() => return Ok((network, None)),
            Ok(None) => return Ok((network, None)),
            Ok(Some(config)) => config,
            Err(cause) if self.normalizes() => return passed_over(network, &cause.to_string()),
            Err(cause) => {
                return Err(cause.advise(advice!("give {} and {} to do without it", mean, std)));
            }
        };
        let other_input = self.input_shape.is_none()
            && config.input_shape.is_some_and(|shape| shape != network.input_shape());
        if is_local && (other_input || ![0, network.classes()].contains(&config.class_names.len()))
        {
            return passed_over(network, "it is for a model with another input or other classes");
        }
        // A head with one logit, or none, has no class for each name.
        let names = Some(config.class_names).filter(|names| names.len() == network.classes());
        let mut network = network.with_class_names(names.unwrap_or_default())?;
        let is_whole = network.resize().is_some() || network.normalizes_itself();
        if let Some(normalization) = config.normalization.filter(|_| !is_whole) {
            network = network.with_normalization(normalization)?;
        }
        Ok((network, config.resize))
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
