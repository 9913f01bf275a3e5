//! The published networks' 4x4 convolutions, each as one matrix product.
//!
//! They have millions of weights and few positions, and libtorch's own would spend half of their time rearranging the weights.

use tch::{Device, Kind, TchError, Tensor};

use crate::layers::{Convolution, Scale};

/// What [`Convolution::apply`] gives. It is quickest where the weight is laid out [`by_pixel`].
pub(crate) fn convolve(
    layer: Convolution,
    weights @ [weight, bias]: &[Tensor; 2],
    x: &Tensor,
) -> Result<Tensor, TchError> {
    // A GPU's sums over an index come in no fixed order.
    if x.device() != Device::Cpu || matches!(layer.1, Scale::Same) {
        return layer.apply(weights, x);
    }
    let (images, inputs, height, width) = x.size4()?;
    let pixels = x.f_permute([0, 2, 3, 1])?.f_reshape([-1, inputs])?;
    let matrix = weight.f_permute([0, 2, 3, 1])?.f_flatten(1, -1)?;
    let (size, pixels) = if let Scale::Half = layer.1 {
        let windows = pixels
            .f_constant_pad_nd([0, 0, 0, 1])?
            .f_index_select(0, &windows([images, height, width])?)?
            .f_view([-1, 16 * inputs])?;
        ([height / 2, width / 2], windows.f_linear(&matrix, Some(bias))?)
    } else {
        let (size, count) = ([2 * height, 2 * width], 4 * images * height * width);
        let spread = pixels.f_mm(&matrix)?.f_view([-1, layer.3])?;
        let sums = bias.f_expand([count + 1, -1], false)?.f_index_add(
            0,
            &windows([images, size[0], size[1]])?,
            &spread,
        )?;
        (size, sums.f_narrow(0, 0, count)?)
    };
    pixels.f_view([images, size[0], size[1], -1])?.f_permute([0, 3, 1, 2])
}

/// A 3x3 `layer` on `x` with each pixel doubled in both directions, which is a transposed 4x4 one on `x` itself.
pub(crate) fn convolve_doubled(
    Convolution(name, _, inputs, outputs): Convolution,
    [weight, bias]: &[Tensor; 2],
    x: &Tensor,
) -> Result<Tensor, TchError> {
    let kernel = weight.f_flip([2, 3])?.f_avg_pool2d(2, 1, 1, false, true, 1)?.f_transpose(0, 1)?;
    convolve(Convolution(name, Scale::Double, inputs, outputs), &[kernel, bias.shallow_clone()], x)
}

/// The same kernel, with its second axis last in memory.
pub(crate) fn by_pixel(kernel: &Tensor) -> Result<Tensor, TchError> {
    kernel.f_permute([0, 2, 3, 1])?.f_contiguous()?.f_permute([0, 3, 1, 2])
}

/// The numbers of the 16 pixels in each window. The one after the last stands for the padding.
fn windows(size: [i64; 3]) -> Result<Tensor, TchError> {
    let count = size.iter().product::<i64>();
    Tensor::f_arange_start(-count, 0, (Kind::Int64, Device::Cpu))?
        .f_view(size)?
        .f_constant_pad_nd([1, 1, 1, 1])?
        .f_add_scalar(count)?
        .f_unfold(1, 4, 2)?
        .f_unfold(2, 4, 2)?
        .f_reshape([-1])
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::RngKey;
    use cagfuzz_torch::backend::uniform;

    use super::*;

    #[test]
    fn values_and_gradients_are_those_of_libtorchs_convolutions() {
        let rng = &mut RngKey::new(0).rng();
        for scale in [Scale::Half, Scale::Double, Scale::Same] {
            let layer = Convolution("", scale, 3, 5);
            let mut random =
                |size: &[i64]| uniform(size, 1.0, rng).unwrap().set_requires_grad(true);
            let (weights, x) =
                (layer.parameters().map(|(_, size)| random(&size)), random(&[2, 3, 4, 6]));
            let [ours, theirs] = match scale {
                Scale::Same => [
                    convolve_doubled(layer, &weights, &x),
                    layer.apply(&weights, &x.upsample_nearest2d([8, 12], None, None)),
                ],
                _ => [convolve(layer, &weights, &x), layer.apply(&weights, &x)],
            }
            .map(|y| {
                let y = y.unwrap();
                let mut all = Tensor::run_backward(
                    &[y.sin().sum(None)],
                    &[&x, &weights[0], &weights[1]],
                    false,
                    false,
                );
                all.push(y);
                all
            });
            // Sums of some hundreds of terms of about 1, in another order.
            assert!(
                ours.iter()
                    .zip(&theirs)
                    .all(|(ours, theirs)| ours.allclose(theirs, 0.0, 1e-4, false))
            );
        }
    }
}
