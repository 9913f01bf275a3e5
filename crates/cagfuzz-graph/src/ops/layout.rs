//! Operators that move values without changing them.

use cagfuzz_core::Result;
use serde::Serialize;

use super::shape::{Shape, misfit};
use crate::limits;

/// Every `step`th index of one axis, from `start` up to but not including `end`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Slice {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: i64,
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
}

/// What padding holds.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum PadMode {
    Constant(f64),
    Reflect,
    Replicate,
    Circular,
}

/// Widens axes, or with negative amounts crops them.
#[derive(Debug, Clone, Serialize)]
pub struct Pad {
    /// The amounts before and after, for each axis.
    pub amounts: Vec<[i64; 2]>,
    pub mode: PadMode,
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

pub(super) fn gathered(x: &[i64], axis: usize, indices: &[i64]) -> Result<Shape> {
    if !x.get(axis).is_some_and(|&side| indices.iter().all(|index| (0..side).contains(index))) {
        return Err(misfit(&format!("an index out of the range of axis {axis}"), &[x]));
    }
    let mut shape = x.to_vec();
    shape[axis] = indices.len() as i64;
    Ok(shape)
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
