//! ONNX's layers and activations.

use cagfuzz_core::{Error, Result};

use crate::graph::Id;
use crate::import::{Call, common, unsupported};
use crate::network::warning;
use crate::ops::{Binary, Conv, Norm, Op, PadMode, Pool, Reduction, Unary, Window};

const EPSILON: f64 = 1e-5;

/// The padding before and after rows, then columns.
type Pads = [[i64; 2]; 2];

/// A window of `kernel` with no padding, and the padding that it is to have.
fn window(call: &mut Call<'_>, x: Id, kernel: [i64; 2]) -> Result<(Window, Pads)> {
    let (stride, dilation) = (call.or("strides", [1, 1])?, call.or("dilations", [1, 1])?);
    let window = Window { kernel, stride, dilation, ..Window::square(1, 1, 0) };
    window.check()?;
    let [top @ (0..), left @ (0..), bottom @ (0..), right @ (0..)] =
        <[i64; 4]>::try_from(call.or("pads", vec![0; 4])?).unwrap_or([-1; 4])
    else {
        return Err(Error::invalid("`pads` must be four numbers of 0 or more"));
    };
    let stated = [[top, bottom], [left, right]];
    let pads = match call.or("auto_pad", String::from("NOTSET"))?.as_str() {
        "NOTSET" => stated,
        _ if stated != [[0; 2]; 2] => return Err(Error::invalid("has `pads` and `auto_pad`")),
        "VALID" => stated,
        "SAME_UPPER" => common::same_padding(call, x, &window)?,
        "SAME_LOWER" => common::same_padding(call, x, &window)?.map(|[less, more]| [more, less]),
        other => return Err(unsupported("auto_pad", other)),
    };
    Ok((window, pads))
}

pub(super) fn conv(call: &mut Call<'_>) -> Result<Id> {
    let (x, kernel) = (call.get("self")?, call.get("weight")?);
    let size = common::kernel_size(call, kernel)?;
    let size = call.or("kernel_shape", size)?;
    let (window, pads) = window(call, x, size)?;
    let groups = call.or("group", 1)?;
    common::convolve(call, [x, kernel], Conv { window, groups }, pads)
}

/// A pool's input and window. Padding that libtorch's pools cannot do is returned apart.
fn pooling(call: &mut Call<'_>) -> Result<(Id, Window, Option<Pads>)> {
    let (x, kernel) = (call.get("self")?, call.get("kernel_shape")?);
    let (mut window, pads) = window(call, x, kernel)?;
    window.ceil = call.or("ceil_mode", false)?;
    if (0..2).all(|axis| pads[axis][0] == pads[axis][1] && pads[axis][0] <= kernel[axis] / 2) {
        window.padding = pads.map(|[both, _]| both);
        return Ok((x, window, None));
    }
    Ok((x, window, Some(pads)))
}

/// Pools `x` after padding it with `value`.
fn pool_padded(
    call: &mut Call<'_>,
    x: Id,
    (window, pads): (Window, Pads),
    value: f64,
    pool: Pool,
) -> Result<Id> {
    let padded = call.net.pad(x, &pads, PadMode::Constant(value))?;
    let mut pooled = call.net.add(Op::Pool(pool), &[padded])?;
    // In ceil mode, a window that starts in the padding after the image does not count.
    for (axis, at) in [(0, 2), (1, 3)].into_iter().filter(|_| window.ceil) {
        let starts = (pads[axis][0] + call.net.side(x, at)? - 1) / window.stride[axis] + 1;
        pooled = call.net.slice(pooled, at, [0, starts, 1])?;
    }
    Ok(pooled)
}

pub(super) fn max_pool(call: &mut Call<'_>) -> Result<Id> {
    // This orders the indices, an output that is not supported.
    call.skip("storage_order");
    let (x, window, pads) = pooling(call)?;
    match pads {
        Some(pads) => pool_padded(call, x, (window, pads), f64::NEG_INFINITY, Pool::Max(window)),
        None => call.net.add(Op::Pool(Pool::Max(window)), &[x]),
    }
}

pub(super) fn average_pool(call: &mut Call<'_>) -> Result<Id> {
    let counts_padding = call.or("count_include_pad", false)?;
    let (x, window, pads) = pooling(call)?;
    let pool = Pool::Average { window, counts_padding };
    let Some(pads) = pads else {
        return call.net.add(Op::Pool(pool), &[x]);
    };
    let pooled = pool_padded(call, x, (window, pads), 0.0, pool)?;
    if counts_padding {
        return Ok(pooled);
    }
    let ones = call.net.fill(1.0, &[1, 1, call.net.side(x, 2)?, call.net.side(x, 3)?])?;
    let share_inside = pool_padded(call, ones, (window, pads), 0.0, pool)?;
    call.net.binary(Binary::Div, pooled, share_inside)
}

pub(super) fn global_pool(call: &mut Call<'_>, how: Reduction) -> Result<Id> {
    let x = call.get("self")?;
    let positions: Vec<i64> = (2..call.net.rank(x).max(3) as i64).collect();
    call.net.reduce(how, x, &positions, true)
}

pub(super) fn gemm(call: &mut Call<'_>) -> Result<Id> {
    let (mut x, mut matrix) = (call.get("self")?, call.get("weight")?);
    if call.or("transA", false)? {
        x = call.net.permute(x, &[1, 0])?;
    }
    if !call.or("transB", false)? {
        matrix = call.net.permute(matrix, &[1, 0])?;
    }
    let (alpha, beta) = (call.or("alpha", 1.0)?, call.or("beta", 1.0)?);
    let matrix = call.net.scaled(matrix, alpha)?;
    let bias = call.optional("bias")?.map(|bias| call.net.scaled(bias, beta)).transpose()?;
    call.net.linear(&call.step.layer, x, matrix, bias)
}

pub(super) fn attention(call: &mut Call<'_>) -> Result<Id> {
    call.only("softcap", 0.0)?;
    call.only("left_window_size", -1.0)?;
    call.only("right_window_size", -1.0)?;
    // This describes an output that is not supported.
    call.skip("qk_matmul_output_mode");
    common::attention(call)
}

pub(super) fn batch_norm(call: &mut Call<'_>) -> Result<Id> {
    call.only("spatial", 1.0)?;
    // Before opset 14, extra outputs were the sign of training.
    if call.or("training_mode", call.step.outputs.len() > 1)? {
        call.net.warn(warning::TRAINING_MODE);
    }
    let (x, statistics) = (call.get("self")?, [call.get("mean")?, call.get("var")?]);
    // ONNX's momentum is the share kept; libtorch's is the share replaced.
    let (epsilon, momentum) = (call.or("epsilon", EPSILON)?, 1.0 - call.or("momentum", 0.9)?);
    let channels = [call.net.side(x, 1)?];
    common::normalize(call, Norm::Batch { epsilon, momentum }, x, &channels, &statistics)
}

pub(super) fn layer_norm(call: &mut Call<'_>) -> Result<Id> {
    // The precision of the statistics, which is 32 bits here.
    call.skip("stash_type");
    let (x, axis, epsilon) =
        (call.get("self")?, call.or("axis", -1)?, call.or("epsilon", EPSILON)?);
    let (shape, first) = (call.net.shape(x), call.net.axis(x, axis)?);
    let mut inputs = vec![x];
    for (name, neutral) in [("weight", 1.0), ("bias", 0.0)] {
        let weight = call.optional(name)?.map_or_else(|| call.net.fill(neutral, &[]), Ok)?;
        inputs.push(call.net.expand(weight, &shape[first..])?);
    }
    call.net.add(Op::Norm(Norm::Layer { epsilon }), &inputs)
}

pub(super) fn group_norm(call: &mut Call<'_>) -> Result<Id> {
    call.skip("stash_type");
    let (x, epsilon) = (call.get("self")?, call.or("epsilon", EPSILON)?);
    let groups = call.optional("num_groups")?;
    common::group_norm(call, x, groups, epsilon)
}

/// Divides each value by a power of the mean square of the channels around it.
pub(super) fn local_response_norm(call: &mut Call<'_>) -> Result<Id> {
    let (x, size): (Id, i64) = (call.get("self")?, call.get("size")?);
    let (alpha, beta, bias): (f64, f64, f64) =
        (call.or("alpha", 1e-4)?, call.or("beta", 0.75)?, call.or("bias", 1.0)?);
    let squares = call.net.unary(Unary::Power(2.0), x)?;
    let squares =
        call.net.reshape(squares, &[call.net.side(x, 0)?, 1, call.net.side(x, 1)?, -1])?;
    let squares =
        call.net.pad(squares, &[[(size - 1) / 2, size / 2], [0, 0]], PadMode::Constant(0.0))?;
    let means = common::mean_of_rows(call, squares, size)?;
    let means = call.net.reshape(means, &call.net.shape(x))?;
    let scaled = call.net.scaled(means, alpha)?;
    let base = call.net.with_scalar(Binary::Add, scaled, bias)?;
    let factor = call.net.unary(Unary::Power(-beta), base)?;
    call.net.binary(Binary::Mul, x, factor)
}

pub(super) fn dropout(call: &mut Call<'_>) -> Result<Id> {
    call.skip("seed");
    let (x, share) = (call.get("self")?, call.or("ratio", 0.5)?);
    let training = call.or("training_mode", false)?;
    common::dropout(call, x, share, training)
}

pub(super) fn softmax(call: &mut Call<'_>, op: fn(usize) -> Op) -> Result<Id> {
    let x = call.get("self")?;
    if call.opset >= 13 {
        let axis = call.or("axis", -1)?;
        return call.net.add(op(call.net.axis(x, axis)?), &[x]);
    }
    // Earlier, it covered all axes from `axis` on.
    let axis = call.or("axis", 1)?;
    let flat = call.net.regroup(x, axis, -1, &[-1])?;
    let shares = call.net.add(op(call.net.rank(flat) - 1), &[flat])?;
    call.net.reshape(shares, &call.net.shape(x))
}

pub(super) fn hard_sigmoid(call: &mut Call<'_>) -> Result<Id> {
    let (slope, offset) = (call.or("alpha", 0.2)?, call.or("beta", 0.5)?);
    common::unary(call, Unary::HardSigmoid { slope, offset })
}
