//! The network whose features the gate compares.

use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{FeatureExtractor, Fingerprint, ImageBatch, ImageShape, Matrix, Result, advice};

use super::gate::GateSpec;
use super::host::Host;
use super::parts::Preset;
use crate::device::Device;

const MAX_FEATURE_SIZE: u16 = 1024;

#[derive(Clone)]
pub(super) struct Extractor {
    network: Arc<dyn FeatureExtractor>,
    pub(super) fingerprint: Fingerprint,
}

impl FeatureExtractor for Extractor {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        self.network.extract(images)
    }
}

impl GateSpec {
    /// For images of `shape`.
    pub(super) fn extractor(
        &self,
        preset: Option<Preset>,
        shape: ImageShape,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Extractor> {
        let side = self.feature_size.map(|side| usize::from(side.get()));
        if side > Some(MAX_FEATURE_SIZE.into()) {
            return Err(advice!("give at most {}", feature_size = MAX_FEATURE_SIZE).error());
        }
        let given = side.map(|side| ImageShape::new(3, side, side)).transpose()?;
        let usual = Path::new(preset.map_or("resnet18", |Preset::Paper| "vgg19"));
        let extractor =
            self.open(self.features().unwrap_or(usual), (shape, given), device, host)?;
        // A wrong layer or size should show now, not after the rest has been prepared.
        extractor.extract(&ImageBatch::new(shape, vec![0; shape.values()])?)?;
        Ok(extractor)
    }

    #[cfg(feature = "torch")]
    fn open(
        &self,
        features: &Path,
        shapes: (ImageShape, Option<ImageShape>),
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Extractor> {
        let network = self.network(features, shapes, device, host)?;
        let network = self.feature_layer.iter().fold(network, |own, layer| own.with_layer(layer));
        Ok(Extractor { fingerprint: network.fingerprint(), network: Arc::new(network) })
    }

    #[cfg(not(feature = "torch"))]
    fn open(
        &self,
        features: &Path,
        (shape, given): (ImageShape, Option<ImageShape>),
        _: Device,
        host: &mut Host<'_>,
    ) -> Result<Extractor> {
        use cagfuzz_features::{Architecture, Backbone, resnet18_input, resnet18_weights};

        let is_described = self.feature_layer.is_some()
            || self.feature_arch.is_some()
            || self.feature_mean.len() + self.feature_std.len() > 0;
        let weights = match features.to_str() {
            Some("resnet18") if !is_described => resnet18_weights(&mut |received, total| {
                (host.on_event)(crate::Event::Downloading { received, total })
            })?,
            _ if !is_described && features.is_file() => features.into(),
            _ => return Err(crate::device::needs_libtorch("a gate other than ResNet-18")),
        };
        let input = given.unwrap_or(resnet18_input(shape));
        let network = Backbone::open(
            &weights,
            Architecture::ResNet18,
            input,
            cagfuzz_core::Normalization::imagenet(),
        )?;
        Ok(Extractor {
            network: Arc::new(network),
            fingerprint: Fingerprint::of_file(&weights)?.and(input.to_string()),
        })
    }
}
