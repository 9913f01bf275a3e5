//! The graph's operators, on libtorch.
//!
//! Every tensor has one more axis in front than the graph says, for the batch (of length 1 for weights).
//! So no operator can mix images, and an export with a batch of 1 in its shapes still runs many at once.

mod batch;
mod layout;
mod linear;
mod norm;
mod pointwise;
mod pool;

pub(crate) use cagfuzz_graph::ops::*;
use tch::Tensor;

pub(crate) use batch::Mode;
use batch::{Computed, batched, behind_batch};

/// Computes an output of `shape` from inputs whose shapes `Op::shape` has accepted.
pub(crate) fn run(op: &Op, inputs: &[&Tensor], shape: &[i64], mode: &mut Mode<'_>) -> Computed {
    let x = inputs[0];
    match op {
        Op::Input(_) | Op::Weight(..) | Op::Fill(..) => Ok(x.shallow_clone()),
        Op::Conv(conv) => linear::conv(conv, inputs, shape, mode),
        Op::Dense => linear::dense(inputs),
        Op::MatMul => x.f_matmul(inputs[1]),
        Op::Attention(scale) => linear::attention(inputs, *scale),
        Op::Norm(norm) => norm::norm(norm, inputs, matches!(mode, Mode::Training(..))),
        Op::Unary(unary) => pointwise::unary(*unary, x),
        Op::Binary(binary) => pointwise::binary(*binary, x, inputs[1]),
        Op::Where => inputs[1].f_where_self(&x.f_ne(0.0)?, inputs[2]),
        Op::Dropout(share) => pointwise::dropout(x, *share, mode),
        Op::Pool(pool) => pool::pool(pool, x),
        Op::Reduce(reduction, axes) => pool::reduction(*reduction, x, axes),
        Op::Softmax(axis) => x.f_softmax(behind_batch(*axis), None),
        Op::LogSoftmax(axis) => x.f_log_softmax(behind_batch(*axis), None),
        Op::Reshape(_) => x.f_reshape(batched(x, shape)),
        Op::Permute(order) => layout::permute(x, order),
        Op::Expand(_) => x.f_expand(batched(x, shape), false),
        Op::Slice(slice) => layout::slice(slice, x),
        Op::Gather(axis, indices) => layout::gather(x, *axis, indices),
        Op::Concat(axis) => layout::concat(inputs, *axis),
        Op::Pad(pad) => layout::pad(pad, x),
        Op::Resize(resize) => layout::resize(resize, x),
    }
}
