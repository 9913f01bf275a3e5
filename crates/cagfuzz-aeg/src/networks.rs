//! The CycleGAN's two kinds of network, as functions of their weights.
//!
//! Both are fully convolutional and use no statistics of a whole image or batch, so what they
//! learn on crops holds at any size.

use cagfuzz_core::Rng;
use cagfuzz_torch::backend::uniform;
use tch::{Kind, TchError, Tensor};

/// Channels at the bottleneck.
pub(crate) const LATENT_CHANNELS: i64 = 32;
/// Pixels along each side of one bottleneck position.
pub(crate) const LATENT_STRIDE: usize = 4;
const ENCODER_LAYERS: usize = 4;

#[derive(Clone, Copy)]
enum Scale {
    Same,
    Half,
    Double,
}

/// One convolution: its name, what it does to the size, and its input and output channels.
#[derive(Clone, Copy)]
pub(crate) struct Convolution(&'static str, Scale, i64, i64);

pub(crate) fn generator_layers(channels: i64) -> [Convolution; 7] {
    [
        Convolution("stem", Scale::Same, channels, 16),
        Convolution("down1", Scale::Half, 16, 32),
        Convolution("down2", Scale::Half, 32, 32),
        Convolution("bottleneck", Scale::Same, 32, LATENT_CHANNELS),
        Convolution("up1", Scale::Double, LATENT_CHANNELS, 32),
        Convolution("up2", Scale::Double, 32, 16),
        Convolution("head", Scale::Same, 16, channels),
    ]
}

pub(crate) fn discriminator_layers(channels: i64) -> [Convolution; 3] {
    [
        Convolution("down1", Scale::Half, channels, 16),
        Convolution("down2", Scale::Half, 16, 32),
        Convolution("head", Scale::Same, 32, 1),
    ]
}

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

    /// A weight that keeps the variance of its input, and a zero bias.
    pub(crate) fn initial(self, rng: &mut Rng) -> Result<[Tensor; 2], TchError> {
        let taps = match self.1 {
            Scale::Same => 9,
            Scale::Half => 16,
            Scale::Double => 4,
        };
        let bound = (3.0 / (taps * self.2) as f32).sqrt();
        let [(_, weight), (_, bias)] = self.parameters();
        Ok([uniform(&weight, bound, rng)?, uniform(&bias, 0.0, rng)?])
    }
}

/// Runs `layers`, two of `weights` each, with a leaky ReLU between them.
fn run(layers: &[Convolution], weights: &[Tensor], input: &Tensor) -> Result<Tensor, TchError> {
    let mut x = input.shallow_clone();
    for (depth, (layer, [weight, bias])) in layers.iter().zip(weights.as_chunks().0).enumerate() {
        if depth > 0 {
            x = x.f_leaky_relu()?;
        }
        x = match layer.1 {
            Scale::Same => x.f_conv2d(weight, Some(bias), 1, 1, 1, 1)?,
            Scale::Half => x.f_conv2d(weight, Some(bias), 2, 1, 1, 1)?,
            Scale::Double => x.f_conv_transpose2d(weight, Some(bias), 2, 1, 0, 1, 1)?,
        };
    }
    Ok(x)
}

/// Centres `[0, 1]` pixels on 0, and repeats the last row and column up to whole latent positions.
fn prepare(images: &Tensor) -> Result<Tensor, TchError> {
    let (_, _, height, width) = images.size4()?;
    let missing = |side: i64| (-side).rem_euclid(LATENT_STRIDE as i64);
    let centred = images.f_mul_scalar(2.0)?.f_sub_scalar(1.0)?;
    if missing(height) + missing(width) == 0 {
        return Ok(centred);
    }
    centred.f_replication_pad2d([0, missing(width), 0, missing(height)])
}

/// One of the two generators. Images are `[0, 1]` pixels, indexed NCHW.
#[derive(Clone, Copy)]
pub(crate) struct Translator<'a>(pub(crate) &'a [Tensor]);

impl Translator<'_> {
    /// The bottleneck, scaled to an RMS of 1 at each position so that a bound on offsets has a meaning.
    pub(crate) fn encode(self, images: &Tensor) -> Result<Tensor, TchError> {
        let layers = generator_layers(images.size4()?.1);
        let latent = run(&layers[..ENCODER_LAYERS], self.0, &prepare(images)?)?;
        let power = latent.f_square()?.f_mean_dim(1, true, Kind::Float)?;
        latent.f_mul(&power.f_add_scalar(1e-6)?.f_rsqrt()?)
    }

    /// Images of the same size as `like`.
    pub(crate) fn decode(self, latent: &Tensor, like: &Tensor) -> Result<Tensor, TchError> {
        let (_, channels, height, width) = like.size4()?;
        let layers = generator_layers(channels);
        let padded = run(&layers[ENCODER_LAYERS..], &self.0[2 * ENCODER_LAYERS..], latent)?;
        padded.f_narrow(2, 0, height)?.f_narrow(3, 0, width)?.f_sigmoid()
    }

    pub(crate) fn translate(self, images: &Tensor) -> Result<Tensor, TchError> {
        self.decode(&self.encode(images)?, images)
    }
}

/// One of the two discriminators.
#[derive(Clone, Copy)]
pub(crate) struct Discriminator<'a>(pub(crate) &'a [Tensor]);

impl Discriminator<'_> {
    /// A score for each patch: near 1 for a real one, near 0 for a generated one.
    pub(crate) fn score(self, images: &Tensor) -> Result<Tensor, TchError> {
        run(&discriminator_layers(images.size4()?.1), self.0, &prepare(images)?)
    }
}

/// The weights for direction 0 (A to B) or 1 (B to A), out of those for both.
pub(crate) fn half(weights: &[Tensor], direction: usize) -> &[Tensor] {
    &weights[direction * weights.len() / 2..][..weights.len() / 2]
}
