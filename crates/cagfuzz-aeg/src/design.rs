use tch::{TchError, Tensor};

use crate::layers::Convolution;

/// A network as a function of its weights and of `[0, 1]` images, indexed NCHW.
type Network = fn(&[Tensor], &Tensor) -> Result<Tensor, TchError>;

/// The shape of a CycleGAN's networks, for images of some number of channels.
#[derive(Clone, Copy)]
pub(crate) struct Design {
    pub(crate) generator_layers: fn(i64) -> Vec<Convolution>,
    pub(crate) discriminator_layers: fn(i64) -> Vec<Convolution>,
    /// The size of a layer's first weights, by its name, where 1 keeps the variance of its input.
    pub(crate) gain: fn(&str) -> f32,
    pub(crate) translate: Network,
    /// A score for each patch: near 1 for a real one, near 0 for a generated one.
    pub(crate) score: Network,
}
