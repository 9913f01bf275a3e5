//! Operators that sum values up, over windows or whole axes.

use cagfuzz_graph::ops::{Pool, Reduction, Window};
use tch::Tensor;

use super::batch::{Computed, behind_batch, merged};

pub(super) fn pool(pool: &Pool, x: &Tensor) -> Computed {
    merged(x, |x| match *pool {
        // Gradients would be shared among equal values, where PyTorch gives them to the first.
        Pool::Max(Window {
            kernel: [2, 2],
            stride: [2, 2],
            padding: [0, 0],
            dilation: [1, 1],
            ceil: false,
        }) if !x.requires_grad() => larger_of_pairs(&larger_of_pairs(x, 2)?, 3),
        Pool::Max(Window { kernel, stride, padding, dilation, ceil }) => {
            x.f_max_pool2d(kernel, stride, padding, dilation, ceil)
        }
        Pool::Average { window: Window { kernel, stride, padding, ceil, .. }, counts_padding } => {
            x.f_avg_pool2d(kernel, stride, padding, ceil, counts_padding, None)
        }
        Pool::AdaptiveAverage(output) => x.f_adaptive_avg_pool2d(output),
        Pool::AdaptiveMax(output) => Ok(x.f_adaptive_max_pool2d(output)?.0),
    })
}

/// Halves `axis`. Several times as fast as libtorch's pool, which also records where each came from.
fn larger_of_pairs(x: &Tensor, axis: i64) -> Computed {
    x.f_slice(axis, 0, -1, 2)?.f_maximum(&x.f_slice(axis, 1, None, 2)?)
}

pub(super) fn reduction(reduction: Reduction, x: &Tensor, axes: &[usize]) -> Computed {
    let axes: Vec<i64> = axes.iter().copied().map(behind_batch).collect();
    match reduction {
        Reduction::Mean => x.f_mean_dim(&axes[..], true, None),
        Reduction::Sum => x.f_sum_dim_intlist(&axes[..], true, None),
        Reduction::Product => {
            axes.iter().try_fold(x.shallow_clone(), |x, &axis| x.f_prod_dim_int(axis, true, None))
        }
        Reduction::Max => x.f_amax(&axes[..], true),
        Reduction::LogSumExp => x.f_logsumexp(&axes[..], true),
        Reduction::Length => x.f_norm_scalaropt_dim(2, &axes[..], true),
    }
}
