//! Operators that treat each value alone.

use cagfuzz_graph::ops::{Binary, Unary};
use tch::Tensor;

use super::batch::{Computed, Mode};
use crate::backend::uniform;

pub(super) fn unary(unary: Unary, x: &Tensor) -> Computed {
    match unary {
        Unary::Relu => x.f_relu(),
        Unary::LeakyRelu(slope) => x.f_where_self(&x.f_gt(0.0)?, &x.f_mul_scalar(slope)?),
        Unary::Elu(depth) => x.f_where_self(&x.f_gt(0.0)?, &x.f_elu()?.f_mul_scalar(depth)?),
        Unary::Clamp(low, high) => x.f_clamp(low, high),
        Unary::Sigmoid => x.f_sigmoid(),
        Unary::HardSigmoid { slope, offset } => {
            x.f_mul_scalar(slope)?.f_add_scalar(offset)?.f_clamp(0.0, 1.0)
        }
        Unary::HardSwish => x.f_hardswish(),
        Unary::Silu => x.f_silu(),
        Unary::Mish => x.f_mish(),
        Unary::Softplus => x.f_softplus(),
        Unary::Gelu => x.f_gelu("none"),
        Unary::GeluByTanh => x.f_gelu("tanh"),
        Unary::Tanh => x.f_tanh(),
        Unary::Erf => x.f_erf(),
        Unary::Exp => x.f_exp(),
        Unary::Log => x.f_log(),
        Unary::Abs => x.f_abs(),
        Unary::Neg => x.f_neg(),
        Unary::Power(exponent) => x.f_pow_tensor_scalar(exponent),
        Unary::Floor => x.f_floor(),
        Unary::Ceil => x.f_ceil(),
        Unary::Truncate => x.f_trunc(),
    }
}

pub(super) fn binary(binary: Binary, a: &Tensor, b: &Tensor) -> Computed {
    match binary {
        Binary::Add => a.f_add(b),
        Binary::Sub => a.f_sub(b),
        Binary::Mul => a.f_mul(b),
        Binary::Div => a.f_div(b),
        Binary::Max => a.f_maximum(b),
        Binary::Min => a.f_minimum(b),
        Binary::Prelu => a.f_where_self(&a.f_gt(0.0)?, &a.f_mul(b)?),
        Binary::Power => a.f_pow(b),
        Binary::Remainder => a.f_remainder_tensor(b),
        Binary::Equal => a.f_eq_tensor(b)?.f_to_kind(a.f_kind()?),
        Binary::Greater => a.f_gt_tensor(b)?.f_to_kind(a.f_kind()?),
    }
}

pub(super) fn dropout(x: &Tensor, share: f64, mode: &mut Mode<'_>) -> Computed {
    let Mode::Training(rng, _) = mode else {
        return Ok(x.shallow_clone());
    };
    let kept = uniform(&x.size(), 0.5, rng)?.f_to_device(x.device())?.f_ge(share - 0.5)?;
    x.f_mul(&kept)?.f_div_scalar((1.0 - share).max(f64::EPSILON))
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::RngKey;

    use super::*;

    #[test]
    fn dropout_zeroes_its_share_and_keeps_the_mean() {
        let ones = Tensor::from_slice(&[1f32; 20_000]);
        let dropped =
            dropout(&ones, 0.2, &mut Mode::Training(&mut RngKey::new(0).rng(), &[].into()))
                .unwrap();
        assert_abs_diff_eq!(dropped.max().double_value(&[]), 1.25, epsilon = 1e-6);
        assert_abs_diff_eq!(dropped.mean(None).double_value(&[]), 1.0, epsilon = 0.015);
    }
}
