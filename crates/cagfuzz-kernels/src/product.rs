//! The innermost loop of both convolutions: a few rows times a packed block of filters.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

pub(crate) const LANES: usize = 16;
/// With four vectors a row, their sums fill 24 of AVX-512's registers; with one, 12 of AVX2's.
pub(crate) const ROWS: usize = 6;

/// One value for each of 16 channels.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Lanes(pub(crate) [f32; LANES]);

impl Lanes {
    #[inline(always)]
    pub(crate) fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }
}

/// Adds to each row's `sums` its product with `weights`, which has `WIDE` vectors for each value of a row.
#[inline(always)]
pub(crate) fn accumulate<S: Simd, const WIDE: usize>(
    simd: S,
    mut sums: [[f32x16<S>; WIDE]; ROWS],
    rows: [&[f32]; ROWS],
    weights: &[[Lanes; WIDE]],
) -> [[f32x16<S>; WIDE]; ROWS] {
    // Cut to one length, so that the loop has no bounds to check.
    let depth = weights.len();
    let [a, b, c, d, e, f] = rows;
    let rows = [&a[..depth], &b[..depth], &c[..depth], &d[..depth], &e[..depth], &f[..depth]];
    for at in 0..depth {
        for row in 0..ROWS {
            let value = f32x16::splat(simd, rows[row][at]);
            for (sum, weight) in sums[row].iter_mut().zip(&weights[at]) {
                *sum = weight.load(simd).mul_add(value, *sum);
            }
        }
    }
    sums
}
