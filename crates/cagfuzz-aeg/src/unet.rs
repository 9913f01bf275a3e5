//! The networks of the published CycleGAN: U-Net generators and patch discriminators, with instance norm.

use tch::{TchError, Tensor};

use crate::design::{Design, Objective};
use crate::layers::{Convolution, Scale, leaky_relu, prepare, trim};

const DEPTH: usize = 4;
const STRIDE: i64 = 1 << DEPTH;
/// Instance norm needs more than one position at the bottom.
const LEAST_SIDE: i64 = 2 * STRIDE;

pub(crate) const DESIGN: Design = Design {
    generator_layers,
    discriminator_layers,
    gain,
    translate: |weights, images, _| translate(weights, images),
    score,
    objective: Objective::PUBLISHED,
};

/// At the published learning rate, a full-sized head takes thousands of steps to unlearn its own noise.
fn gain(layer: &str) -> f32 {
    match layer {
        "down1" => 2.0,
        "head" => 0.05,
        _ => 1.0,
    }
}

fn generator_layers(channels: i64) -> Vec<Convolution> {
    vec![
        Convolution("down1", Scale::Half, channels, 32),
        Convolution("down2", Scale::Half, 32, 64),
        Convolution("down3", Scale::Half, 64, 128),
        Convolution("down4", Scale::Half, 128, 256),
        Convolution("up1", Scale::Double, 256, 128),
        Convolution("up2", Scale::Double, 2 * 128, 64),
        Convolution("up3", Scale::Double, 2 * 64, 32),
        Convolution("head", Scale::Same, 2 * 32, channels),
    ]
}

fn discriminator_layers(channels: i64) -> Vec<Convolution> {
    vec![
        Convolution("down1", Scale::Half, channels, 64),
        Convolution("down2", Scale::Half, 64, 128),
        Convolution("down3", Scale::Half, 128, 256),
        Convolution("down4", Scale::Half, 256, 512),
        Convolution("head", Scale::Same, 512, 1),
    ]
}

fn instance_norm(x: &Tensor) -> Result<Tensor, TchError> {
    x.f_group_norm(x.size4()?.1, None::<Tensor>, None, 1e-3, false)
}

pub(crate) fn translate(weights: &[Tensor], images: &Tensor) -> Result<Tensor, TchError> {
    let layers = generator_layers(images.size4()?.1);
    let (mut x, mut skips) = (prepare(images, STRIDE, LEAST_SIDE)?, Vec::new());
    for (depth, (layer, weights)) in layers.iter().zip(weights.as_chunks().0).enumerate() {
        x = if depth == 0 {
            // Normalised here too, the image's brightness would be lost to every later layer.
            leaky_relu(&layer.apply(weights, &x)?)?
        } else if depth < DEPTH {
            let output = instance_norm(&leaky_relu(&layer.apply(weights, &x)?)?)?;
            skips.push(x);
            output
        } else if let Some(skip) = skips.pop() {
            Tensor::f_cat(&[instance_norm(&layer.apply(weights, &x)?.f_relu()?)?, skip], 1)?
        } else {
            // A transposed convolution would leave a chequered pattern.
            let (_, _, height, width) = x.size4()?;
            layer
                .apply(weights, &x.f_upsample_nearest2d([2 * height, 2 * width], None, None)?)?
                .f_tanh()?
        };
    }
    trim(&x, images)?.f_add_scalar(1.0)?.f_mul_scalar(0.5)
}

fn score(weights: &[Tensor], images: &Tensor) -> Result<Tensor, TchError> {
    let layers = discriminator_layers(images.size4()?.1);
    let mut x = prepare(images, STRIDE, LEAST_SIDE)?;
    for (depth, (layer, weights)) in layers.iter().zip(weights.as_chunks().0).enumerate() {
        x = layer.apply(weights, &x)?;
        x = match depth {
            0 => leaky_relu(&x)?,
            DEPTH => x,
            _ => instance_norm(&leaky_relu(&x)?)?,
        };
    }
    Ok(x)
}
