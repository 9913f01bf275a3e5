use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

/// What a kernel does to each of its outputs. A NaN stays one.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each is the function of its name")]
pub enum Activation {
    None,
    Relu,
    LeakyRelu(f32),
    Clamp(f32, f32),
    Sigmoid,
    Silu,
    /// Holds the slope and the offset.
    HardSigmoid(f32, f32),
    HardSwish(f32, f32),
}

impl Activation {
    #[inline(always)]
    pub(crate) fn of<S: Simd>(self, simd: S, x: f32x16<S>) -> f32x16<S> {
        let zero = f32x16::splat(simd, 0.0);
        match self {
            Self::None => x,
            Self::Relu => x.simd_lt(zero).select(zero, x),
            Self::LeakyRelu(slope) => x.simd_lt(zero).select(x * slope, x),
            Self::Clamp(low, high) => clamp(simd, x, low, high),
            Self::Sigmoid => f32x16::splat(simd, 1.0) / (exp(simd, -x) + 1.0),
            Self::Silu => x / (exp(simd, -x) + 1.0),
            Self::HardSigmoid(slope, offset) => clamp(simd, x.mul_add(slope, offset), 0.0, 1.0),
            Self::HardSwish(slope, offset) => x * clamp(simd, x.mul_add(slope, offset), 0.0, 1.0),
        }
    }
}

#[inline(always)]
fn clamp<S: Simd>(simd: S, x: f32x16<S>, low: f32, high: f32) -> f32x16<S> {
    let (low, high) = (f32x16::splat(simd, low), f32x16::splat(simd, high));
    let x = x.simd_lt(low).select(low, x);
    x.simd_gt(high).select(high, x)
}

/// As `2^n * e^r`, with a Taylor series for the small remainder. From 88.4 on it is infinite.
#[inline(always)]
fn exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    // Adding it rounds to a whole number, and leaves that number's biased exponent in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    // Only the first part of ln 2 gives an exact product.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = clamp(simd, x, -87.0, 88.8);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    let mut series = r.mul_add(1.0 / 720.0, 1.0 / 120.0);
    for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(r, coefficient);
    }
    series * (rounded.bitcast::<u32x16<S>>() << 23).bitcast::<f32x16<S>>()
}
