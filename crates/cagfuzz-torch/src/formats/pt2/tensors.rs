//! aten's arithmetic, and its ways of moving values about.

use cagfuzz_core::{Error, Result};

use tch::Kind;

use super::schema;
use crate::graph::Id;
use crate::import::{Call, common, unsupported};
use crate::ops::{Binary, Op, PadMode, Reduction, Unary};

/// Accepts a `dtype` of any float type, since all are computed in 32 bits.
pub(super) fn stays_float(call: &mut Call<'_>) -> Result<()> {
    match call.optional("dtype")? {
        Some(dtype) if !schema::is_float(dtype) => Err(unsupported("dtype", "a non-float type")),
        _ => Ok(()),
    }
}

pub(super) fn convert(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    as_dtype(call, x)
}

fn as_dtype(call: &mut Call<'_>, x: Id) -> Result<Id> {
    match call.optional("dtype")? {
        Some(schema::BOOL) => call.net.not(x).and_then(|zero| call.net.not(zero)),
        Some(dtype) if matches!(schema::kind(dtype), Some(Kind::Int | Kind::Int64)) => {
            call.net.cast(x, true)
        }
        Some(dtype) if !schema::is_float(dtype) => Err(unsupported("dtype", dtype)),
        _ => Ok(x),
    }
}

/// Combines the first with `alpha` times the second.
pub(super) fn weighted(call: &mut Call<'_>, binary: Binary, names: [&str; 2]) -> Result<Id> {
    let (a, b, alpha) = (call.get(names[0])?, call.get(names[1])?, call.or("alpha", 1.0)?);
    let b = call.net.scaled(b, alpha)?;
    call.net.binary(binary, a, b)
}

pub(super) fn addcmul(call: &mut Call<'_>) -> Result<Id> {
    let (x, a, b) = (call.get("self")?, call.get("tensor1")?, call.get("tensor2")?);
    let (product, factor) = (call.net.binary(Binary::Mul, a, b)?, call.or("value", 1.0)?);
    let product = call.net.scaled(product, factor)?;
    call.net.binary(Binary::Add, x, product)
}

pub(super) fn floor_divide(call: &mut Call<'_>) -> Result<Id> {
    let quotient = common::binary(call, Binary::Div)?;
    call.net.unary(Unary::Floor, quotient)
}

pub(super) fn log1p(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    let shifted = call.net.with_scalar(Binary::Add, x, 1.0)?;
    call.net.unary(Unary::Log, shifted)
}

pub(super) fn reduce_value(call: &mut Call<'_>, how: Reduction, x: Id) -> Result<Id> {
    stays_float(call)?;
    let (axes, keep) = (call.or("dim", Vec::new())?, call.or("keepdim", false)?);
    call.net.reduce(how, x, &axes, keep)
}

pub(super) fn reduce(call: &mut Call<'_>, how: Reduction) -> Result<Id> {
    let x = call.get("self")?;
    reduce_value(call, how, x)
}

/// `torch.max` or `torch.min`, of two tensors or along an axis. Its indices are not supported.
pub(super) fn extreme(call: &mut Call<'_>, which: Binary) -> Result<Id> {
    match which {
        _ if call.step.args.iter().any(|(name, _)| name == "other") => common::binary(call, which),
        Binary::Max => reduce(call, Reduction::Max),
        _ => common::mirrored(call, reduce_value),
    }
}

pub(super) fn masked_fill(call: &mut Call<'_>) -> Result<Id> {
    let inputs = [call.get("mask")?, call.get("value")?, call.get("self")?];
    call.net.broadcasting(Op::Where, &inputs)
}

pub(super) fn roll(call: &mut Call<'_>) -> Result<Id> {
    let (mut x, shifts, axes): (Id, Vec<i64>, Vec<i64>) =
        (call.get("self")?, call.get("shifts")?, call.get("dims")?);
    if axes.len() != shifts.len() {
        return Err(unsupported("dims", format!("{axes:?}")));
    }
    for (shift, axis) in shifts.into_iter().zip(axes) {
        let cut = (-shift).rem_euclid(call.net.side(x, axis)?);
        let parts =
            [call.net.slice(x, axis, [cut, i64::MAX, 1])?, call.net.slice(x, axis, [0, cut, 1])?];
        x = call.net.concat(&parts, axis)?;
    }
    Ok(x)
}

pub(super) fn flip(call: &mut Call<'_>) -> Result<Id> {
    let (x, axes): (Id, Vec<i64>) = (call.get("self")?, call.get("dims")?);
    axes.into_iter().try_fold(x, |x, axis| call.net.slice(x, axis, [-1, i64::MIN, -1]))
}

pub(super) fn reversed(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    call.net.permute(x, &Vec::from_iter((0..call.net.rank(x) as i64).rev()))
}

pub(super) fn any(call: &mut Call<'_>) -> Result<Id> {
    let zero = common::not(call)?;
    let other = call.net.not(zero)?;
    reduce_value(call, Reduction::Max, other)
}

pub(super) fn vector_norm(call: &mut Call<'_>) -> Result<Id> {
    call.only("ord", 2.0)?;
    let x = call.get("self")?;
    reduce_value(call, Reduction::Length, x)
}

pub(super) fn size(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis) = (call.get("self")?, call.get("dim")?);
    call.net.integers(&[call.net.side(x, axis)?], &[])
}

/// A new tensor of `value`, or else of `fill_value`. Its size is given, or else that of `self`.
pub(super) fn filled(call: &mut Call<'_>, value: Option<f64>) -> Result<Id> {
    let like = call.optional("self")?.map(|x| call.net.shape(x));
    let size =
        call.optional("size")?.or(like).ok_or_else(|| Error::invalid("`size` is missing"))?;
    let value = value.map_or_else(|| call.get("fill_value"), Ok)?;
    let x = call.net.fill(value, &size)?;
    as_dtype(call, x)
}

pub(super) fn reshape(call: &mut Call<'_>, sides: &str) -> Result<Id> {
    let (x, sides): (Id, Vec<i64>) = (call.get("self")?, call.get(sides)?);
    call.net.reshape(x, &sides)
}

/// An `as_strided` whose strides and offset are known to move no value.
pub(super) fn restride(call: &mut Call<'_>) -> Result<Id> {
    call.skip("stride");
    call.skip("storage_offset");
    let (x, sides): (Id, Vec<i64>) = (call.get("self")?, call.get("size")?);
    if sides != call.net.shape(x) {
        return Err(unsupported("size", format!("{sides:?} of a {:?} tensor", call.net.shape(x))));
    }
    Ok(x)
}

pub(super) fn flatten(call: &mut Call<'_>) -> Result<Id> {
    let (x, first, last) = (call.get("self")?, call.or("start_dim", 0)?, call.or("end_dim", -1)?);
    call.net.regroup(x, first, last, &[-1])
}

pub(super) fn unflatten(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis, sides): (Id, i64, Vec<i64>) =
        (call.get("self")?, call.get("dim")?, call.get("sizes")?);
    call.net.regroup(x, axis, axis, &sides)
}

pub(super) fn squeeze(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    let axes = call.or("dim", (0..call.net.rank(x) as i64).collect::<Vec<_>>())?;
    call.net.squeeze(x, &axes)
}

pub(super) fn unsqueeze(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis) = (call.get("self")?, call.get("dim")?);
    call.net.unsqueeze(x, &[axis])
}

pub(super) fn permute(call: &mut Call<'_>) -> Result<Id> {
    let (x, order): (Id, Vec<i64>) = (call.get("self")?, call.get("dims")?);
    call.net.permute(x, &order)
}

pub(super) fn transpose(call: &mut Call<'_>) -> Result<Id> {
    let (x, first, second) = (call.get("self")?, call.or("dim0", 0)?, call.or("dim1", -1)?);
    call.net.transpose(x, first, second)
}

pub(super) fn expand(call: &mut Call<'_>) -> Result<Id> {
    let (x, sides): (Id, Vec<i64>) = (call.get("self")?, call.get("size")?);
    call.net.expand(x, &sides)
}

pub(super) fn expand_as(call: &mut Call<'_>) -> Result<Id> {
    let (x, other) = (call.get("self")?, call.get("other")?);
    call.net.expand(x, &call.net.shape(other))
}

pub(super) fn repeat(call: &mut Call<'_>) -> Result<Id> {
    let (x, repeats): (Id, Vec<i64>) = (call.get("self")?, call.get("repeats")?);
    call.net.tile(x, &repeats)
}

pub(super) fn slice(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis) = (call.get("self")?, call.or("dim", 0)?);
    let range = [call.or("start", 0)?, call.or("end", i64::MAX)?, call.or("step", 1)?];
    call.net.slice(x, axis, range)
}

pub(super) fn select(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis, index) = (call.get("self")?, call.get("dim")?, call.get("index")?);
    call.net.gather(x, axis, &[index], &[])
}

/// Indexing by one constant tensor, or by rows and columns that cross as padding's do.
pub(super) fn index(call: &mut Call<'_>) -> Result<Id> {
    let (x, indices): (Id, Vec<Option<Id>>) = (call.get("self")?, call.get("indices")?);
    let given = (0..).zip(indices).filter_map(|(axis, index)| Some((axis, index?)));
    match given.collect::<Vec<(i64, Id)>>()[..] {
        [(axis, index)] => common::gather(call, x, axis, index),
        [(axis, rows), (next, columns)]
            if next == axis + 1
                && matches!(call.net.shape(rows)[..], [_, 1])
                && call.net.rank(columns) == 1 =>
        {
            let rows = call.net.reshape(rows, &[-1])?;
            let x = common::gather(call, x, axis, rows)?;
            common::gather(call, x, next, columns)
        }
        _ => Err(Error::invalid("indexing by several tensors is not supported")),
    }
}

pub(super) fn split(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis, length) = (call.get("self")?, call.or("dim", 0)?, call.get("split_size")?);
    let parts = call.net.split_every(x, axis, length)?;
    call.several(parts)
}

pub(super) fn split_with_sizes(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis, lengths): (Id, i64, Vec<i64>) =
        (call.get("self")?, call.or("dim", 0)?, call.get("split_sizes")?);
    let parts = call.net.split(x, axis, &lengths)?;
    call.several(parts)
}

pub(super) fn chunk(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis, count) = (call.get("self")?, call.or("dim", 0)?, call.get("chunks")?);
    let parts = call.net.split_into(x, axis, count)?;
    call.several(parts)
}

pub(super) fn unbind(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis) = (call.get("self")?, call.or("dim", 0)?);
    let parts = (0..call.net.side(x, axis)?).map(|index| call.net.gather(x, axis, &[index], &[]));
    let parts = parts.take(call.step.outputs.len()).collect::<Result<_>>()?;
    call.several(parts)
}

pub(super) fn cat(call: &mut Call<'_>) -> Result<Id> {
    let (parts, axis): (Vec<Id>, i64) = (call.get("tensors")?, call.or("dim", 0)?);
    call.net.concat(&parts, axis)
}

pub(super) fn stack(call: &mut Call<'_>) -> Result<Id> {
    let (parts, axis): (Vec<Id>, i64) = (call.get("tensors")?, call.or("dim", 0)?);
    let parts = parts.into_iter().map(|part| call.net.unsqueeze(part, &[axis]));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    call.net.concat(&parts, axis)
}

pub(super) fn pad(call: &mut Call<'_>) -> Result<Id> {
    let (x, amounts): (Id, Vec<i64>) = (call.get("self")?, call.get("pad")?);
    let (last_first, []) = amounts.as_chunks() else {
        return Err(Error::invalid("`pad` must hold pairs"));
    };
    let value = call.or("value", 0.0)?;
    let mode = match call.or("mode", String::from("constant"))?.as_str() {
        "constant" => PadMode::Constant(value),
        "reflect" => PadMode::Reflect,
        "replicate" => PadMode::Replicate,
        "circular" => PadMode::Circular,
        other => return Err(unsupported("mode", other)),
    };
    call.net.pad(x, &last_first.iter().rev().copied().collect::<Vec<_>>(), mode)
}
