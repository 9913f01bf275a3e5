use cagfuzz_core::ImageShape;

use crate::{Architecture, Device, Normalization, Scores};

/// Reads a model's file, whose format it tells from the content.
#[derive(Debug, Clone)]
#[must_use]
pub struct Loader {
    pub(crate) architecture: Option<Architecture>,
    pub(crate) input_shape: Option<ImageShape>,
    pub(crate) normalization: Option<Normalization>,
    pub(crate) output: Option<usize>,
    pub(crate) scores: Option<Scores>,
    pub(crate) device: Device,
    pub(crate) for_features: bool,
}

impl Loader {
    /// A loader for the processor that takes all else from the file.
    pub fn new() -> Self {
        Self {
            architecture: None,
            input_shape: None,
            normalization: None,
            output: None,
            scores: None,
            device: Device::CPU,
            for_features: false,
        }
    }

    /// Says which network a safetensors file from another tool holds the weights of.
    pub fn architecture(self, architecture: Architecture) -> Self {
        Self { architecture: Some(architecture), ..self }
    }

    /// Sets the input where the file leaves it open. An architecture has its usual one by default.
    pub fn input_shape(self, shape: ImageShape) -> Self {
        Self { input_shape: Some(shape), ..self }
    }

    /// Sets the normalisation. The default is the one that [`Network::save`](crate::Network::save) stored, or else none.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization: Some(normalization), ..self }
    }

    /// Says which of the model's outputs holds the logits, counting its tensors from 1.
    ///
    /// By default it is the one that the model's names, layers or shapes point to. Where they leave
    /// a doubt, loading fails and lists the outputs.
    pub fn output(self, number: usize) -> Self {
        Self { output: Some(number), ..self }
    }

    /// Says what the model's outputs are. By default that is told from their values.
    pub fn scores(self, scores: Scores) -> Self {
        Self { scores: Some(scores), ..self }
    }

    /// Accepts weights that have no head, such as DINOv2's. Such a network gives features, and logits of 0.
    pub fn for_features(self) -> Self {
        Self { for_features: true, ..self }
    }

    /// Sets where the network runs.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}
