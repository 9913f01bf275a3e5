//! Coordinates for latent offsets in which every direction moves the pixels about as far.
//!
//! A decoder is some sixty times as sensitive to brightness as to fine colour. A gradient pulled back through it
//! would spend nearly all of its change on brightness, which fools few models.

use cagfuzz_core::RngKey;
use cagfuzz_torch::backend::uniform;
use tch::{Device, Kind, TchError, Tensor};

use crate::genome::LATENT_CHANNELS;
use crate::layers::half;
use crate::networks::Translator;

/// The size of the offsets that probe the decoder.
const PROBE: f64 = 0.1;
/// Directions that are fainter than this share of the mean are not made up for in full.
const FLOOR: f64 = 0.03;

/// The matrix that mixes a genome's channels, such that a random one of RMS 1 would move the pixels of `crops` by an RMS of 1.
pub(crate) fn whitening(generators: &[Tensor], crops: &Tensor) -> Result<Tensor, TchError> {
    let [there, back] = [0, 1].map(|direction| Translator(half(generators, direction)));
    let latent = back.encode(&there.translate(crops)?)?;
    let (count, _, height, width) = latent.size4()?;
    // With random signs, what neighbouring positions do to each other cancels out.
    let signs = uniform(&[count, 1, height, width], 1.0, &mut RngKey::new(0).rng())?.f_sign()?;
    let (probe, unmoved) =
        (signs.f_mul_scalar(PROBE)?.f_to_device(latent.device())?, back.decode(&latent, crops)?);
    let response = |channel| {
        let moved = latent.f_mul_scalar(1.0)?;
        let _ = moved.f_narrow(1, channel, 1)?.f_add_(&probe)?;
        back.decode(&moved, crops)?.f_sub(&unmoved)?.f_div_scalar(PROBE)?.f_flatten(0, -1)
    };
    let responses = (0..LATENT_CHANNELS).map(response).collect::<Result<Vec<_>, _>>()?;
    let responses =
        Tensor::f_stack(&responses, 0)?.f_to_device(Device::Cpu)?.f_to_kind(Kind::Double)?;
    let gram = responses.f_matmul(&responses.f_tr()?)?.f_div_scalar(crops.numel() as f64)?;
    let (powers, directions) = gram.f_linalg_eigh("L")?;
    let gains = powers.f_add(&powers.f_mean(None)?.f_mul_scalar(FLOOR)?)?.f_rsqrt()?;
    let gains = gains.f_div(&gains.f_square()?.f_dot(&powers)?.f_sqrt()?)?;
    directions
        .f_mul(&gains)?
        .f_matmul(&directions.f_tr()?)?
        .f_to_kind(Kind::Float)?
        .f_to_device(latent.device())
}
