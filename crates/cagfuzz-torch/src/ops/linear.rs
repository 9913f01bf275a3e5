//! Convolutions and matrix products.

use cagfuzz_graph::ops::{Conv, Window};
use tch::{Device, Tensor};

use super::batch::{Computed, Mode, merged, weight};
use crate::backend::{Placing, convolve};

const FEW_POSITIONS: i64 = 16;
const LARGE_KERNEL: usize = 1 << 16;

pub(super) fn conv(conv: &Conv, inputs: &[&Tensor], shape: &[i64], mode: &Mode<'_>) -> Computed {
    let Window { stride, padding, dilation, .. } = conv.window;
    let (kernel, bias) = (inputs[1].f_squeeze_dim(0)?, weight(inputs, 2)?);
    if is_quicker_as_product(conv, &kernel, shape) && matches!(mode, Mode::Inference) {
        return merged(inputs[0], |x| as_product(conv, x, &kernel, bias));
    }
    let placing = Placing { stride, padding, dilation, groups: conv.groups, transposed: false };
    merged(inputs[0], |x| convolve(x, &kernel, bias.as_ref(), placing))
}

/// On the processor, libtorch rearranges the whole kernel for each call. In the last layers of
/// a network on small images, that takes longer than the convolution.
fn is_quicker_as_product(conv: &Conv, kernel: &Tensor, output: &[i64]) -> bool {
    let Window { kernel: size, padding, dilation, .. } = conv.window;
    let plain = conv.groups == 1 && dilation == [1, 1] && (0..2).all(|at| padding[at] < size[at]);
    let few_uses = output[2] * output[3] <= FEW_POSITIONS && kernel.numel() >= LARGE_KERNEL;
    plain && few_uses && kernel.device() == Device::Cpu
}

/// Lays each window out as a row. A channels-last kernel is already the matrix for those rows.
fn as_product(conv: &Conv, x: &Tensor, kernel: &Tensor, bias: Option<Tensor>) -> Computed {
    let Window { kernel: [rows, columns], stride, padding: [top, left], .. } = conv.window;
    let padded = x.f_permute([0, 2, 3, 1])?.f_constant_pad_nd([0, 0, left, left, top, top])?;
    let windows = padded.f_unfold(1, rows, stride[0])?.f_unfold(2, columns, stride[1])?;
    let windows = windows.f_permute([0, 1, 2, 4, 5, 3])?.f_contiguous()?.f_flatten(3, 5)?;
    let matrix = kernel.f_permute([0, 2, 3, 1])?.f_flatten(1, 3)?;
    windows.f_linear(&matrix, bias)?.f_permute([0, 3, 1, 2])
}

pub(super) fn dense(inputs: &[&Tensor]) -> Computed {
    inputs[0].f_linear(&inputs[1].f_squeeze_dim(0)?, weight(inputs, 2)?)
}

pub(super) fn attention(inputs: &[&Tensor], scale: f64) -> Computed {
    let scores = inputs[0].f_mul_scalar(scale)?.f_matmul(&inputs[1].f_transpose(-1, -2)?)?;
    scores.f_softmax(-1, None)?.f_matmul(inputs[2])
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::RngKey;

    use super::*;
    use crate::backend::{tensor_to_vec, uniform};

    #[test]
    fn the_product_of_windows_is_the_convolution() {
        let mut rng = RngKey::new(0).rng();
        let [x, kernel, bias] = [&[2, 3, 5, 4][..], &[4, 3, 3, 2], &[4]]
            .map(|size| uniform(size, 1.0, &mut rng).unwrap());
        let (stride, padding) = ([2, 1], [2, 1]);
        let window = Window { kernel: [3, 2], stride, padding, ..Window::square(1, 1, 0) };
        let expected = x.conv2d(&kernel, Some(&bias), stride, padding, 1, 1);
        let found = as_product(&Conv { window, groups: 1 }, &x, &kernel, Some(bias)).unwrap();
        assert_eq!(found.size(), expected.size());
        let [found, expected] = [found, expected].map(|x| tensor_to_vec(&x).unwrap());
        assert_abs_diff_eq!(&found[..], &expected[..], epsilon = 1e-5);
    }
}
