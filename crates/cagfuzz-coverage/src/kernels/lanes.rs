//! What the kernels share: loads of 16 values, and the check for NaN and infinity.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16, u32x16};

pub(super) const LANES: usize = 16;

/// The 16 values from `at` on, with zeros past the end.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> f32x16<S> {
    match values.get(at..at + LANES) {
        Some(lanes) => f32x16::from_slice(simd, lanes),
        None => f32x16::load_array(simd, padded(&values[at..])),
    }
}

#[cold]
fn padded(values: &[f32]) -> [f32; LANES] {
    let mut lanes = [0.0; LANES];
    lanes[..values.len()].copy_from_slice(values);
    lanes
}

/// A mask of the lowest `count` bits, or of all 64.
#[inline(always)]
pub(super) fn low_bits(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

/// The first `count` lanes.
#[inline(always)]
pub(super) fn first_lanes<S: Simd>(simd: S, count: usize) -> mask32x16<S> {
    mask32x16::from_bitmask(simd, low_bits(count.min(LANES)))
}

/// The positions of a mask's set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

/// Asks for memory ahead of its use. The processor does not see short runs from several rows coming.
#[inline(always)]
#[allow(unsafe_code, unused_unsafe, reason = "the intrinsic is safe only in newer Rust")]
pub(super) fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault at any address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

/// Remembers whether it has seen a NaN or an infinity.
pub(super) struct Probe<S: Simd>(u32x16<S>);

impl<S: Simd> Probe<S> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        Self(u32x16::splat(simd, 0))
    }

    /// A finite value minus itself has no bit set; any other gives a NaN.
    #[inline(always)]
    #[allow(clippy::eq_op, reason = "the difference is not always 0")]
    pub(super) fn see(&mut self, values: f32x16<S>) {
        self.0 |= (values - values).to_bits();
    }

    #[inline(always)]
    pub(super) fn join(&mut self, other: Self) {
        self.0 |= other.0;
    }

    #[inline(always)]
    pub(super) fn all_finite(&self) -> bool {
        self.0.simd_eq(0).all_true()
    }
}

/// Whether no value is a NaN or an infinity.
pub(crate) fn all_finite(level: Level, values: &[f32]) -> bool {
    dispatch!(level, simd => {
        let (blocks, tail) = values.as_chunks::<LANES>();
        let mut probe = Probe::new(simd);
        for block in blocks {
            probe.see(f32x16::load_array_ref(simd, block));
        }
        probe.all_finite() && tail.iter().all(|value| value.is_finite())
    })
}
