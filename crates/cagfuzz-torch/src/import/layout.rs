//! Moves values about, with axes and indices counted as NumPy counts them.

use cagfuzz_core::{Error, Result};

use super::builder::Builder;
use crate::graph::Id;
use crate::limits;
use crate::ops::{Op, Pad, PadMode, Reduction, Slice};

/// The position that `index` means among `count`, where a negative one counts from the end.
fn position(what: &str, index: i64, count: usize) -> Result<usize> {
    let from_start = if index < 0 { index + count as i64 } else { index };
    let position = usize::try_from(from_start).ok().filter(|&position| position < count);
    position.ok_or_else(|| Error::invalid(format!("there is no {what} {index} among {count}")))
}

impl Builder {
    pub(crate) fn axis(&self, x: Id, axis: i64) -> Result<usize> {
        position("axis", axis, self.rank(x))
    }

    fn axes(&self, x: Id, axes: &[i64]) -> Result<Vec<usize>> {
        axes.iter().map(|&axis| self.axis(x, axis)).collect()
    }

    pub(crate) fn side(&self, x: Id, axis: i64) -> Result<i64> {
        Ok(self.graph.shape(x)[self.axis(x, axis)?])
    }

    /// One side may be -1, for whatever is left.
    pub(crate) fn reshape(&mut self, x: Id, sides: &[i64]) -> Result<Id> {
        let mut shape = sides.to_vec();
        if let Some(open) = shape.iter().position(|&side| side == -1) {
            shape[open] = 1;
            shape[open] = (limits::count(self.graph.shape(x))? / limits::count(&shape)?).max(1);
        }
        if shape == self.shape(x) { Ok(x) } else { self.add(Op::Reshape(shape), &[x]) }
    }

    /// `x` behind as many axes of length 1 as bring it to `rank`.
    pub(super) fn with_rank(&mut self, x: Id, rank: usize) -> Result<Id> {
        let ones = vec![1; rank.saturating_sub(self.rank(x))];
        self.reshape(x, &[ones, self.shape(x)].concat())
    }

    /// Replaces the axes from `first` to `last`, both included, by `sides`.
    pub(crate) fn regroup(&mut self, x: Id, first: i64, last: i64, sides: &[i64]) -> Result<Id> {
        let (shape, first, last) = (self.shape(x), self.axis(x, first)?, self.axis(x, last)?);
        self.reshape(x, &[&shape[..first], sides, &shape[last + 1..]].concat())
    }

    /// Drops those of `axes` that have length 1.
    pub(crate) fn squeeze(&mut self, x: Id, axes: &[i64]) -> Result<Id> {
        let (shape, axes) = (self.shape(x), self.axes(x, axes)?);
        let kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 || !axes.contains(axis));
        self.reshape(x, &kept.map(|axis| shape[axis]).collect::<Vec<_>>())
    }

    /// Adds axes of length 1, at these positions of the result.
    pub(crate) fn unsqueeze(&mut self, x: Id, axes: &[i64]) -> Result<Id> {
        let mut shape = self.shape(x);
        let rank = shape.len() + axes.len();
        let mut axes =
            axes.iter().map(|&a| position("axis", a, rank)).collect::<Result<Vec<_>>>()?;
        axes.sort_unstable();
        if axes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(Error::invalid("an axis is named twice"));
        }
        axes.into_iter().for_each(|axis| shape.insert(axis, 1));
        self.reshape(x, &shape)
    }

    pub(crate) fn permute(&mut self, x: Id, order: &[i64]) -> Result<Id> {
        self.add(Op::Permute(self.axes(x, order)?), &[x])
    }

    pub(crate) fn transpose(&mut self, x: Id, first: i64, second: i64) -> Result<Id> {
        let mut order: Vec<usize> = (0..self.rank(x)).collect();
        order.swap(self.axis(x, first)?, self.axis(x, second)?);
        self.add(Op::Permute(order), &[x])
    }

    /// Broadcasts `x` against `sides`, where -1 keeps a side.
    pub(crate) fn expand(&mut self, x: Id, sides: &[i64]) -> Result<Id> {
        let mut shape = vec![1; self.rank(x).saturating_sub(sides.len())];
        shape.extend(sides.iter().map(|&side| if side == -1 { 1 } else { side }));
        limits::count(&shape)?;
        let x = self.with_rank(x, shape.len())?;
        self.add(Op::Expand(shape), &[x])
    }

    pub(crate) fn tile(&mut self, x: Id, repeats: &[i64]) -> Result<Id> {
        if repeats.len() < self.rank(x) {
            return Err(Error::invalid("every axis needs a number of repeats"));
        }
        let mut x = self.with_rank(x, repeats.len())?;
        for (axis, &times) in (0..).zip(repeats).filter(|(_, times)| **times != 1) {
            let mut sides = vec![1; repeats.len() + 1];
            sides[axis as usize] = times;
            x = self.unsqueeze(x, &[axis])?;
            x = self.expand(x, &sides)?;
            x = self.regroup(x, axis, axis + 1, &[-1])?;
        }
        Ok(x)
    }

    /// Python's `start:end:step`, whose ends are clamped to the axis.
    pub(crate) fn slice(&mut self, x: Id, axis: i64, [start, end, step]: [i64; 3]) -> Result<Id> {
        let (side, at) = (self.side(x, axis)?, self.axis(x, axis)?);
        let [start, end] = [start, end].map(|index| if index < 0 { index + side } else { index });
        if step < 0 {
            let (start, end) = (start.clamp(0, side - 1), end.clamp(-1, side - 1));
            let indices = (end + 1..=start).rev().step_by(step.unsigned_abs() as usize);
            let indices: Vec<i64> = indices.take(limits::SETTING_VALUES as usize + 1).collect();
            return self.gather(x, axis, &indices, &[indices.len() as i64]);
        }
        let (start, end) = (start.clamp(0, side), end.clamp(0, side));
        match [start, end, step] {
            _ if start >= end => Ok(self.empty),
            whole if whole == [0, side, 1] => Ok(x),
            _ => self.add(Op::Slice(Slice { axis: at, start, end, step }), &[x]),
        }
    }

    /// Picks `indices` of `axis`, which gives way to axes of `shape`.
    pub(crate) fn gather(
        &mut self,
        x: Id,
        axis: i64,
        indices: &[i64],
        shape: &[i64],
    ) -> Result<Id> {
        if indices.len() as i64 > limits::SETTING_VALUES {
            let limit = limits::SETTING_VALUES;
            return Err(Error::invalid(format!("its indices are over the limit of {limit}")));
        }
        let side = self.side(x, axis)? as usize;
        let indices = indices.iter().map(|&index| Ok(position("index", index, side)? as i64));
        let picked = match indices.collect::<Result<Vec<_>>>()?[..] {
            [] => return Ok(self.empty),
            [only] => self.slice(x, axis, [only, only + 1, 1])?,
            ref several => self.add(Op::Gather(self.axis(x, axis)?, several.to_vec()), &[x])?,
        };
        self.regroup(picked, axis, axis, shape)
    }

    /// Consecutive parts of `axis` with these lengths, which must add up to it.
    pub(crate) fn split(&mut self, x: Id, axis: i64, lengths: &[i64]) -> Result<Vec<Id>> {
        let side = self.side(x, axis)?;
        if !lengths.iter().all(|length| (0..=side).contains(length))
            || lengths.iter().sum::<i64>() != side
        {
            return Err(Error::invalid(format!("parts of {lengths:?} do not make up {side}")));
        }
        let mut end = 0;
        let part = |length: &i64| {
            end += length;
            self.slice(x, axis, [end - length, end, 1])
        };
        lengths.iter().map(part).collect()
    }

    /// Parts of `length`, but for a shorter last one.
    pub(crate) fn split_every(&mut self, x: Id, axis: i64, length: i64) -> Result<Vec<Id>> {
        let side = self.side(x, axis)?;
        if length < 1 || side / length > limits::NODES as i64 {
            return Err(Error::invalid(format!("{side} cannot be split into parts of {length}")));
        }
        let lengths = (0..side).step_by(length as usize).map(|start| length.min(side - start));
        self.split(x, axis, &lengths.collect::<Vec<_>>())
    }

    /// At most `count` parts, as equal as parts of one length can be.
    pub(crate) fn split_into(&mut self, x: Id, axis: i64, count: i64) -> Result<Vec<Id>> {
        let length = if count > 0 { (self.side(x, axis)? - 1) / count + 1 } else { 0 };
        self.split_every(x, axis, length)
    }

    pub(crate) fn concat(&mut self, parts: &[Id], axis: i64) -> Result<Id> {
        let parts: Vec<Id> = parts.iter().copied().filter(|&part| part != self.empty).collect();
        match parts[..] {
            [] => Ok(self.empty),
            [only] => Ok(only),
            [first, ..] => self.add(Op::Concat(self.axis(first, axis)?), &parts),
        }
    }

    /// Pads the last axes, one for each of `amounts`.
    pub(crate) fn pad(&mut self, x: Id, amounts: &[[i64; 2]], mode: PadMode) -> Result<Id> {
        if amounts.iter().all(|amount| *amount == [0, 0]) {
            return Ok(x);
        }
        let untouched = vec![[0, 0]; self.rank(x).saturating_sub(amounts.len())];
        self.add(Op::Pad(Pad { amounts: [&untouched, amounts].concat(), mode }), &[x])
    }

    /// Reduces `axes`, or with none given, all.
    pub(crate) fn reduce(&mut self, how: Reduction, x: Id, axes: &[i64], keep: bool) -> Result<Id> {
        let all: Vec<i64> = (0..self.rank(x) as i64).collect();
        let axes = if axes.is_empty() { &all } else { axes };
        let reduced = self.add(Op::Reduce(how, self.axes(x, axes)?), &[x])?;
        if keep { Ok(reduced) } else { self.squeeze(reduced, axes) }
    }
}
