//! ONNX's arithmetic, and its ways of moving values about.

use cagfuzz_core::{Error, Result};

use cagfuzz_runtime::onnx::proto::{BOOL, INT32, INT64};

use super::weights;
use crate::graph::Id;
use crate::import::{Call, common, unsupported};
use crate::ops::{Binary, PadMode, Reduction, Unary};

/// Drops the fraction of `x` if the export has it as whole numbers.
fn whole_if_integer(call: &mut Call<'_>, x: Id) -> Result<Id> {
    if call.net.is_integer(x) { call.net.unary(Unary::Truncate, x) } else { Ok(x) }
}

pub(super) fn divide(call: &mut Call<'_>) -> Result<Id> {
    let quotient = common::binary(call, Binary::Div)?;
    whole_if_integer(call, quotient)
}

/// The result has the type of the base, whatever the exponent's.
pub(super) fn power(call: &mut Call<'_>) -> Result<Id> {
    let integer = call.is_integer("self");
    let power = common::power(call)?;
    let power = whole_if_integer(call, power)?;
    call.net.cast(power, integer)
}

pub(super) fn combine(call: &mut Call<'_>, binary: Binary) -> Result<Id> {
    let inputs: Vec<Id> = call.get("inputs")?;
    let (&first, rest) = inputs.split_first().ok_or_else(|| Error::invalid("it has no inputs"))?;
    rest.iter().try_fold(first, |so_far, &next| call.net.binary(binary, so_far, next))
}

pub(super) fn is_nan(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    let number = call.net.binary(Binary::Equal, x, x)?;
    call.net.not(number)
}

pub(super) fn reduce(call: &mut Call<'_>, how: Reduction) -> Result<Id> {
    let x = call.get("self")?;
    reduce_value(call, how, x)
}

pub(super) fn reduce_value(call: &mut Call<'_>, how: Reduction, x: Id) -> Result<Id> {
    let axes: Vec<i64> = call.or("axes", Vec::new())?;
    let keep = call.or("keepdims", true)?;
    match (call.or("noop_with_empty_axes", false)? && axes.is_empty(), how) {
        (true, Reduction::Length) => call.net.unary(Unary::Abs, x),
        (true, _) => Ok(x),
        (false, Reduction::Mean | Reduction::Length) => {
            let reduced = call.net.reduce(how, x, &axes, keep)?;
            whole_if_integer(call, reduced)
        }
        (false, _) => call.net.reduce(how, x, &axes, keep),
    }
}

pub(super) fn cast(call: &mut Call<'_>) -> Result<Id> {
    // These concern 8-bit floats only.
    ["saturate", "round_mode"].into_iter().for_each(|name| call.skip(name));
    // `to` holds the type of a `CastLike`'s second input.
    call.skip("other");
    let (x, to): (Id, i64) = (call.get("self")?, call.get("to")?);
    match i32::try_from(to) {
        Ok(INT32 | INT64) => call.net.cast(x, true),
        Ok(BOOL) => call.net.not(x).and_then(|zero| call.net.not(zero)),
        Ok(float) if weights::is_float(float) => call.net.cast(x, false),
        _ => Err(unsupported("to", to)),
    }
}

pub(super) fn shape(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    let sides = if x == call.net.empty { vec![0] } else { call.net.shape(x) };
    let all = call.net.integers(&sides, &[sides.len() as i64])?;
    let range = [call.or("start", 0)?, call.or("end", i64::MAX)?, 1];
    if sides.is_empty() { Ok(all) } else { call.net.slice(all, 0, range) }
}

pub(super) fn constant(call: &mut Call<'_>) -> Result<Id> {
    for name in ["value", "value_float", "value_int"] {
        if let Some(value) = call.optional(name)? {
            return Ok(value);
        }
    }
    if let Some(values) = call.optional::<Vec<i64>>("value_ints")? {
        return call.net.integers(&values, &[values.len() as i64]);
    }
    let values: Vec<Id> = call.get("value_floats")?;
    let values = values.into_iter().map(|value| call.net.reshape(value, &[1]));
    let values = values.collect::<Result<Vec<_>>>()?;
    call.net.concat(&values, 0)
}

pub(super) fn constant_of_shape(call: &mut Call<'_>) -> Result<Id> {
    let shape: Vec<i64> = call.get("shape")?;
    let value = call.optional("value")?.map_or_else(|| call.net.fill(0.0, &[]), Ok)?;
    if shape.contains(&0) {
        return Ok(call.net.empty);
    }
    let value = call.net.reshape(value, &[])?;
    call.net.expand(value, &shape)
}

pub(super) fn reshape(call: &mut Call<'_>) -> Result<Id> {
    let (x, mut sides): (Id, Vec<i64>) = (call.get("self")?, call.get("shape")?);
    if !call.or("allowzero", false)? {
        for (axis, side) in (0..).zip(&mut sides).filter(|(_, side)| **side == 0) {
            *side = call.net.side(x, axis)?;
        }
    }
    call.net.reshape(x, &sides)
}

pub(super) fn flatten(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis) = (call.get("self")?, call.or("axis", 1)?);
    let shape = call.net.shape(x);
    let split = if axis == shape.len() as i64 { shape.len() } else { call.net.axis(x, axis)? };
    call.net.reshape(x, &[shape[..split].iter().product(), -1])
}

pub(super) fn squeeze(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    let axes = call.or("axes", (0..call.net.rank(x) as i64).collect::<Vec<_>>())?;
    call.net.squeeze(x, &axes)
}

pub(super) fn unsqueeze(call: &mut Call<'_>) -> Result<Id> {
    let (x, axes): (Id, Vec<i64>) = (call.get("self")?, call.get("axes")?);
    call.net.unsqueeze(x, &axes)
}

pub(super) fn transpose(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    let order = call.or("perm", (0..call.net.rank(x) as i64).rev().collect::<Vec<_>>())?;
    call.net.permute(x, &order)
}

pub(super) fn expand(call: &mut Call<'_>) -> Result<Id> {
    let (x, sides): (Id, Vec<i64>) = (call.get("self")?, call.get("shape")?);
    call.net.expand(x, &sides)
}

pub(super) fn tile(call: &mut Call<'_>) -> Result<Id> {
    let (x, repeats): (Id, Vec<i64>) = (call.get("self")?, call.get("repeats")?);
    call.net.tile(x, &repeats)
}

pub(super) fn slice(call: &mut Call<'_>) -> Result<Id> {
    let (mut x, starts, ends): (Id, Vec<i64>, Vec<i64>) =
        (call.get("self")?, call.get("starts")?, call.get("ends")?);
    let axes = call.or("axes", (0..starts.len() as i64).collect::<Vec<_>>())?;
    let steps = call.or("steps", vec![1i64; starts.len()])?;
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
        return Err(Error::invalid("`starts`, `ends`, `axes` and `steps` differ in length"));
    }
    for (at, axis) in axes.into_iter().enumerate() {
        x = call.net.slice(x, axis, [starts[at], ends[at], steps[at]])?;
    }
    Ok(x)
}

pub(super) fn gather(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis, indices) = (call.get("self")?, call.or("axis", 0)?, call.get("indices")?);
    common::gather(call, x, axis, indices)
}

pub(super) fn split(call: &mut Call<'_>) -> Result<Id> {
    let (x, axis) = (call.get("self")?, call.or("axis", 0)?);
    let count = call.or("num_outputs", call.step.outputs.len() as i64)?;
    let parts = match call.optional::<Vec<i64>>("split")? {
        Some(lengths) => call.net.split(x, axis, &lengths)?,
        None => call.net.split_into(x, axis, count)?,
    };
    call.several(parts)
}

pub(super) fn concat(call: &mut Call<'_>) -> Result<Id> {
    let (parts, axis): (Vec<Id>, i64) = (call.get("inputs")?, call.get("axis")?);
    call.net.concat(&parts, axis)
}

pub(super) fn pad(call: &mut Call<'_>) -> Result<Id> {
    let (x, pads): (Id, Vec<i64>) = (call.get("self")?, call.get("pads")?);
    let axes = call.or("axes", (0..call.net.rank(x) as i64).collect::<Vec<_>>())?;
    if pads.len() != 2 * axes.len() {
        return Err(Error::invalid("`pads` must hold two numbers for each axis"));
    }
    let mut amounts = vec![[0; 2]; call.net.rank(x)];
    for (at, &axis) in axes.iter().enumerate() {
        amounts[call.net.axis(x, axis)?] = [pads[at], pads[at + axes.len()]];
    }
    let value = call.or("value", 0.0)?;
    let mode = match call.or("mode", String::from("constant"))?.as_str() {
        "constant" => PadMode::Constant(value),
        "reflect" => PadMode::Reflect,
        "edge" => PadMode::Replicate,
        "wrap" => PadMode::Circular,
        other => return Err(unsupported("mode", other)),
    };
    call.net.pad(x, &amounts, mode)
}
