use std::path::Path;

use cagfuzz_core::{FeatureExtractor, Fingerprint, ImageBatch, ImageShape, Matrix, Model, Result};
use cagfuzz_torch::{Architecture, Device, Loader, Network, Normalization};

use crate::resnet;

/// Features from inside a network. Images are resized to its input, and made grey or RGB to suit it.
#[derive(Debug, Clone)]
pub struct DeepFeatures {
    network: Network,
    layer: Option<String>,
}

impl DeepFeatures {
    /// What the last dense layer of `network` sees.
    pub fn new(network: Network) -> Self {
        Self { network, layer: None }
    }

    /// The 512 pooled features of ImageNet ResNet-18 (`timm/resnet18.a1_in1k`), for `input`-sized images.
    ///
    /// The weights are downloaded once. `on_progress` is as for [`cagfuzz_hub::Hub::fetch`].
    pub fn resnet18(
        input: ImageShape,
        device: Device,
        on_progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<Self> {
        Self::resnet18_from(&resnet::weights(on_progress)?, input, device)
    }

    /// As [`resnet18`](Self::resnet18), from a copy of its safetensors file.
    pub fn resnet18_from(weights: &Path, input: ImageShape, device: Device) -> Result<Self> {
        let loader = Loader::new().architecture(Architecture::ResNet18).input_shape(input);
        Ok(Self::new(loader.normalization(Normalization::imagenet()).device(device).open(weights)?))
    }

    /// Takes the output of the named layer instead, averaged over positions.
    #[must_use]
    pub fn with_layer(self, layer: &str) -> Self {
        Self { layer: Some(layer.to_owned()), ..self }
    }

    /// Identifies its network, input size and layer.
    pub fn fingerprint(&self) -> Fingerprint {
        let network = self.network.fingerprint().and(self.network.input_shape().to_string());
        self.layer.iter().fold(network, Fingerprint::and)
    }

    /// The input that suits ResNet-18 for images of `shape`: RGB at their own size, within 64 to 224 a side.
    pub fn input_for(shape: ImageShape) -> ImageShape {
        resnet::input_for(shape)
    }
}

impl FeatureExtractor for DeepFeatures {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        self.network.features(images, self.layer.as_deref())
    }
}
