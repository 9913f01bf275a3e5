//! Operators that sum values up, over windows or whole axes.

use cagfuzz_core::{Error, Result};
use serde::Serialize;
use tch::Tensor;

use super::batch::{Computed, Shape, behind_batch, merged, misfit};
use super::window::Window;

/// Two-dimensional pooling.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) enum Pool {
    Max(Window),
    Average {
        window: Window,
        counts_padding: bool,
    },
    /// Holds the height and width of the output.
    AdaptiveAverage([i64; 2]),
    AdaptiveMax([i64; 2]),
}

impl Pool {
    pub(super) fn shape(&self, x: &[i64]) -> Result<Shape> {
        let &[batch, channels, height, width] = x else {
            return Err(misfit("2-D pooling", &[x]));
        };
        let [height, width] = match self {
            Self::Average { window, .. } if window.dilation != [1, 1] => {
                return Err(Error::invalid("dilated average pooling is not supported"));
            }
            Self::Max(window) | Self::Average { window, .. } => {
                let output = window.output([height, width])?;
                if (0..2).any(|axis| window.padding[axis] > window.kernel[axis] / 2) {
                    return Err(Error::invalid("pooling cannot pad by more than half its kernel"));
                }
                output
            }
            Self::AdaptiveAverage(output) | Self::AdaptiveMax(output) => *output,
        };
        Ok(vec![batch, channels, height, width])
    }

    pub(super) fn run(&self, x: &Tensor) -> Computed {
        merged(x, |x| match *self {
            // Gradients would be shared among equal values, where PyTorch gives them to the first.
            Self::Max(Window {
                kernel: [2, 2],
                stride: [2, 2],
                padding: [0, 0],
                dilation: [1, 1],
                ceil: false,
            }) if !x.requires_grad() => larger_of_pairs(&larger_of_pairs(x, 2)?, 3),
            Self::Max(Window { kernel, stride, padding, dilation, ceil }) => {
                x.f_max_pool2d(kernel, stride, padding, dilation, ceil)
            }
            Self::Average {
                window: Window { kernel, stride, padding, ceil, .. },
                counts_padding,
            } => x.f_avg_pool2d(kernel, stride, padding, ceil, counts_padding, None),
            Self::AdaptiveAverage(output) => x.f_adaptive_avg_pool2d(output),
            Self::AdaptiveMax(output) => Ok(x.f_adaptive_max_pool2d(output)?.0),
        })
    }
}

/// Halves `axis`. Several times as fast as libtorch's pool, which also records where each came from.
fn larger_of_pairs(x: &Tensor, axis: i64) -> Computed {
    x.f_slice(axis, 0, -1, 2)?.f_maximum(&x.f_slice(axis, 1, None, 2)?)
}

/// How the values along an axis become one.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) enum Reduction {
    Mean,
    Sum,
    Product,
    Max,
    /// The Euclidean norm, whose gradient at zero is zero where a square root's is infinite.
    Length,
    /// The logarithm of the sum of exponentials, which does not overflow.
    LogSumExp,
}

impl Reduction {
    pub(super) fn run(self, x: &Tensor, axes: &[usize]) -> Computed {
        let axes: Vec<i64> = axes.iter().copied().map(behind_batch).collect();
        match self {
            Self::Mean => x.f_mean_dim(&axes[..], true, None),
            Self::Sum => x.f_sum_dim_intlist(&axes[..], true, None),
            Self::Product => axes
                .iter()
                .try_fold(x.shallow_clone(), |x, &axis| x.f_prod_dim_int(axis, true, None)),
            Self::Max => x.f_amax(&axes[..], true),
            Self::LogSumExp => x.f_logsumexp(&axes[..], true),
            Self::Length => x.f_norm_scalaropt_dim(2, &axes[..], true),
        }
    }
}

pub(super) fn reduced_shape(x: &[i64], axes: &[usize]) -> Result<Shape> {
    let distinct = (0..x.len()).filter(|axis| axes.contains(axis)).count();
    if axes.is_empty() || distinct != axes.len() {
        return Err(misfit(&format!("a reduction over axes {axes:?}"), &[x]));
    }
    Ok((0..x.len()).map(|axis| if axes.contains(&axis) { 1 } else { x[axis] }).collect())
}
