//! Operators that move values about.

use cagfuzz_graph::ops::{Pad, PadMode, Resize, Slice};
use tch::{TchError, Tensor};

use super::batch::{Computed, behind_batch, merged};

pub(super) fn slice(slice: &Slice, x: &Tensor) -> Computed {
    x.f_slice(behind_batch(slice.axis), slice.start, slice.end, slice.step)
}

pub(super) fn pad(pad: &Pad, x: &Tensor) -> Computed {
    let last_first: Vec<i64> = pad.amounts.iter().rev().flatten().copied().collect();
    let mode = match pad.mode {
        PadMode::Constant(value) => return x.f_pad(last_first, "constant", value),
        PadMode::Reflect => "reflect",
        PadMode::Replicate => "replicate",
        PadMode::Circular => "circular",
    };
    merged(x, |x| x.f_pad(&last_first[..4], mode, None))
}

pub(super) fn permute(x: &Tensor, order: &[usize]) -> Computed {
    let order = order.iter().copied().map(behind_batch);
    x.f_permute([0].into_iter().chain(order).collect::<Vec<_>>())
}

pub(super) fn gather(x: &Tensor, axis: usize, indices: &[i64]) -> Computed {
    x.f_index_select(behind_batch(axis), &Tensor::f_from_slice(indices)?.f_to_device(x.device())?)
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

pub(super) fn resize(resize: &Resize, x: &Tensor) -> Computed {
    let axis = behind_batch(resize.axis);
    let from = x.size()[axis as usize];
    let matrix = Tensor::f_from_slice(&resize.matrix(from))?.f_view([from, resize.size])?;
    x.f_movedim([axis], [-1])?.f_matmul(&matrix.f_to_device(x.device())?)?.f_movedim([-1], [axis])
}
