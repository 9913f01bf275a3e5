use std::fmt;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Error, FeatureExtractor, ImageBatch, ImageShape, Normalization, Result, Setting, advice,
    write_bytes,
};
use cagfuzz_features::{DeepFeatures, Gate};
use cagfuzz_torch::{Architecture, Device};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::{Parse, settings};
use super::host::Host;
use super::model::ModelSpec;
use super::parts::Preset;
use super::values::as_text;
use crate::{Event, RunFolder};

const VGG19: &str = "hf:timm/vgg19.tv_in1k";
const PUBLISHED_SIMILARITY: f32 = 0.9;
const MAX_FEATURE_SIZE: u16 = 1024;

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
        /// As [`ModelSpec::arch`].
        feature_arch: Option<Architecture>,
        /// As [`ModelSpec::mean`]. With an architecture, the default is ImageNet's.
        feature_mean: Vec<f32>,
        /// As [`ModelSpec::std`].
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

    /// The network whose features are compared, for images of `shape`.
    pub(super) fn extractor(
        &self,
        preset: Option<Preset>,
        shape: ImageShape,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<DeepFeatures> {
        let usual = Path::new(preset.map_or("resnet18", |Preset::Paper| "vgg19"));
        let mut extractor = self.network(self.features().unwrap_or(usual), shape, device, host)?;
        if let Some(layer) = &self.feature_layer {
            extractor = extractor.with_layer(layer);
        }
        // A wrong layer or size should show now, not after the AEG has been trained.
        extractor.extract(&ImageBatch::new(shape, vec![0; shape.values()])?)?;
        Ok(extractor)
    }

    fn network(
        &self,
        features: &Path,
        shape: ImageShape,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<DeepFeatures> {
        let side = self.feature_size.map(|side| usize::from(side.get()));
        if side > Some(MAX_FEATURE_SIZE.into()) {
            return Err(advice!("give at most {}", feature_size = MAX_FEATURE_SIZE).error());
        }
        let given = side.map(|side| ImageShape::new(3, side, side)).transpose()?;
        let resnet_input = given.unwrap_or(DeepFeatures::input_for(shape));
        let described = self.feature_arch.is_some() || !self.feature_mean.is_empty();
        let model: PathBuf = match features.to_str() {
            Some("resnet18") if described => {
                return Err(advice!(
                    "{}, {} and {} describe a {}",
                    feature_arch,
                    feature_mean,
                    feature_std,
                    features = "FILE"
                )
                .error());
            }
            Some("resnet18") => {
                return DeepFeatures::resnet18(resnet_input, device, &mut |received, total| {
                    (host.on_event)(Event::Downloading { received, total })
                });
            }
            Some("vgg19") => VGG19.into(),
            _ => features.into(),
        };
        // Weights that name no normalisation of their own are nearly always ImageNet's.
        let (mean, std) = match self.feature_arch {
            Some(_) if self.feature_mean.is_empty() => {
                let usual = Normalization::imagenet();
                (usual.mean().to_vec(), usual.std().to_vec())
            }
            _ => (self.feature_mean.clone(), self.feature_std.clone()),
        };
        let mut spec = ModelSpec::new(model);
        (spec.arch, spec.mean, spec.std) = (self.feature_arch, mean, std);
        let mut open = |shape| {
            let mut spec = spec.clone();
            spec.input_shape = shape;
            spec.load_with(&|loader| loader.device(device).for_features(), host.on_event)
        };
        let grey = given.map(|rgb| ImageShape::new(1, rgb.height(), rgb.width())).transpose()?;
        let opened = open(given).or_else(|error| match (error.root(), grey) {
            (Error::UnknownInputShape(_), _) => open(Some(shape)),
            (Error::Invalid(_), Some(grey)) => open(Some(grey)).map_err(|_| error),
            _ => Err(error),
        });
        match opened {
            Ok((network, _)) => Ok(DeepFeatures::new(network)),
            Err(error @ Error::Download(_)) => Err(error.advise(advice!(
                "fetch the weights elsewhere and give {} and {}, or use {}",
                features = "FILE",
                feature_arch,
                features = "resnet18"
            ))),
            // A file that does not say what it is may be the copy of ResNet-18 that an offline user was told to bring.
            Err(error) if !described && spec.hub_name().is_none() => {
                DeepFeatures::resnet18_from(&spec.file, resnet_input, device)
                    .map_err(|_| for_features(error))
            }
            Err(error) => Err(for_features(error)),
        }
    }
}

/// The gate at `similarity`. To calibrate it, `calibrate` is called unless `folder` holds the result.
pub(super) fn open_gate(
    similarity: Similarity,
    extractor: DeepFeatures,
    folder: Option<&RunFolder>,
    calibrate: impl FnOnce(DeepFeatures) -> Result<Gate>,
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

/// The loader's advice names a model's settings, which here have twins.
fn for_features(error: Error) -> Error {
    let twin = |setting: &Setting| match setting.name {
        "arch" => Setting::new("feature_arch", setting.value.clone()),
        "mean" => Setting::new("feature_mean", setting.value.clone()),
        "std" => Setting::new("feature_std", setting.value.clone()),
        "input_shape" => Setting::new("feature_size", setting.value.as_ref().map(|_| "PX".into())),
        _ => setting.clone(),
    };
    Error::context("the gate's features", error.renamed(&twin))
}
