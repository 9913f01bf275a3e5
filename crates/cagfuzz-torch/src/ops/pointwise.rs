//! Operators that treat each value alone.

use cagfuzz_core::Result;
use serde::Serialize;
use tch::Tensor;

use super::batch::{Computed, Mode, Shape, misfit};
use crate::backend::uniform;

/// A function of one value.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) enum Unary {
    Relu,
    /// Holds the slope below zero.
    LeakyRelu(f64),
    /// Holds the depth that it tends to below zero.
    Elu(f64),
    Clamp(f64, f64),
    Sigmoid,
    /// `slope * x + offset`, clamped to `[0, 1]`.
    HardSigmoid {
        slope: f64,
        offset: f64,
    },
    HardSwish,
    Silu,
    Mish,
    Softplus,
    Gelu,
    GeluByTanh,
    Tanh,
    Erf,
    Exp,
    Log,
    Abs,
    Neg,
    Power(f64),
    Floor,
    Ceil,
    Truncate,
}

impl Unary {
    pub(super) fn run(self, x: &Tensor) -> Computed {
        match self {
            Self::Relu => x.f_relu(),
            Self::LeakyRelu(slope) => x.f_where_self(&x.f_gt(0.0)?, &x.f_mul_scalar(slope)?),
            Self::Elu(depth) => x.f_where_self(&x.f_gt(0.0)?, &x.f_elu()?.f_mul_scalar(depth)?),
            Self::Clamp(low, high) => x.f_clamp(low, high),
            Self::Sigmoid => x.f_sigmoid(),
            Self::HardSigmoid { slope, offset } => {
                x.f_mul_scalar(slope)?.f_add_scalar(offset)?.f_clamp(0.0, 1.0)
            }
            Self::HardSwish => x.f_hardswish(),
            Self::Silu => x.f_silu(),
            Self::Mish => x.f_mish(),
            Self::Softplus => x.f_softplus(),
            Self::Gelu => x.f_gelu("none"),
            Self::GeluByTanh => x.f_gelu("tanh"),
            Self::Tanh => x.f_tanh(),
            Self::Erf => x.f_erf(),
            Self::Exp => x.f_exp(),
            Self::Log => x.f_log(),
            Self::Abs => x.f_abs(),
            Self::Neg => x.f_neg(),
            Self::Power(exponent) => x.f_pow_tensor_scalar(exponent),
            Self::Floor => x.f_floor(),
            Self::Ceil => x.f_ceil(),
            Self::Truncate => x.f_trunc(),
        }
    }
}

/// A function of two values. Comparisons give 1 or 0.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    /// The first where it is positive, else the product.
    Prelu,
    Power,
    /// Has the sign of the divisor.
    Remainder,
    Equal,
    Greater,
}

impl Binary {
    pub(super) fn run(self, a: &Tensor, b: &Tensor) -> Computed {
        match self {
            Self::Add => a.f_add(b),
            Self::Sub => a.f_sub(b),
            Self::Mul => a.f_mul(b),
            Self::Div => a.f_div(b),
            Self::Max => a.f_maximum(b),
            Self::Min => a.f_minimum(b),
            Self::Prelu => a.f_where_self(&a.f_gt(0.0)?, &a.f_mul(b)?),
            Self::Power => a.f_pow(b),
            Self::Remainder => a.f_remainder_tensor(b),
            Self::Equal => a.f_eq_tensor(b)?.f_to_kind(a.f_kind()?),
            Self::Greater => a.f_gt_tensor(b)?.f_to_kind(a.f_kind()?),
        }
    }
}

/// The shape that two of one rank both stretch to.
pub(super) fn broadcast(a: &[i64], b: &[i64]) -> Result<Shape> {
    let stretches = |(&a, &b): (&i64, &i64)| a.min(b) == 1 || a == b;
    if a.len() != b.len() || !a.iter().zip(b).all(stretches) {
        return Err(misfit("broadcasting", &[a, b]));
    }
    Ok(a.iter().zip(b).map(|(&a, &b)| a.max(b)).collect())
}

pub(super) fn dropout(x: &Tensor, share: f64, mode: &mut Mode<'_>) -> Computed {
    let Mode::Training(rng) = mode else {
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
        let dropped = dropout(&ones, 0.2, &mut Mode::Training(&mut RngKey::new(0).rng())).unwrap();
        assert_abs_diff_eq!(dropped.max().double_value(&[]), 1.25, epsilon = 1e-6);
        assert_abs_diff_eq!(dropped.mean(None).double_value(&[]), 1.0, epsilon = 0.015);
    }
}
