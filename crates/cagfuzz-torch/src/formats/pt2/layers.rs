//! aten's layers and activations.

use cagfuzz_core::{Error, Result};

use super::tensors::stays_float;
use crate::graph::Id;
use crate::import::{Arg, Call, common, unsupported};
use crate::network::warning;
use crate::ops::{Binary, Conv, Norm, Op, Pool, Unary, Window};

const EPSILON: f64 = 1e-5;

pub(super) fn conv(call: &mut Call<'_>) -> Result<Id> {
    call.only("transposed", 0.0)?;
    call.only("output_padding", 0.0)?;
    let (x, kernel) = (call.get("self")?, call.get("weight")?);
    let window = Window {
        kernel: common::kernel_size(call, kernel)?,
        stride: call.or("stride", [1, 1])?,
        dilation: call.or("dilation", [1, 1])?,
        ..Window::square(1, 1, 0)
    };
    let by_name = |(name, arg): &(String, Arg)| name == "padding" && matches!(arg, Arg::Text(_));
    let pads = if call.step.args.iter().any(by_name) {
        match call.get::<String>("padding")?.as_str() {
            "valid" => [[0; 2]; 2],
            "same" => common::same_padding(call, x, &window)?,
            other => return Err(unsupported("padding", other)),
        }
    } else {
        call.or("padding", [0, 0])?.map(|both| [both; 2])
    };
    let groups = call.or("groups", 1)?;
    common::convolve(call, [x, kernel], Conv { window, groups }, pads)
}

pub(super) fn linear(call: &mut Call<'_>) -> Result<Id> {
    let (x, matrix, bias) = (call.get("self")?, call.get("weight")?, call.optional("bias")?);
    call.net.linear(&call.step.layer, x, matrix, bias)
}

pub(super) fn addmm(call: &mut Call<'_>) -> Result<Id> {
    call.only("alpha", 1.0)?;
    call.only("beta", 1.0)?;
    let (bias, x, matrix) = (call.get("self")?, call.get("mat1")?, call.get("mat2")?);
    let matrix = call.net.permute(matrix, &[1, 0])?;
    call.net.linear(&call.step.layer, x, matrix, Some(bias))
}

pub(super) fn attention(call: &mut Call<'_>) -> Result<Id> {
    call.only("enable_gqa", 0.0)?;
    if call.or("dropout_p", 0.0)? > 0.0 {
        call.net.warn(warning::TRAINING_MODE);
    }
    common::attention(call)
}

pub(super) fn batch_norm(call: &mut Call<'_>) -> Result<Id> {
    let (x, training) = (call.get("self")?, call.or("training", false)?);
    let (epsilon, momentum) = (call.get("eps")?, call.get("momentum")?);
    let (Some(mean), Some(variance)) =
        (call.optional("running_mean")?, call.optional("running_var")?)
    else {
        // Instance norm decomposes to this, with the batch moved in among the channels.
        call.net
            .warn("A BatchNorm layer keeps no statistics, so it uses those of each image alone.");
        return common::group_norm(call, x, None, epsilon);
    };
    if training {
        call.net.warn(warning::TRAINING_MODE);
    }
    let channels = [call.net.side(x, 1)?];
    common::normalize(call, Norm::Batch { epsilon, momentum }, x, &channels, &[mean, variance])
}

pub(super) fn layer_norm(call: &mut Call<'_>) -> Result<Id> {
    let (x, shape): (Id, Vec<i64>) = (call.get("self")?, call.get("normalized_shape")?);
    let epsilon = call.or("eps", EPSILON)?;
    common::normalize(call, Norm::Layer { epsilon }, x, &shape, &[])
}

pub(super) fn group_norm(call: &mut Call<'_>, groups: &str) -> Result<Id> {
    // These only repeat the input's shape.
    ["N", "C", "HxW"].into_iter().for_each(|name| call.skip(name));
    let (x, groups, epsilon) = (call.get("self")?, call.get(groups)?, call.or("eps", EPSILON)?);
    common::group_norm(call, x, Some(groups), epsilon)
}

pub(super) fn instance_norm(call: &mut Call<'_>) -> Result<Id> {
    call.only("use_input_stats", 1.0)?;
    call.skip("momentum");
    let (x, epsilon) = (call.get("self")?, call.get("eps")?);
    common::group_norm(call, x, None, epsilon)
}

fn pooling_window(call: &mut Call<'_>) -> Result<Window> {
    let kernel = call.get("kernel_size")?;
    let stride = match call.or::<Vec<i64>>("stride", Vec::new())?[..] {
        [] => kernel,
        [both] => [both; 2],
        [rows, columns] => [rows, columns],
        _ => return Err(Error::invalid("`stride` must be two numbers")),
    };
    let (padding, dilation) = (call.or("padding", [0, 0])?, call.or("dilation", [1, 1])?);
    Ok(Window { kernel, stride, padding, dilation, ceil: call.or("ceil_mode", false)? })
}

pub(super) fn max_pool(call: &mut Call<'_>) -> Result<Id> {
    let (x, window) = (call.get("self")?, pooling_window(call)?);
    call.net.add(Op::Pool(Pool::Max(window)), &[x])
}

pub(super) fn average_pool(call: &mut Call<'_>) -> Result<Id> {
    let (x, window) = (call.get("self")?, pooling_window(call)?);
    let counts_padding = call.or("count_include_pad", true)?;
    call.net.add(Op::Pool(Pool::Average { window, counts_padding }), &[x])
}

/// The 3-D pool that `LocalResponseNorm` becomes, whose window has only a depth.
pub(super) fn average_over_channels(call: &mut Call<'_>) -> Result<Id> {
    let (x, kernel): (Id, Vec<i64>) = (call.get("self")?, call.get("kernel_size")?);
    let (&[depth, 1, 1], &[batch, 1, channels, height, width], [1, 1, 1]) =
        (&kernel[..], &call.net.shape(x)[..], &call.get::<Vec<i64>>("stride")?[..])
    else {
        return Err(unsupported("kernel_size", format!("{kernel:?}")));
    };
    call.only("padding", 0.0)?;
    ["ceil_mode", "count_include_pad"].into_iter().for_each(|name| call.skip(name));
    let rows = call.net.reshape(x, &[batch, 1, channels, -1])?;
    let means = common::mean_of_rows(call, rows, depth)?;
    call.net.reshape(means, &[batch, 1, -1, height, width])
}

pub(super) fn adaptive_pool(call: &mut Call<'_>, pool: fn([i64; 2]) -> Pool) -> Result<Id> {
    let (x, size) = (call.get("self")?, call.get("output_size")?);
    call.net.add(Op::Pool(pool(size)), &[x])
}

/// As Swin pools its tokens.
pub(super) fn token_pool(call: &mut Call<'_>) -> Result<Id> {
    let (x, [length, _]): (Id, [i64; 2]) = (call.get("self")?, call.get("output_size")?);
    let column = call.net.unsqueeze(x, &[-1])?;
    let pooled = call.net.add(Op::Pool(Pool::AdaptiveAverage([length, 1])), &[column])?;
    call.net.squeeze(pooled, &[-1])
}

pub(super) fn dropout(call: &mut Call<'_>) -> Result<Id> {
    let (x, share, training) = (call.get("self")?, call.get("p")?, call.or("train", true)?);
    common::dropout(call, x, share, training)
}

pub(super) fn softmax(call: &mut Call<'_>, op: fn(usize) -> Op) -> Result<Id> {
    stays_float(call)?;
    call.skip("half_to_float");
    let (x, axis) = (call.get("self")?, call.get("dim")?);
    call.net.add(op(call.net.axis(x, axis)?), &[x])
}

pub(super) fn prelu(call: &mut Call<'_>) -> Result<Id> {
    let (x, slopes) = (call.get("self")?, call.get("weight")?);
    let mut per_channel = vec![1; call.net.rank(x).max(2) - 1];
    per_channel[0] = -1;
    let slopes = call.net.reshape(slopes, &per_channel)?;
    call.net.binary(Binary::Prelu, x, slopes)
}

pub(super) fn elu(call: &mut Call<'_>) -> Result<Id> {
    call.only("input_scale", 1.0)?;
    let (elu, scale) = (common::tuned(call, ("alpha", 1.0), Unary::Elu)?, call.or("scale", 1.0)?);
    call.net.scaled(elu, scale)
}

/// The logarithm of sigmoid(x) is -softplus(-x).
pub(super) fn log_sigmoid(call: &mut Call<'_>) -> Result<Id> {
    let negated = common::unary(call, Unary::Neg)?;
    let surprise = call.net.unary(Unary::Softplus, negated)?;
    call.net.unary(Unary::Neg, surprise)
}

pub(super) fn softplus(call: &mut Call<'_>) -> Result<Id> {
    call.only("beta", 1.0)?;
    call.only("threshold", 20.0)?;
    common::unary(call, Unary::Softplus)
}

pub(super) fn hardtanh(call: &mut Call<'_>) -> Result<Id> {
    let (low, high) = (call.or("min_val", -1.0)?, call.or("max_val", 1.0)?);
    common::unary(call, Unary::Clamp(low, high))
}
