//! Any network as the gate's, which takes libtorch.

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, ImageShape, Normalization, Result, Setting, advice};
use cagfuzz_features::DeepFeatures;
use cagfuzz_torch::Device;

use super::gate::GateSpec;
use super::host::Host;
use super::model::ModelSpec;
use crate::Event;

const VGG19: &str = "hf:timm/vgg19.tv_in1k";

impl GateSpec {
    /// For images of `shape`, at any `given` size.
    pub(super) fn network(
        &self,
        features: &Path,
        (shape, given): (ImageShape, Option<ImageShape>),
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<DeepFeatures> {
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
