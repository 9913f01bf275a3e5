//! The convolutions that every network here is made of.

use cagfuzz_core::Rng;
use cagfuzz_torch::backend::{Placing, convolve, uniform};
use tch::{TchError, Tensor};

const LEAK: f32 = 0.2;

#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Same,
    Half,
    Double,
}

/// One convolution: its name, what it does to the size, and its input and output channels.
#[derive(Clone, Copy)]
pub(crate) struct Convolution(
    pub(crate) &'static str,
    pub(crate) Scale,
    pub(crate) i64,
    pub(crate) i64,
);

impl Convolution {
    /// The names and shapes of its weight and its bias.
    pub(crate) fn parameters(self) -> [(String, Vec<i64>); 2] {
        let Self(name, scale, inputs, outputs) = self;
        let weight = match scale {
            Scale::Same => vec![outputs, inputs, 3, 3],
            Scale::Half => vec![outputs, inputs, 4, 4],
            Scale::Double => vec![inputs, outputs, 4, 4],
        };
        [(format!("{name}.weight"), weight), (format!("{name}.bias"), vec![outputs])]
    }

    /// A weight that keeps the variance of its input, times `gain`, and a zero bias.
    pub(crate) fn initial(self, gain: f32, rng: &mut Rng) -> Result<[Tensor; 2], TchError> {
        let taps = match self.1 {
            Scale::Same => 9,
            Scale::Half => 16,
            Scale::Double => 4,
        };
        let bound = gain * (3.0 / (taps * self.2) as f32).sqrt();
        let [(_, weight), (_, bias)] = self.parameters();
        Ok([uniform(&weight, bound, rng)?, uniform(&bias, 0.0, rng)?])
    }

    pub(crate) fn apply(
        self,
        [weight, bias]: &[Tensor; 2],
        x: &Tensor,
    ) -> Result<Tensor, TchError> {
        let stride = [if matches!(self.1, Scale::Same) { 1 } else { 2 }; 2];
        let transposed = matches!(self.1, Scale::Double);
        let placing = Placing { stride, padding: [1, 1], dilation: [1, 1], groups: 1, transposed };
        convolve(x, weight, Some(bias), placing)
    }
}

/// tch's own leaky ReLU has a fixed slope of 0.01.
pub(crate) fn leaky_relu(x: &Tensor) -> Result<Tensor, TchError> {
    x.f_prelu(&Tensor::f_from_slice(&[LEAK])?.f_to_device(x.device())?.f_to_kind(x.f_kind()?)?)
}

/// Centres `[0, 1]` pixels on 0, and repeats the last row and column until each side is a
/// multiple of `stride` and no less than `least`.
pub(crate) fn prepare(images: &Tensor, stride: i64, least: i64) -> Result<Tensor, TchError> {
    let (_, _, height, width) = images.size4()?;
    let missing = |side: i64| (-side).rem_euclid(stride).max(least - side);
    let centred = images.f_mul_scalar(2.0)?.f_sub_scalar(1.0)?;
    if missing(height) + missing(width) == 0 {
        return Ok(centred);
    }
    centred.f_replication_pad2d([0, missing(width), 0, missing(height)])
}

/// Cuts off what [`prepare`] added to `like`.
pub(crate) fn trim(padded: &Tensor, like: &Tensor) -> Result<Tensor, TchError> {
    let (_, _, height, width) = like.size4()?;
    padded.f_narrow(2, 0, height)?.f_narrow(3, 0, width)
}

/// The weights for direction 0 (A to B) or 1 (B to A), out of those for both.
pub(crate) fn half(weights: &[Tensor], direction: usize) -> &[Tensor] {
    &weights[direction * weights.len() / 2..][..weights.len() / 2]
}

/// The names and shapes of both generators' weights, in the order that they are held.
pub(crate) fn generator_parameters(layers: &[Convolution]) -> Vec<(String, Vec<i64>)> {
    let named = |direction| {
        layers
            .iter()
            .flat_map(|layer| layer.parameters())
            .map(move |(name, size)| (format!("{direction}.{name}"), size))
    };
    ["a_to_b", "b_to_a"].into_iter().flat_map(named).collect()
}
