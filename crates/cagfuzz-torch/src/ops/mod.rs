//! The operators of the model graph.
//!
//! Shapes and axes are those of a batch of one image. At run time every tensor has one more axis
//! in front, for the real batch (of length 1 for weights). So no operator can mix images, and
//! an export with a batch of 1 baked into its shapes still runs many images at once.

mod batch;
mod layout;
mod linear;
mod norm;
mod pointwise;
mod pool;
mod window;

use cagfuzz_core::Result;
use serde::Serialize;
use tch::Tensor;

use batch::{Computed, batched, behind_batch, misfit};
pub(crate) use batch::{Mode, Shape};
pub(crate) use layout::{Pad, PadMode, Slice};
pub(crate) use linear::Conv;
pub(crate) use norm::Norm;
pub(crate) use pointwise::{Binary, Unary};
pub(crate) use pool::{Pool, Reduction};
pub(crate) use window::Window;

/// What a node computes from its inputs.
///
/// Its JSON goes into a model's fingerprint, so a renamed variant or a new field would disown stored runs.
#[derive(Debug, Clone, Serialize)]
pub(crate) enum Op {
    /// The normalised image, as `[1, channels, height, width]`.
    Input(Shape),
    /// The weight with this number.
    Weight(usize, Shape),
    /// One value throughout.
    Fill(f64, Shape),
    /// Takes the input, a kernel and perhaps a bias.
    Conv(Conv),
    /// Takes the input, an `[out, in]` matrix and perhaps a bias.
    Dense,
    /// Takes two stacks of matrices, of one rank.
    MatMul,
    /// Takes queries, keys and values; holds the scale of their scores.
    Attention(f64),
    Norm(Norm),
    Unary(Unary),
    /// Takes two tensors of one rank.
    Binary(Binary),
    /// Takes a condition, the values where it is not 0, and those where it is, all of one rank.
    Where,
    /// Zeroes this share of values, in training only.
    Dropout(f64),
    Pool(Pool),
    /// Leaves these axes with length 1.
    Reduce(Reduction, Vec<usize>),
    Softmax(usize),
    LogSoftmax(usize),
    Reshape(Shape),
    Permute(Vec<usize>),
    Expand(Shape),
    Slice(Slice),
    /// Picks these indices of this axis.
    Gather(usize, Vec<i64>),
    Concat(usize),
    Pad(Pad),
}

impl Op {
    /// The shape of the output. This is also where inputs and settings are checked, because
    /// libtorch answers some bad ones with a crash.
    pub(crate) fn shape(&self, inputs: &[&[i64]]) -> Result<Shape> {
        match (self, inputs) {
            (Self::Input(shape) | Self::Weight(_, shape) | Self::Fill(_, shape), []) => {
                Ok(shape.clone())
            }
            (Self::Conv(conv), [x, kernel, bias @ ..]) => conv.shape(x, kernel, bias),
            (Self::Dense, [x, matrix, bias @ ..]) => linear::dense_shape(x, matrix, bias),
            (Self::MatMul, [a, b]) => linear::product_shape(a, b),
            (Self::Attention(_), [q, k, v]) => linear::attention_shape(q, k, v),
            (Self::Norm(norm), [x, weights @ ..]) => norm.shape(x, weights),
            (Self::Unary(_) | Self::Dropout(_), [x]) => Ok(x.to_vec()),
            (Self::Binary(_), [a, b]) => pointwise::broadcast(a, b),
            (Self::Where, [a, b, c]) => pointwise::broadcast(&pointwise::broadcast(a, b)?, c),
            (Self::Pool(pool), [x]) => pool.shape(x),
            (Self::Reduce(_, axes), [x]) => pool::reduced_shape(x, axes),
            (Self::Softmax(axis) | Self::LogSoftmax(axis), [x]) if *axis < x.len() => {
                Ok(x.to_vec())
            }
            (Self::Reshape(shape), [x]) => layout::reshaped(x, shape),
            (Self::Permute(order), [x]) => layout::permuted(x, order),
            (Self::Expand(shape), [x]) => pointwise::broadcast(x, shape),
            (Self::Slice(slice), [x]) => slice.shape(x),
            (Self::Gather(axis, indices), [x]) => layout::gathered(x, *axis, indices),
            (Self::Concat(axis), parts) => layout::joined(parts, *axis),
            (Self::Pad(pad), [x]) => pad.shape(x),
            _ => Err(misfit("the operator", inputs)),
        }
    }

    /// Computes an output of `shape` from inputs whose shapes [`Self::shape`] has accepted.
    pub(crate) fn run(&self, inputs: &[&Tensor], shape: &[i64], mode: &mut Mode<'_>) -> Computed {
        let x = inputs[0];
        match self {
            Self::Input(_) | Self::Weight(..) | Self::Fill(..) => Ok(x.shallow_clone()),
            Self::Conv(conv) => conv.run(inputs, shape, mode),
            Self::Dense => linear::dense(inputs),
            Self::MatMul => x.f_matmul(inputs[1]),
            Self::Attention(scale) => linear::attention(inputs, *scale),
            Self::Norm(norm) => norm.run(inputs, matches!(mode, Mode::Training(_))),
            Self::Unary(unary) => unary.run(x),
            Self::Binary(binary) => binary.run(x, inputs[1]),
            Self::Where => inputs[1].f_where_self(&x.f_ne(0.0)?, inputs[2]),
            Self::Dropout(share) => pointwise::dropout(x, *share, mode),
            Self::Pool(pool) => pool.run(x),
            Self::Reduce(reduction, axes) => reduction.run(x, axes),
            Self::Softmax(axis) => x.f_softmax(behind_batch(*axis), None),
            Self::LogSoftmax(axis) => x.f_log_softmax(behind_batch(*axis), None),
            Self::Reshape(_) => x.f_reshape(batched(x, shape)),
            Self::Permute(order) => layout::permute(x, order),
            Self::Expand(_) => x.f_expand(batched(x, shape), false),
            Self::Slice(slice) => slice.run(x),
            Self::Gather(axis, indices) => layout::gather(x, *axis, indices),
            Self::Concat(axis) => layout::concat(inputs, *axis),
            Self::Pad(pad) => pad.run(x),
        }
    }

    /// About how many multiplications make one output value.
    pub(crate) fn products(&self, inputs: &[&[i64]]) -> i64 {
        match (self, inputs) {
            (Self::Conv(_) | Self::Dense, [_, weight, ..]) => weight[1..].iter().product(),
            (Self::MatMul, [a, _]) => a[a.len() - 1],
            (Self::Attention(_), [_, keys, _]) => 2 * keys[keys.len() - 2],
            (Self::Pool(Pool::Max(window) | Pool::Average { window, .. }), _) => {
                window.kernel.iter().product()
            }
            (Self::Pool(Pool::AdaptiveAverage(size) | Pool::AdaptiveMax(size)), [x]) => {
                (x[2] / size[0] + 1) * (x[3] / size[1] + 1)
            }
            _ => 1,
        }
    }

    /// Whether all inputs but the first are weights, and so cannot depend on the image.
    pub(crate) fn takes_weights(&self) -> bool {
        matches!(self, Self::Conv(_) | Self::Dense | Self::Norm(_))
    }
}
