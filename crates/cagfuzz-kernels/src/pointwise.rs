//! Arithmetic on each value alone.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use crate::product::{LANES, period};
use crate::{Activation, Kernels};

impl Kernels {
    /// Fills `output` with `x * scale + shift`, where those two hold a value for each channel.
    pub fn affine(
        self,
        x: &[f32],
        [scale, shift]: [&[f32]; 2],
        then: Activation,
        output: &mut [f32],
    ) {
        assert!(x.len() == output.len() && scale.len() == shift.len());
        // A long row keeps the loop's overhead small where channels are few.
        let row = period(scale.len()) * (256 / period(scale.len())).max(1);
        let [scale, shift] = [scale, shift].map(|values| values.repeat(row / values.len()));
        dispatch!(self.level, simd => {
            for (x, output) in x.chunks(row).zip(output.chunks_mut(row)) {
                let terms = scale.as_chunks::<LANES>().0.iter().zip(shift.as_chunks::<LANES>().0);
                for ((x, output), (scale, shift)) in x.chunks(LANES).zip(output.chunks_mut(LANES)).zip(terms) {
                    let [scale, shift] = [f32x16::load_array_ref(simd, scale), f32x16::load_array_ref(simd, shift)];
                    store(then.of(simd, load(simd, x).mul_add(scale, shift)), output);
                }
            }
        });
    }

    /// Fills `output` with `a + b`.
    pub fn add(self, [a, b]: [&[f32]; 2], then: Activation, output: &mut [f32]) {
        assert!(a.len() == output.len() && b.len() == output.len());
        dispatch!(self.level, simd => {
            for ((a, b), output) in a.chunks(LANES).zip(b.chunks(LANES)).zip(output.chunks_mut(LANES)) {
                store(then.of(simd, load(simd, a) + load(simd, b)), output);
            }
        });
    }
}

/// A vector of up to 16 values.
#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32]) -> f32x16<S> {
    if let Some(whole) = values.first_chunk() {
        return f32x16::load_array_ref(simd, whole);
    }
    f32x16::load_array(simd, load_part(values))
}

#[inline(never)]
fn load_part(values: &[f32]) -> [f32; LANES] {
    std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))
}

/// Writes as many lanes as fit.
#[inline(always)]
pub(crate) fn store<S: Simd>(vector: f32x16<S>, output: &mut [f32]) {
    match output.first_chunk_mut() {
        Some(whole) => vector.store_array(whole),
        None => store_part(vector.to_array(), output),
    }
}

/// Kept apart, or the compiler makes every store a call to `memcpy`.
#[inline(never)]
fn store_part(lanes: [f32; LANES], output: &mut [f32]) {
    output.copy_from_slice(&lanes[..output.len()]);
}
