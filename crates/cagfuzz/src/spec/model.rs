use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::{Dataset, ImageShape, Model, Normalization, Result, Scores, advice};
use cagfuzz_data::Resize;
use cagfuzz_features::Architecture;

use super::fields::{Field, Settings, settings};
use super::host::Host;
use super::values::Rate;
use crate::OnEvent;
use crate::detection::BoxFormat;
use crate::device::Device;

settings! {
    /// Where a model is, and what its file does not say of it.
    pub struct ModelSpec {
        /// Its file, or `hf:OWNER/NAME`.
        file as "model": PathBuf,
        /// The architecture of a safetensors file that another tool wrote.
        arch: Option<Architecture>,
        /// The images that it takes.
        input_shape: Option<ImageShape>,
        /// Which of several outputs holds its scores, counted from 1.
        output: Option<usize>,
        /// What those scores are, where their values are not to decide.
        scores: Option<Scores>,
        /// With `std`, its normalisation. Left empty, it has its file's.
        mean: Vec<f32>,
        /// See `mean`.
        std: Vec<f32>,
        /// Whether it takes blue, green and red, in that order.
        bgr: bool,
        /// What the four numbers of a detector's box are, where they are not its layout's usual ones.
        boxes: Option<BoxFormat>,
        /// The least score with which a detector has found something: by default, 0.5.
        confidence: Option<Rate>,
        /// A model of your own, in place of a file.
        custom: Custom,
    }
}

/// A model that is no file, if there is one. It is not written with its spec.
#[derive(Clone, Default)]
pub struct Custom(pub Option<Arc<dyn Model>>);

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map(|model| model.fingerprint()).fmt(f)
    }
}

impl Field for Custom {
    fn read(&mut self, _: &'static str, _: &mut Settings, _: &Path) -> Result<()> {
        Ok(())
    }

    fn write(&self, _: &'static str, _: &mut Settings) {}
}

impl ModelSpec {
    /// The model in `file`, as that describes it.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    /// A model of your own, on any runtime.
    pub fn custom(model: impl Model + 'static) -> Self {
        Self { custom: Custom(Some(Arc::new(model))), ..Self::default() }
    }

    /// `OWNER/NAME`, if it is on the Hugging Face Hub.
    pub fn hub_name(&self) -> Option<&str> {
        self.file.to_str()?.strip_prefix("hf:")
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
            _ => return Err(advice!("give both {} and {}, or neither", mean, std).error()),
        };
        Ok(if self.bgr { chosen.bgr() } else { chosen })
    }

    /// The model before it has met any data: its custom one, the host's, or that in its file.
    pub(super) fn open(&self, device: Device, host: &mut Host<'_>) -> Result<Opened> {
        if self.boxes.is_some() || self.confidence.is_some() {
            return Err(advice!(
                "{} and {} are for a detector, and the {} has no boxes",
                boxes,
                confidence,
                data
            )
            .error());
        }
        let (model, resize) = match (&self.custom.0, &host.lent.models) {
            (Some(model), _) => (model.clone(), None),
            (None, Some(open)) => open(self)?,
            (None, None) => return self.open_file(device, host.on_event),
        };
        let opened = Opened {
            model,
            resize,
            #[cfg(feature = "torch")]
            network: None,
        };
        if self.normalizes() { opened.normalized_as(self) } else { Ok(opened) }
    }

    #[cfg(feature = "torch")]
    fn open_file(&self, device: Device, on_event: &mut OnEvent<'_>) -> Result<Opened> {
        self.load(device, on_event).map(|(network, resize)| Opened::of(network, resize))
    }

    #[cfg(not(feature = "torch"))]
    fn open_file(&self, _: Device, _: &mut OnEvent<'_>) -> Result<Opened> {
        Err(crate::device::needs_libtorch("reading a model's file"))
    }
}

/// A model, whatever it came from.
#[derive(Clone)]
pub(super) struct Opened {
    pub(super) model: Arc<dyn Model>,
    /// How it wants images resized, if it says.
    pub(super) resize: Option<Resize>,
    /// The same model, if it is from a file.
    #[cfg(feature = "torch")]
    pub(super) network: Option<cagfuzz_torch::Network>,
}

impl Opened {
    #[cfg(feature = "torch")]
    fn of(network: cagfuzz_torch::Network, resize: Option<Resize>) -> Self {
        Self { model: Arc::new(network.clone()), resize, network: Some(network) }
    }

    /// Behind the normalisation that `spec` sets.
    pub(super) fn normalized_as(self, spec: &ModelSpec) -> Result<Self> {
        let normalization = spec.normalization(&self.model.pixels())?;
        normalization.check(self.model.input_shape())?;
        #[cfg(feature = "torch")]
        if let Some(network) = &self.network {
            return Ok(Self::of(network.with_normalization(normalization)?, self.resize));
        }
        let refusal = || {
            advice!(
                "this model does its own normalisation, so it takes no {}, {} or {}",
                mean,
                std,
                bgr
            )
            .error()
        };
        Ok(Self {
            model: self.model.with_pixels(normalization).ok_or_else(refusal)?.into(),
            ..self
        })
    }

    /// With a file's outputs read as their values on `data` show them to be.
    #[cfg_attr(not(feature = "torch"), expect(unused_variables, reason = "there are no files"))]
    pub(super) fn meeting(&self, data: &dyn Dataset, on_event: &mut OnEvent<'_>) -> Result<Self> {
        #[cfg(feature = "torch")]
        if let Some(network) = &self.network {
            return Ok(Self::of(
                super::model_file::with_scores_read(network, data, on_event)?,
                self.resize,
            ));
        }
        Ok(self.clone())
    }
}
