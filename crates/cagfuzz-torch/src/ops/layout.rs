//! Operators that move values without changing them.

use cagfuzz_core::Result;
use serde::Serialize;
use tch::{TchError, Tensor};

use super::batch::{Computed, Shape, behind_batch, merged, misfit};
use crate::limits;

/// Every `step`th index of one axis, from `start` up to but not including `end`.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Slice {
    pub(crate) axis: usize,
    pub(crate) start: i64,
    pub(crate) end: i64,
    pub(crate) step: i64,
}

impl Slice {
    pub(super) fn shape(&self, x: &[i64]) -> Result<Shape> {
        let Self { axis, start, end, step } = *self;
        let within = x.get(axis).is_some_and(|&side| 0 <= start && start < end && end <= side);
        if !within || !(1..=limits::TENSOR_VALUES).contains(&step) {
            return Err(misfit(&format!("the slice {start}:{end}:{step} of axis {axis}"), &[x]));
        }
        let mut shape = x.to_vec();
        shape[axis] = (end - start - 1) / step + 1;
        Ok(shape)
    }

    pub(super) fn run(&self, x: &Tensor) -> Computed {
        x.f_slice(behind_batch(self.axis), self.start, self.end, self.step)
    }
}

/// What padding holds.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) enum PadMode {
    Constant(f64),
    Reflect,
    Replicate,
    Circular,
}

/// Widens axes, or with negative amounts crops them.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Pad {
    /// The amounts before and after, for each axis.
    pub(crate) amounts: Vec<[i64; 2]>,
    pub(crate) mode: PadMode,
}

impl Pad {
    pub(super) fn shape(&self, x: &[i64]) -> Result<Shape> {
        let allowed = -limits::WINDOW..=limits::WINDOW;
        let fits = self.amounts.len() == x.len()
            && self.amounts.as_flattened().iter().all(|amount| allowed.contains(amount))
            && (matches!(self.mode, PadMode::Constant(_))
                || (x.len() == 4
                    && self.amounts[..2] == [[0; 2]; 2]
                    && self.amounts.as_flattened().iter().all(|&amount| amount >= 0)));
        if !fits {
            return Err(misfit(&format!("padding {:?} by {:?}", self.mode, self.amounts), &[x]));
        }
        Ok(x.iter()
            .zip(&self.amounts)
            .map(|(side, [before, after])| side + before + after)
            .collect())
    }

    pub(super) fn run(&self, x: &Tensor) -> Computed {
        let last_first: Vec<i64> = self.amounts.iter().rev().flatten().copied().collect();
        let mode = match self.mode {
            PadMode::Constant(value) => return x.f_pad(last_first, "constant", value),
            PadMode::Reflect => "reflect",
            PadMode::Replicate => "replicate",
            PadMode::Circular => "circular",
        };
        merged(x, |x| x.f_pad(&last_first[..4], mode, None))
    }
}

pub(super) fn reshaped(x: &[i64], shape: &[i64]) -> Result<Shape> {
    if limits::count(x)? != limits::count(shape)? {
        return Err(misfit(&format!("a reshape to {shape:?}"), &[x]));
    }
    Ok(shape.to_vec())
}

pub(super) fn permuted(x: &[i64], order: &[usize]) -> Result<Shape> {
    if order.len() != x.len() || !(0..x.len()).all(|axis| order.contains(&axis)) {
        return Err(misfit(&format!("the permutation {order:?}"), &[x]));
    }
    Ok(order.iter().map(|&axis| x[axis]).collect())
}

pub(super) fn permute(x: &Tensor, order: &[usize]) -> Computed {
    let order = order.iter().copied().map(behind_batch);
    x.f_permute([0].into_iter().chain(order).collect::<Vec<_>>())
}

pub(super) fn gathered(x: &[i64], axis: usize, indices: &[i64]) -> Result<Shape> {
    if !x.get(axis).is_some_and(|&side| indices.iter().all(|index| (0..side).contains(index))) {
        return Err(misfit(&format!("an index out of the range of axis {axis}"), &[x]));
    }
    let mut shape = x.to_vec();
    shape[axis] = indices.len() as i64;
    Ok(shape)
}

pub(super) fn gather(x: &Tensor, axis: usize, indices: &[i64]) -> Computed {
    x.f_index_select(behind_batch(axis), &Tensor::f_from_slice(indices)?.f_to_device(x.device())?)
}

pub(super) fn joined(parts: &[&[i64]], axis: usize) -> Result<Shape> {
    let refused = || misfit(&format!("concatenation along axis {axis}"), parts);
    let mut shape = parts.first().filter(|first| axis < first.len()).ok_or_else(refused)?.to_vec();
    for part in &parts[1..] {
        let agrees = |other: usize| other == axis || part[other] == shape[other];
        if part.len() != shape.len() || !(0..shape.len()).all(agrees) {
            return Err(refused());
        }
        shape[axis] += part[axis];
    }
    Ok(shape)
}

pub(super) fn concat(parts: &[&Tensor], axis: usize) -> Computed {
    let batch = parts.iter().map(|part| part.size()[0]).max().unwrap_or(1);
    // Joined without the axis of length 1, images stay channels-last.
    let squeezed = axis > 0 && parts[0].size()[1] == 1;
    let prepare = |part: &&Tensor| {
        let whole = part.f_expand([&[batch], &part.size()[1..]].concat(), false)?;
        if squeezed { whole.f_squeeze_dim(1) } else { Ok(whole) }
    };
    let parts = parts.iter().map(prepare).collect::<Result<Vec<_>, TchError>>()?;
    if squeezed {
        return Tensor::f_cat(&parts, axis as i64)?.f_unsqueeze(1);
    }
    Tensor::f_cat(&parts, behind_batch(axis))
}
