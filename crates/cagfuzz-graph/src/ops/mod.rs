//! The operators of the model graph.
//!
//! Shapes and axes are those of a batch of one image.

mod layout;
mod linear;
mod norm;
mod pointwise;
mod pool;
mod resize;
mod shape;
mod window;

use cagfuzz_core::Result;
use serde::Serialize;

pub use layout::{Pad, PadMode, Slice};
pub use linear::Conv;
pub use norm::Norm;
pub use pointwise::{Binary, Unary};
pub use pool::{Pool, Reduction};
pub use resize::{Filter, Resize, Rounding};
pub use shape::Shape;
use shape::misfit;
pub use window::Window;

/// What a node computes from its inputs.
///
/// Its JSON goes into a model's fingerprint, so a renamed variant or a new field would disown stored runs.
#[derive(Debug, Clone, Serialize)]
pub enum Op {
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
    Resize(Resize),
}

impl Op {
    /// The shape of the output. This is also where inputs and settings are checked, because
    /// libtorch answers some bad ones with a crash.
    pub fn shape(&self, inputs: &[&[i64]]) -> Result<Shape> {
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
            (Self::Resize(resize), [x]) => resize.shape(x),
            _ => Err(misfit("the operator", inputs)),
        }
    }

    /// About how many multiplications make one output value.
    pub fn products(&self, inputs: &[&[i64]]) -> i64 {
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
            (Self::Resize(resize), [x]) => x[resize.axis],
            _ => 1,
        }
    }

    /// Whether all inputs but the first are weights, and so cannot depend on the image.
    pub fn takes_weights(&self) -> bool {
        matches!(self, Self::Conv(_) | Self::Dense | Self::Norm(_))
    }
}
