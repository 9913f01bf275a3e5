//! Operators that aten and ONNX define alike. Both call the first input `self` here.

use cagfuzz_core::{Error, Result};
use tch::{Kind, Tensor};

use super::builder::Stored;
use super::call::{Call, about, unsupported};
use crate::backend::OrBackend;
use crate::graph::Id;
use crate::limits;
use crate::network::warning;
use crate::ops::{Binary, Conv, Norm, Op, PadMode, Pool, Reduction, Unary, Window};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_DEPTH: f64 = 1.673_263_242_354_377_2;

pub(crate) fn identity(call: &mut Call<'_>) -> Result<Id> {
    call.get("self")
}

pub(crate) fn unary(call: &mut Call<'_>, unary: Unary) -> Result<Id> {
    let x = call.get("self")?;
    call.net.unary(unary, x)
}

/// An activation with one setting.
pub(crate) fn tuned(
    call: &mut Call<'_>,
    (name, default): (&str, f64),
    activation: fn(f64) -> Unary,
) -> Result<Id> {
    let setting = call.or(name, default)?;
    unary(call, activation(setting))
}

pub(crate) fn binary(call: &mut Call<'_>, binary: Binary) -> Result<Id> {
    let (a, b) = (call.get("self")?, call.get("other")?);
    call.net.binary(binary, a, b)
}

pub(crate) fn less(call: &mut Call<'_>) -> Result<Id> {
    let (a, b) = (call.get("self")?, call.get("other")?);
    call.net.binary(Binary::Greater, b, a)
}

/// Whether the first of these arguments is no less than the second. With a NaN it is not.
pub(crate) fn at_least(call: &mut Call<'_>, names: [&str; 2]) -> Result<Id> {
    let (a, b) = (call.get(names[0])?, call.get(names[1])?);
    let (greater, equal) =
        (call.net.binary(Binary::Greater, a, b)?, call.net.binary(Binary::Equal, a, b)?);
    call.net.binary(Binary::Add, greater, equal)
}

/// A minimum, as the negative of what `reduce` makes the maximum of the negatives.
pub(crate) fn mirrored(
    call: &mut Call<'_>,
    reduce: fn(&mut Call<'_>, Reduction, Id) -> Result<Id>,
) -> Result<Id> {
    let negated = unary(call, Unary::Neg)?;
    let most = reduce(call, Reduction::Max, negated)?;
    call.net.unary(Unary::Neg, most)
}

/// The mean of every run of so many `rows`.
pub(crate) fn mean_of_rows(call: &mut Call<'_>, x: Id, rows: i64) -> Result<Id> {
    let window = Window { kernel: [rows, 1], ..Window::square(1, 1, 0) };
    call.net.add(Op::Pool(Pool::Average { window, counts_padding: true }), &[x])
}

pub(crate) fn not(call: &mut Call<'_>) -> Result<Id> {
    let x = call.get("self")?;
    call.net.not(x)
}

pub(crate) fn select_where(call: &mut Call<'_>) -> Result<Id> {
    let inputs = [call.get("condition")?, call.get("self")?, call.get("other")?];
    call.net.broadcasting(Op::Where, &inputs)
}

pub(crate) fn power(call: &mut Call<'_>) -> Result<Id> {
    let (x, exponent) = (call.get("self")?, call.get("exponent")?);
    if call.net.graph.varies(exponent) || call.net.rank(exponent) > 0 {
        return call.net.binary(Binary::Power, x, exponent);
    }
    match call.net.evaluate(exponent)?[..] {
        [exponent] => call.net.unary(Unary::Power(exponent), x),
        _ => Err(Error::invalid("`exponent` has no value")),
    }
}

pub(crate) fn clamp(call: &mut Call<'_>) -> Result<Id> {
    let (low, high) = (call.or("min", f64::MIN)?, call.or("max", f64::MAX)?);
    // libtorch refuses a bound that a float cannot hold.
    let [low, high] = [low, high].map(|bound| bound.clamp(f32::MIN.into(), f32::MAX.into()));
    unary(call, Unary::Clamp(low, high))
}

pub(crate) fn gelu(call: &mut Call<'_>) -> Result<Id> {
    match call.or("approximate", String::from("none"))?.as_str() {
        "none" => unary(call, Unary::Gelu),
        "tanh" => unary(call, Unary::GeluByTanh),
        other => Err(unsupported("approximate", other)),
    }
}

pub(crate) fn selu(call: &mut Call<'_>) -> Result<Id> {
    let elu = tuned(call, ("alpha", SELU_DEPTH), Unary::Elu)?;
    let scale = call.or("gamma", SELU_SCALE)?;
    call.net.scaled(elu, scale)
}

pub(crate) fn matmul(call: &mut Call<'_>, second: &str) -> Result<Id> {
    let (a, b) = (call.get("self")?, call.get(second)?);
    call.net.matmul(&call.step.layer, a, b)
}

/// Reads `query`, `key`, `value`, `scale` and any mask.
pub(crate) fn attention(call: &mut Call<'_>) -> Result<Id> {
    call.only("is_causal", 0.0)?;
    let inputs = [call.get("query")?, call.get("key")?, call.get("value")?];
    let usual = (call.net.side(inputs[0], -1)? as f64).powf(-0.5);
    let scale = call.or("scale", usual)?;
    let is_boolean = call.or("boolean_mask", false)?;
    let hides_nothing = |values: Vec<f64>| values.iter().all(|&value| (value != 0.0) == is_boolean);
    let mask = call
        .optional("attn_mask")?
        .filter(|&mask| !call.net.evaluate(mask).is_ok_and(hides_nothing));
    let Some(mut mask) = mask else { return call.net.add(Op::Attention(scale), &inputs) };
    if is_boolean {
        let [open, shut] = [call.net.fill(0.0, &[])?, call.net.fill(f64::NEG_INFINITY, &[])?];
        mask = call.net.broadcasting(Op::Where, &[mask, open, shut])?;
    }
    let (queries, keys) =
        (call.net.scaled(inputs[0], scale)?, call.net.transpose(inputs[1], -1, -2)?);
    let scores = call.net.broadcasting(Op::MatMul, &[queries, keys])?;
    let scores = call.net.binary(Binary::Add, scores, mask)?;
    let shares = call.net.add(Op::Softmax(call.net.rank(scores) - 1), &[scores])?;
    call.net.broadcasting(Op::MatMul, &[shares, inputs[2]])
}

/// The numbers from `start` towards `end`, which are floats if any of its arguments is.
pub(crate) fn range(call: &mut Call<'_>) -> Result<Id> {
    let integer = ["start", "end", "step"].iter().all(|name| call.is_integer(name));
    let (start, end, step): (f64, f64, f64) =
        (call.or("start", 0.0)?, call.get("end")?, call.or("step", 1.0)?);
    let count = ((end - start) / step).ceil();
    if !count.is_finite() || count > limits::SETTING_VALUES as f64 {
        return Err(unsupported("start:end:step", format!("{start}:{end}:{step}")));
    }
    let values = Vec::from_iter((0..count as i64).map(|index| start + index as f64 * step));
    let kind = if integer { Kind::Int64 } else { Kind::Float };
    let tensor = Tensor::f_from_slice(&values).and_then(|all| all.f_to_kind(kind)).or_backend()?;
    call.net.stored(Stored { name: String::new(), tensor })
}

pub(crate) fn dropout(call: &mut Call<'_>, x: Id, share: f64, training: bool) -> Result<Id> {
    if !(0.0..=1.0).contains(&share) {
        return Err(Error::invalid(format!("cannot drop a share of {share}")));
    }
    if training && share > 0.0 {
        call.net.warn(warning::TRAINING_MODE);
    }
    call.net.add(Op::Dropout(share), &[x])
}

/// The padding before and after rows and columns that gives an output of `input / stride`.
///
/// The odd pixel goes after.
pub(crate) fn same_padding(call: &Call<'_>, x: Id, window: &Window) -> Result<[[i64; 2]; 2]> {
    window.check()?;
    let sides = [call.net.side(x, -2)?, call.net.side(x, -1)?];
    Ok([0, 1].map(|axis| {
        let last_start = (sides[axis] - 1) / window.stride[axis] * window.stride[axis];
        let total = (last_start + window.span(axis) - sides[axis]).max(0);
        [total / 2, total - total / 2]
    }))
}

/// The rows and columns of a convolution's `kernel`.
pub(crate) fn kernel_size(call: &Call<'_>, kernel: Id) -> Result<[i64; 2]> {
    match call.net.shape(kernel)[..] {
        [_, _, rows, columns] => Ok([rows, columns]),
        _ => Err(Error::Unsupported("only 2-D convolutions are supported".into())),
    }
}

/// A convolution of `x` by `kernel` and the argument `bias`, padded by `pads`, even or not.
pub(crate) fn convolve(
    call: &mut Call<'_>,
    [mut x, kernel]: [Id; 2],
    mut conv: Conv,
    pads: [[i64; 2]; 2],
) -> Result<Id> {
    if pads.iter().all(|[before, after]| before == after) {
        conv.window.padding = pads.map(|[before, _]| before);
    } else {
        x = call.net.pad(x, &pads, PadMode::Constant(0.0))?;
    }
    let inputs: Vec<Id> = [x, kernel].into_iter().chain(call.optional("bias")?).collect();
    call.net.layer(&call.step.layer, Op::Conv(conv), &inputs)
}

/// Normalises `x` by the arguments `weight` and `bias`, of `shape`, and then any `statistics`.
pub(crate) fn normalize(
    call: &mut Call<'_>,
    norm: Norm,
    x: Id,
    shape: &[i64],
    statistics: &[Id],
) -> Result<Id> {
    let mut inputs = vec![x];
    for (name, neutral) in [("weight", 1.0), ("bias", 0.0)] {
        inputs.push(call.optional(name)?.map_or_else(|| call.net.fill(neutral, shape), Ok)?);
    }
    inputs.extend(statistics);
    call.net.add(Op::Norm(norm), &inputs)
}

/// Normalises each image's channels in `groups`, or else one by one.
pub(crate) fn group_norm(
    call: &mut Call<'_>,
    x: Id,
    groups: Option<i64>,
    epsilon: f64,
) -> Result<Id> {
    let channels = call.net.side(x, 1)?;
    normalize(
        call,
        Norm::Group { epsilon, groups: groups.unwrap_or(channels) },
        x,
        &[channels],
        &[],
    )
}

/// Picks along `axis` by the constant tensor `indices`.
pub(crate) fn gather(call: &mut Call<'_>, x: Id, axis: i64, indices: Id) -> Result<Id> {
    // A mask of booleans would otherwise be read as the indices 0 and 1.
    if !call.net.is_integer(indices) {
        return Err(Error::Unsupported("only indices that are whole numbers are supported".into()));
    }
    let values = call.net.evaluate(indices);
    let values = values.map_err(|cause| about("indices", cause))?;
    let values: Vec<i64> = values.into_iter().map(|index| index as i64).collect();
    call.net.gather(x, axis, &values, &call.net.shape(indices))
}
