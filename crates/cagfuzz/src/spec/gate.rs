use std::fmt;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, write_bytes};
use cagfuzz_features::{Architecture, Gate};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::features::Extractor;
use super::fields::{Parse, settings};
use super::parts::Preset;
use super::values::as_text;
use crate::RunFolder;

const PUBLISHED_SIMILARITY: f32 = 0.9;

settings! {
    /// The gate's threshold, and the network whose features it compares.
    pub struct GateSpec {
        /// By default it is calibrated.
        similarity: Option<Similarity>,
        /// By default it is ResNet-18.
        features: Option<Features>,
        /// The side that images are resized to for it.
        feature_size: Option<NonZeroU16>,
        /// The layer to take features from: by default, the input of the last dense layer.
        feature_layer: Option<String>,
        /// As [`ModelSpec::arch`](super::ModelSpec::arch).
        feature_arch: Option<Architecture>,
        /// As [`ModelSpec::mean`](super::ModelSpec::mean). With an architecture, the default is ImageNet's.
        feature_mean: Vec<f32>,
        /// As [`ModelSpec::std`](super::ModelSpec::std).
        feature_std: Vec<f32>,
    }
}

/// `resnet18`, `vgg19`, a copy of ResNet-18's weights, or any model that shows its layers.
#[derive(Debug, Clone)]
pub struct Features(pub PathBuf);

impl Parse for Features {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        let is_name = matches!(value.as_str(), Some("resnet18" | "vgg19"));
        PathBuf::parse(value, if is_name { Path::new("") } else { folder }).map(Self)
    }

    fn value(&self) -> Value {
        self.0.value()
    }
}

as_text!(false, Similarity, similarity, Similarity::to_string);

/// The least similarity to its seed that a mutant needs.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Similarity {
    /// Calibrated on the training data.
    Auto,
    /// A cosine.
    Fixed(f32),
}

impl fmt::Display for Similarity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Fixed(threshold) => threshold.fmt(f),
        }
    }
}

/// A calibrated gate, as a run keeps it.
#[derive(Serialize, Deserialize)]
struct Calibration {
    threshold: f32,
    percentiles: Vec<f32>,
}

fn similarity(text: &str) -> Result<Similarity> {
    match text.parse() {
        Ok(threshold) if (-1.0..=1.0).contains(&threshold) => Ok(Similarity::Fixed(threshold)),
        _ if text == "auto" => Ok(Similarity::Auto),
        _ => Err(Error::invalid("give auto, or a cosine from -1 to 1")),
    }
}

impl GateSpec {
    pub(super) fn similarity(&self, preset: Option<Preset>) -> Similarity {
        self.similarity.unwrap_or(
            preset
                .map_or(Similarity::Auto, |Preset::Paper| Similarity::Fixed(PUBLISHED_SIMILARITY)),
        )
    }

    pub(super) fn features(&self) -> Option<&Path> {
        self.features.as_ref().map(|features| features.0.as_path())
    }

    pub(super) fn calibrates(&self, preset: Option<Preset>) -> bool {
        matches!(self.similarity(preset), Similarity::Auto)
    }

    /// The settings that set aside a part of the preset.
    pub(super) fn departures(&self) -> Vec<&'static str> {
        let given =
            [(self.features.is_some(), "features"), (self.similarity.is_some(), "similarity")];
        given.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect()
    }
}

/// The gate at `similarity`. To calibrate it, `calibrate` is called unless `folder` holds the result.
pub(super) fn open_gate(
    similarity: Similarity,
    extractor: Extractor,
    folder: Option<&RunFolder>,
    calibrate: impl FnOnce(Extractor) -> Result<Gate>,
) -> Result<Gate> {
    let folder = match (similarity, folder) {
        (Similarity::Fixed(threshold), _) => return Gate::new(extractor, threshold),
        (Similarity::Auto, None) => return calibrate(extractor),
        (Similarity::Auto, Some(folder)) => folder,
    };
    let path = folder.prepared("gate.json", |path| {
        let gate = calibrate(extractor.clone())?;
        let calibration =
            Calibration { threshold: gate.threshold(), percentiles: gate.calibration().into() };
        let json = serde_json::to_vec(&calibration).map_err(|cause| Error::file(path, cause))?;
        write_bytes(path, json)
    })?;
    let damaged = |cause| {
        Error::file(&path, Error::context("is damaged, so remove it to have it made again", cause))
    };
    let Calibration { threshold, percentiles } =
        serde_json::from_str(&cagfuzz_data::read_text(&path)?).map_err(damaged)?;
    Ok(Gate::new(extractor, threshold)?.with_calibration(percentiles))
}
