//! Convolutions and matrix products.

use cagfuzz_core::Result;
use serde::Serialize;
use tch::{Device, Tensor};

use super::batch::{Computed, Mode, Shape, merged, misfit, weight};
use super::pointwise::broadcast;
use super::window::Window;
use crate::backend::{Placing, convolve};
use crate::limits;

const FEW_POSITIONS: i64 = 16;
const LARGE_KERNEL: usize = 1 << 16;

/// A two-dimensional convolution.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Conv {
    pub(crate) window: Window,
    pub(crate) groups: i64,
}

impl Conv {
    pub(super) fn shape(&self, x: &[i64], kernel: &[i64], bias: &[&[i64]]) -> Result<Shape> {
        match (x, kernel) {
            (&[batch, channels, height, width], &[filters, depth, rows, columns])
                if depth.checked_mul(self.groups) == Some(channels)
                    && filters % self.groups == 0
                    && [rows, columns] == self.window.kernel
                    && bias.iter().all(|bias| *bias == [filters]) =>
            {
                let [height, width] = self.window.output([height, width])?;
                // Some of libtorch's kernels lay every window out in memory.
                if height * width * channels > limits::TOTAL_VALUES / (rows * columns) {
                    return Err(misfit("within the memory limit, a convolution", &[x, kernel]));
                }
                Ok(vec![batch, filters, height, width])
            }
            _ => {
                let what = format!("a 2-D convolution in {} group(s)", self.groups);
                Err(misfit(&what, &[&[x, kernel], bias].concat()))
            }
        }
    }

    pub(super) fn run(&self, inputs: &[&Tensor], shape: &[i64], mode: &Mode<'_>) -> Computed {
        let Window { stride, padding, dilation, .. } = self.window;
        let (kernel, bias) = (inputs[1].f_squeeze_dim(0)?, weight(inputs, 2)?);
        if self.is_quicker_as_product(&kernel, shape) && matches!(mode, Mode::Inference) {
            return merged(inputs[0], |x| self.as_product(x, &kernel, bias));
        }
        let placing = Placing { stride, padding, dilation, groups: self.groups, transposed: false };
        merged(inputs[0], |x| convolve(x, &kernel, bias.as_ref(), placing))
    }

    /// On the processor, libtorch rearranges the whole kernel for each call. In the last layers of
    /// a network on small images, that takes longer than the convolution.
    fn is_quicker_as_product(&self, kernel: &Tensor, output: &[i64]) -> bool {
        let Window { kernel: size, padding, dilation, .. } = self.window;
        let plain =
            self.groups == 1 && dilation == [1, 1] && (0..2).all(|at| padding[at] < size[at]);
        let few_uses = output[2] * output[3] <= FEW_POSITIONS && kernel.numel() >= LARGE_KERNEL;
        plain && few_uses && kernel.device() == Device::Cpu
    }

    /// Lays each window out as a row. A channels-last kernel is already the matrix for those rows.
    fn as_product(&self, x: &Tensor, kernel: &Tensor, bias: Option<Tensor>) -> Computed {
        let Window { kernel: [rows, columns], stride, padding: [top, left], .. } = self.window;
        let padded = x.f_permute([0, 2, 3, 1])?.f_constant_pad_nd([0, 0, left, left, top, top])?;
        let windows = padded.f_unfold(1, rows, stride[0])?.f_unfold(2, columns, stride[1])?;
        let windows = windows.f_permute([0, 1, 2, 4, 5, 3])?.f_contiguous()?.f_flatten(3, 5)?;
        let matrix = kernel.f_permute([0, 2, 3, 1])?.f_flatten(1, 3)?;
        windows.f_linear(&matrix, bias)?.f_permute([0, 3, 1, 2])
    }
}

pub(super) fn dense_shape(x: &[i64], matrix: &[i64], bias: &[&[i64]]) -> Result<Shape> {
    match (x, matrix) {
        ([rows @ .., width], &[units, inputs])
            if *width == inputs && bias.iter().all(|bias| *bias == [units]) =>
        {
            Ok([rows, &[units]].concat())
        }
        _ => Err(misfit("a dense layer", &[&[x, matrix], bias].concat())),
    }
}

pub(super) fn dense(inputs: &[&Tensor]) -> Computed {
    inputs[0].f_linear(&inputs[1].f_squeeze_dim(0)?, weight(inputs, 2)?)
}

pub(super) fn product_shape(a: &[i64], b: &[i64]) -> Result<Shape> {
    match (a, b) {
        ([a_stack @ .., rows, a_inner], [b_stack @ .., b_inner, columns]) if a_inner == b_inner => {
            let stack = broadcast(a_stack, b_stack)?;
            // libtorch copies each side out to the whole stack.
            limits::count(&[&stack[..], &[*rows.max(columns), *a_inner]].concat())?;
            Ok([&stack[..], &[*rows, *columns]].concat())
        }
        _ => Err(misfit("a matrix product", &[a, b])),
    }
}

pub(super) fn attention_shape(queries: &[i64], keys: &[i64], values: &[i64]) -> Result<Shape> {
    match (queries, keys) {
        ([stack @ .., _, _], [key_stack @ .., count, width])
            if stack == key_stack && !stack.is_empty() && values.starts_with(stack) =>
        {
            let scores = product_shape(queries, &[stack, &[*width, *count]].concat())?;
            limits::count(&scores)?;
            product_shape(&scores, values)
        }
        _ => Err(misfit("attention", &[queries, keys, values])),
    }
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
        let found = Conv { window, groups: 1 }.as_product(&x, &kernel, Some(bias)).unwrap();
        assert_eq!(found.size(), expected.size());
        let [found, expected] = [found, expected].map(|x| tensor_to_vec(&x).unwrap());
        assert_abs_diff_eq!(&found[..], &expected[..], epsilon = 1e-5);
    }
}
