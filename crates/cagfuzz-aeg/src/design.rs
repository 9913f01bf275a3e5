use cagfuzz_core::RngKey;
use tch::{TchError, Tensor};

use crate::layers::Convolution;

/// A CycleGAN's networks and objective. A network is a function of its weights and of `[0, 1]` images, indexed NCHW.
#[derive(Clone, Copy)]
pub(crate) struct Design {
    /// For images of some number of channels.
    pub(crate) generator_layers: fn(i64) -> Vec<Convolution>,
    pub(crate) discriminator_layers: fn(i64) -> Vec<Convolution>,
    /// The size of a layer's first weights, by its name, where 1 keeps the variance of its input.
    pub(crate) gain: fn(&str) -> f32,
    /// Puts a kernel in the order in memory that its networks are quickest with.
    pub(crate) lay_out: fn(&Tensor) -> Result<Tensor, TchError>,
    /// What a training's passes are computed in. Weights, losses and the optimiser have 32 bits in any case.
    pub(crate) precision: fn(tch::Device) -> tch::Kind,
    /// The key is for any noise that it draws.
    pub(crate) translate: fn(&[Tensor], &Tensor, RngKey) -> Result<Tensor, TchError>,
    /// A score for each patch: near 1 for a real one, near 0 for a generated one.
    pub(crate) score: fn(&[Tensor], &Tensor) -> Result<Tensor, TchError>,
    pub(crate) objective: Objective,
}

/// The weights of the losses, where the adversarial one has 1.
#[derive(Clone, Copy)]
pub(crate) struct Objective {
    pub(crate) cycle: f64,
    pub(crate) identity: f64,
    /// The side of the blocks whose means a round trip must keep.
    pub(crate) block: i64,
}

impl Objective {
    /// The published weights are 10 and 1 on pixels in `[-1, 1]`; ours span half of that.
    pub(crate) const PUBLISHED: Self = Self { cycle: 20.0, identity: 2.0, block: 1 };
}
