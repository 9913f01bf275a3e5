//! Operators that treat each value alone.

use cagfuzz_core::Result;
use serde::Serialize;

use super::shape::{Shape, misfit};

/// A function of one value.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum Unary {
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

/// A function of two values. Comparisons give 1 or 0.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum Binary {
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

/// The shape that two of one rank both stretch to.
pub(super) fn broadcast(a: &[i64], b: &[i64]) -> Result<Shape> {
    let stretches = |(&a, &b): (&i64, &i64)| a.min(b) == 1 || a == b;
    if a.len() != b.len() || !a.iter().zip(b).all(stretches) {
        return Err(misfit("broadcasting", &[a, b]));
    }
    Ok(a.iter().zip(b).map(|(&a, &b)| a.max(b)).collect())
}
