//! The networks of the published CycleGAN: U-Net generators and patch discriminators, with instance norm.

use tch::{Device, Kind, TchError, Tensor};

use crate::design::{Design, Objective};
use crate::layers::{Convolution, Scale, leaky_relu, prepare, trim};
use crate::products::{by_pixel, convolve, convolve_doubled};

const DEPTH: usize = 4;
const STRIDE: i64 = 1 << DEPTH;
/// Instance norm needs more than one position at the bottom.
const LEAST_SIDE: i64 = 2 * STRIDE;

pub(crate) const DESIGN: Design = Design {
    generator_layers,
    discriminator_layers,
    gain,
    lay_out: by_pixel,
    precision,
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

/// A processor that multiplies 16-bit floats takes half the time with them.
fn precision(device: Device) -> Kind {
    #[cfg(target_arch = "x86_64")]
    if device == Device::Cpu && is_x86_feature_detected!("avx512bf16") {
        return Kind::BFloat16;
    }
    Kind::Float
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
    // libtorch's group norm is slow on pixels that are laid out channel last.
    let mean = |x: &Tensor| x.f_mean_dim([2, 3].as_slice(), true, None);
    let centred = x.f_sub(&mean(x)?)?;
    centred.f_mul(&mean(&centred.f_mul(&centred)?)?.f_add_scalar(1e-3)?.f_rsqrt()?)
}

fn input(weights: &[Tensor], images: &Tensor) -> Result<Tensor, TchError> {
    prepare(images, STRIDE, LEAST_SIDE)?.f_to_kind(weights[0].f_kind()?)
}

pub(crate) fn translate(weights: &[Tensor], images: &Tensor) -> Result<Tensor, TchError> {
    let layers = generator_layers(images.size4()?.1);
    let (mut x, mut skips) = (input(weights, images)?, Vec::new());
    for (depth, (layer, weights)) in layers.iter().zip(weights.as_chunks().0).enumerate() {
        x = if depth == 0 {
            // Normalised here too, the image's brightness would be lost to every later layer.
            leaky_relu(&convolve(*layer, weights, &x)?)?
        } else if depth < DEPTH {
            let output = instance_norm(&leaky_relu(&convolve(*layer, weights, &x)?)?)?;
            skips.push(x);
            output
        } else if let Some(skip) = skips.pop() {
            Tensor::f_cat(&[instance_norm(&convolve(*layer, weights, &x)?.f_relu()?)?, skip], 1)?
        } else {
            // A free transposed convolution would leave a chequered pattern.
            convolve_doubled(*layer, weights, &x)?.f_to_kind(Kind::Float)?.f_tanh()?
        };
    }
    trim(&x, images)?.f_add_scalar(1.0)?.f_mul_scalar(0.5)
}

fn score(weights: &[Tensor], images: &Tensor) -> Result<Tensor, TchError> {
    let layers = discriminator_layers(images.size4()?.1);
    let mut x = input(weights, images)?;
    for (depth, (layer, weights)) in layers.iter().zip(weights.as_chunks().0).enumerate() {
        x = convolve(*layer, weights, &x)?;
        x = match depth {
            0 => leaky_relu(&x)?,
            DEPTH => x,
            _ => instance_norm(&leaky_relu(&x)?)?,
        };
    }
    x.f_to_kind(Kind::Float)
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::RngKey;
    use cagfuzz_torch::backend::uniform;

    use super::*;
    use crate::losses::Losses;

    #[test]
    fn sixteen_bits_disturb_a_gradient_far_less_than_the_choice_of_a_batch() {
        let rng = &mut RngKey::new(0).rng();
        let [generator, judge] = [generator_layers(1), discriminator_layers(1)].map(|layers| {
            Vec::from_iter(layers.iter().flat_map(|own| own.initial(gain(own.0), rng).unwrap()))
        });
        let [batch, other] = [(); 2].map(|()| uniform(&[2, 1, 28, 28], 0.5, rng).unwrap() + 0.5);
        let cases = [(Kind::Float, &batch), (Kind::BFloat16, &batch), (Kind::Float, &other)];
        let [exact, rounded, of_other] = cases.map(|(kind, images)| {
            let [generator, judge] = [&generator, &judge].map(|all| {
                Vec::from_iter(
                    all.iter().map(|own| own.to_kind(kind).detach().set_requires_grad(true)),
                )
            });
            let losses = Losses::new(
                DESIGN,
                [&generator, &generator, &judge],
                images,
                images,
                RngKey::new(0),
            );
            let gradients =
                Tensor::run_backward(&[losses.unwrap().generators], &generator, false, false);
            Tensor::cat(&Vec::from_iter(gradients.iter().map(|own| own.flatten(0, -1))), 0)
                .to_kind(Kind::Float)
        });
        let [rounding, sampling] =
            [rounded, of_other].map(|own| (own - &exact).norm().double_value(&[]));
        // Variances add, so a third as much noise makes the whole about 5% more.
        assert!(rounding < sampling / 3.0, "{rounding} and {sampling}");
    }
}
