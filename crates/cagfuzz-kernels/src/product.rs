//! The innermost loop of both convolutions: a few rows times a packed block of filters.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

pub(crate) const LANES: usize = 16;
/// With four vectors a row, their sums fill 24 of AVX-512's registers; with one, 12 of AVX2's.
pub(crate) const ROWS: usize = 6;

/// The shortest run of whole vectors that is also one of whole positions.
pub(crate) fn period(channels: usize) -> usize {
    channels << LANES.ilog2().saturating_sub(channels.trailing_zeros())
}

/// Where a vector of `filters` starts. The last overlaps the one before it, so that it is whole too.
#[inline(always)]
pub(crate) fn first_of(vector: usize, filters: usize) -> usize {
    (vector * LANES).min(filters.saturating_sub(LANES))
}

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

/// Fetches the weights that come next into the cache, a little with each product, so that memory and arithmetic overlap.
pub(crate) struct Ahead {
    next: *const u8,
    /// In bytes.
    step: usize,
}

impl Ahead {
    /// For what lies after `weights`, while those are gone through so many `times`.
    #[inline(always)]
    pub(crate) fn after<T>(weights: &[T], times: usize) -> Self {
        Self { next: weights.as_ptr_range().end.cast(), step: size_of::<T>().div_ceil(times) }
    }

    #[inline(always)]
    fn advance(&mut self) {
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code, reason = "there is no safe way to prefetch")]
        // SAFETY: a prefetch is only a hint, and may name any address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(self.next.cast());
        }
        self.next = self.next.wrapping_add(self.step);
    }
}

/// Adds to each row's `sums` its product with `weights`, which has `WIDE` vectors for each value of a row.
#[inline(always)]
pub(crate) fn accumulate<S: Simd, const WIDE: usize>(
    simd: S,
    mut sums: [[f32x16<S>; WIDE]; ROWS],
    rows: [&[f32]; ROWS],
    weights: &[[Lanes; WIDE]],
    ahead: &mut Ahead,
) -> [[f32x16<S>; WIDE]; ROWS] {
    // Cut to one length, so that the loop has no bounds to check.
    let depth = weights.len();
    let [a, b, c, d, e, f] = rows;
    let rows = [&a[..depth], &b[..depth], &c[..depth], &d[..depth], &e[..depth], &f[..depth]];
    for at in 0..depth {
        ahead.advance();
        for row in 0..ROWS {
            let value = f32x16::splat(simd, rows[row][at]);
            for (sum, weight) in sums[row].iter_mut().zip(&weights[at]) {
                *sum = weight.load(simd).mul_add(value, *sum);
            }
        }
    }
    sums
}
