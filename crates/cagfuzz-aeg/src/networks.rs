//! The default CycleGAN's two kinds of network, as functions of their weights.
//!
//! Both are fully convolutional and use no statistics of a whole image or batch, so what they
//! learn on crops holds at any size.

use tch::{Kind, TchError, Tensor};

use crate::design::{Design, Objective};
use crate::genome::{LATENT_CHANNELS, LATENT_STRIDE};
use crate::layers::{Convolution, Scale, leaky_relu, prepare, trim};

const ENCODER_LAYERS: usize = 4;

pub(crate) const DESIGN: Design = Design {
    generator_layers,
    discriminator_layers,
    gain: |_| 1.0,
    lay_out: Tensor::f_contiguous,
    precision: |_| tch::Kind::Float,
    translate: |weights, images, _| Translator(weights).translate(images),
    score: |weights, images| {
        run(
            &discriminator_layers(images.size4()?.1),
            weights,
            &prepare(images, LATENT_STRIDE as i64, 0)?,
        )
    },
    objective: Objective::PUBLISHED,
};

pub(crate) fn generator_layers(channels: i64) -> Vec<Convolution> {
    vec![
        Convolution("stem", Scale::Same, channels, 16),
        Convolution("down1", Scale::Half, 16, 32),
        Convolution("down2", Scale::Half, 32, 32),
        Convolution("bottleneck", Scale::Same, 32, LATENT_CHANNELS),
        Convolution("up1", Scale::Double, LATENT_CHANNELS, 32),
        Convolution("up2", Scale::Double, 32, 16),
        Convolution("head", Scale::Same, 16, channels),
    ]
}

fn discriminator_layers(channels: i64) -> Vec<Convolution> {
    vec![
        Convolution("down1", Scale::Half, channels, 16),
        Convolution("down2", Scale::Half, 16, 32),
        Convolution("head", Scale::Same, 32, 1),
    ]
}

/// Runs `layers`, two of `weights` each, with a leaky ReLU between them.
pub(crate) fn run(
    layers: &[Convolution],
    weights: &[Tensor],
    input: &Tensor,
) -> Result<Tensor, TchError> {
    let mut x = input.shallow_clone();
    for (depth, (layer, weights)) in layers.iter().zip(weights.as_chunks().0).enumerate() {
        x = layer.apply(weights, &if depth > 0 { leaky_relu(&x)? } else { x })?;
    }
    Ok(x)
}

/// One of the two generators. Images are `[0, 1]` pixels, indexed NCHW.
#[derive(Clone, Copy)]
pub(crate) struct Translator<'a>(pub(crate) &'a [Tensor]);

impl Translator<'_> {
    /// The bottleneck, scaled to an RMS of 1 at each position so that a bound on offsets has a meaning.
    pub(crate) fn encode(self, images: &Tensor) -> Result<Tensor, TchError> {
        let layers = generator_layers(images.size4()?.1);
        let latent =
            run(&layers[..ENCODER_LAYERS], self.0, &prepare(images, LATENT_STRIDE as i64, 0)?)?;
        let power = latent.f_square()?.f_mean_dim(1, true, Kind::Float)?;
        latent.f_mul(&power.f_add_scalar(1e-6)?.f_rsqrt()?)
    }

    /// Images of the same size as `like`. The output is linear, because a sigmoid is flat at black
    /// and white, and no offset could then change those pixels.
    pub(crate) fn decode(self, latent: &Tensor, like: &Tensor) -> Result<Tensor, TchError> {
        let layers = generator_layers(like.size4()?.1);
        let padded = run(&layers[ENCODER_LAYERS..], &self.0[2 * ENCODER_LAYERS..], latent)?;
        trim(&padded, like)?.f_mul_scalar(0.25)?.f_add_scalar(0.5)
    }

    pub(crate) fn translate(self, images: &Tensor) -> Result<Tensor, TchError> {
        self.decode(&self.encode(images)?, images)
    }
}
