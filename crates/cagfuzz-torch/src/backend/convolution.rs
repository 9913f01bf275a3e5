use tch::{TchError, Tensor};

/// Where a 2-D convolution's kernel is laid on its input.
#[derive(Debug, Clone, Copy)]
pub struct Placing {
    /// Rows and columns from one window to the next.
    pub stride: [i64; 2],
    /// Zeros on each side.
    pub padding: [i64; 2],
    /// Rows and columns between a window's points.
    pub dilation: [i64; 2],
    /// Sets of channels that are convolved apart.
    pub groups: i64,
    /// Whether it spreads each value over a window instead.
    pub transposed: bool,
}

/// Convolves in full 32-bit precision. By default cuDNN rounds to TF32's 10 bits, which moves logits by
/// more than the margin that a finding needs, and tch has no switch for that but this operator's argument.
pub fn convolve(
    x: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    placing: Placing,
) -> Result<Tensor, TchError> {
    let Placing { stride, padding, dilation, groups, transposed } = placing;
    let (benchmark, deterministic, cudnn, tf32) = (false, true, true, false);
    x.f_internal_convolution(
        kernel,
        bias,
        stride,
        padding,
        dilation,
        transposed,
        [0, 0],
        groups,
        benchmark,
        deterministic,
        cudnn,
        tf32,
    )
}
