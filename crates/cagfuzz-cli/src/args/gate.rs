use std::fmt;
use std::path::{Path, PathBuf};

use cagfuzz::torch::{Architecture, Device};
use cagfuzz::{
    DeepFeatures, Error, FeatureExtractor, Gate, ImageBatch, ImageShape, ModelSpec, Result,
    RunFolder, write_bytes,
};
use clap::Args;
use serde::{Deserialize, Serialize};

use super::Preset;
use crate::ui::Ui;

const VGG19: &str = "hf:timm/vgg19.tv_in1k";
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];
const PUBLISHED_SIMILARITY: f32 = 0.9;
const MAX_FEATURE_SIZE: i64 = 1024;

#[derive(Args)]
#[command(next_help_heading = "Gate")]
pub(crate) struct GateArgs {
    /// The least similarity to its seed that a mutant needs: a cosine, or auto to calibrate it [default: auto]
    #[arg(long, value_name = "auto|NUMBER", value_parser = similarity, allow_negative_numbers = true)]
    similarity: Option<Similarity>,
    /// The network whose features are compared: resnet18, vgg19, a copy of ResNet-18's
    /// weights, or anything that --model takes [default: resnet18]
    #[arg(long, value_name = "NAME|MODEL")]
    features: Option<PathBuf>,
    /// The side that images are resized to for it [default for ResNet-18: their own, from 64 to 224]
    #[arg(long, value_name = "PX", value_parser = clap::value_parser!(u16).range(1..=MAX_FEATURE_SIZE))]
    feature_size: Option<u16>,
    /// The layer to take features from [default: the input of the last dense layer]
    #[arg(long, value_name = "NAME")]
    feature_layer: Option<String>,
    /// As --arch, for --features
    #[arg(long, value_name = "A")]
    feature_arch: Option<Architecture>,
    /// As --mean, for --features [default with --feature-arch: ImageNet's]
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "A,B,C",
        allow_hyphen_values = true,
        requires = "feature_std"
    )]
    feature_mean: Vec<f32>,
    /// As --std, for --features
    #[arg(long, value_delimiter = ',', value_name = "A,B,C", requires = "feature_mean")]
    feature_std: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(crate) enum Similarity {
    Auto,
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

impl GateArgs {
    pub(crate) fn similarity(&self, preset: Option<Preset>) -> Similarity {
        self.similarity.unwrap_or(
            preset
                .map_or(Similarity::Auto, |Preset::Paper| Similarity::Fixed(PUBLISHED_SIMILARITY)),
        )
    }

    pub(crate) fn features(&self) -> Option<&Path> {
        self.features.as_deref()
    }

    pub(crate) fn calibrates(&self, preset: Option<Preset>) -> bool {
        matches!(self.similarity(preset), Similarity::Auto)
    }

    /// The flags that set aside a part of the preset.
    pub(crate) fn departures(&self) -> Vec<&'static str> {
        let given =
            [(self.features.is_some(), "--features"), (self.similarity.is_some(), "--similarity")];
        given.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect()
    }

    /// The network whose features are compared, for images of `shape`.
    pub(crate) fn extractor(
        &self,
        preset: Option<Preset>,
        shape: ImageShape,
        device: Device,
        ui: &mut Ui,
    ) -> Result<DeepFeatures> {
        let usual = Path::new(preset.map_or("resnet18", |Preset::Paper| "vgg19"));
        let mut extractor =
            self.network(self.features.as_deref().unwrap_or(usual), shape, device, ui)?;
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
        ui: &mut Ui,
    ) -> Result<DeepFeatures> {
        let given = self
            .feature_size
            .map(|side| ImageShape::new(3, side.into(), side.into()))
            .transpose()?;
        let resnet_input = given.unwrap_or(DeepFeatures::input_for(shape));
        let described = self.feature_arch.is_some() || !self.feature_mean.is_empty();
        let model: PathBuf = match features.to_str() {
            Some("resnet18") if described => {
                return Err(Error::invalid(
                    "--feature-arch, --feature-mean and --feature-std describe a `--features FILE`",
                ));
            }
            Some("resnet18") => {
                return DeepFeatures::resnet18(resnet_input, device, &mut |done, total| {
                    ui.downloading(done, total)
                });
            }
            Some("vgg19") => VGG19.into(),
            _ => features.into(),
        };
        // Weights that name no normalisation of their own are nearly always ImageNet's.
        let (mean, std) = match self.feature_arch {
            Some(_) if self.feature_mean.is_empty() => {
                (IMAGENET_MEAN.to_vec(), IMAGENET_STD.to_vec())
            }
            _ => (self.feature_mean.clone(), self.feature_std.clone()),
        };
        let mut spec = ModelSpec::new(model);
        (spec.arch, spec.mean, spec.std) = (self.feature_arch, mean, std);
        let mut open = |shape| {
            let mut spec = spec.clone();
            spec.input_shape = shape;
            spec.load(device, &mut |event| ui.reading("Opening the gate", event))
        };
        let grey = given.map(|rgb| ImageShape::new(1, rgb.height(), rgb.width())).transpose()?;
        let opened = open(given).or_else(|error| match (&error, grey) {
            (Error::UnknownInputShape(_), _) => open(Some(shape)),
            (Error::File { .. }, Some(grey)) => open(Some(grey)).map_err(|_| error),
            _ => Err(error),
        });
        match opened {
            Ok((network, _)) => Ok(DeepFeatures::new(network)),
            Err(Error::Download(cause)) => Err(Error::Download(format!(
                "{cause}. Fetch the weights elsewhere and pass them with `--features FILE` and --feature-arch, or use `--features resnet18`"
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
pub(crate) fn open_gate(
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
        Error::file(&path, format!("is damaged ({cause}); remove it, and it is made again"))
    };
    let Calibration { threshold, percentiles } =
        serde_json::from_str(&cagfuzz::data::read_text(&path)?).map_err(damaged)?;
    Ok(Gate::new(extractor, threshold)?.with_calibration(percentiles))
}

/// The loader's advice names the flags for `--model`, which here have twins.
fn for_features(error: Error) -> Error {
    let advice = error
        .to_string()
        .replace("--arch", "--feature-arch")
        .replace("--input-shape CxHxW", "--feature-size PX")
        .replace("--input-shape", "--feature-size");
    Error::invalid(format!("--features: {advice}"))
}
