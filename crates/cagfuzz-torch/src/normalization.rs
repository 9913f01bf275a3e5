use cagfuzz_core::Normalization;
use tch::{TchError, Tensor};

/// Normalises NCHW `pixels`.
pub(crate) fn normalized(how: &Normalization, pixels: &Tensor) -> Result<Tensor, TchError> {
    if *how == Normalization::default() {
        return Ok(pixels.shallow_clone());
    }
    let per_channel = |values: &[f32]| {
        Tensor::f_from_slice(values)?.f_view([-1, 1, 1])?.f_to_device(pixels.device())
    };
    let ordered = if how.is_bgr() { pixels.f_flip([1])? } else { pixels.shallow_clone() };
    ordered.f_sub(&per_channel(how.mean())?)?.f_div(&per_channel(how.std())?)
}
