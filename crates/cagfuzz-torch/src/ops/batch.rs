//! Tensors with the batch in front of the shape that the graph gives them.

use std::collections::BTreeSet;

use cagfuzz_core::Rng;
use cagfuzz_graph::graph::Id;
use cagfuzz_graph::ops::Shape;
use tch::{TchError, Tensor};

pub(super) type Computed = Result<Tensor, TchError>;

/// Whether a pass learns.
#[derive(Debug)]
pub(crate) enum Mode<'a> {
    Inference,
    /// Dropout draws from this stream. BatchNorm uses and records the batch's statistics, but for the frozen nodes listed.
    Training(&'a mut Rng, &'a BTreeSet<Id>),
}

/// The run-time number of an axis.
pub(super) fn behind_batch(axis: usize) -> i64 {
    axis as i64 + 1
}

/// `shape` behind the batch axis of `x`.
pub(super) fn batched(x: &Tensor, shape: &[i64]) -> Shape {
    [&x.size()[..1], shape].concat()
}

/// Runs `work` with the batch merged into the first axis, as libtorch's layers expect it.
pub(super) fn merged(x: &Tensor, work: impl FnOnce(&Tensor) -> Computed) -> Computed {
    let size = x.size();
    if size[1] == 1 {
        // Unlike a reshape, this keeps the strides that mark a one-channel image as channels-last.
        return work(&x.f_squeeze_dim(1)?)?.f_unsqueeze(1);
    }
    work(&x.f_flatten(0, 1)?)?.f_unflatten(0, &size[..2])
}

/// The weight at `index` of `inputs` without its batch axis, if there is one.
pub(super) fn weight(inputs: &[&Tensor], index: usize) -> Result<Option<Tensor>, TchError> {
    inputs.get(index).map(|weight| weight.f_squeeze_dim(0)).transpose()
}
