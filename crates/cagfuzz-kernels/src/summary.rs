//! All that a tap needs of a layer's output, in one reading.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use crate::Kernels;
use crate::product::{LANES, period};

/// Rows that are added up by themselves first, which keeps the rounding of long sums small.
const RUN: usize = 64;

impl Kernels {
    /// Fills `means` with those of the channels of one image, and returns its least and greatest value.
    /// A NaN shows in its channel's mean, and perhaps not in these two.
    pub fn summarise(self, image: &[f32], means: &mut [f32]) -> [f32; 2] {
        let channels = means.len();
        assert!(image.len().is_multiple_of(channels));
        means.fill(0.0);
        let period = period(channels);
        let (whole, rest) = image.split_at(image.len() / period * period);
        let mut extremes =
            dispatch!(self.level, simd => add_up(simd, whole, period / LANES, means));
        for position in rest.chunks_exact(channels) {
            for (sum, &value) in means.iter_mut().zip(position) {
                *sum += value;
                extremes = [extremes[0].min(value), extremes[1].max(value)];
            }
        }
        let positions = (image.len() / channels) as f32;
        means.iter_mut().for_each(|sum| *sum /= positions);
        extremes
    }
}

/// Takes `values` as rows of `vectors` vectors.
#[inline(always)]
fn add_up<S: Simd>(simd: S, values: &[f32], vectors: usize, sums: &mut [f32]) -> [f32; 2] {
    let mut least = f32x16::splat(simd, f32::INFINITY);
    let mut most = f32x16::splat(simd, f32::NEG_INFINITY);
    for rows in values.as_chunks::<LANES>().0.chunks(RUN * vectors) {
        let mut channel = 0;
        for vector in 0..vectors {
            let mut sum = f32x16::splat(simd, 0.0);
            for lanes in rows[vector..].iter().step_by(vectors) {
                let lanes = f32x16::load_array_ref(simd, lanes);
                (sum, least, most) = (sum + lanes, least.min(lanes), most.max(lanes));
            }
            if let Some(sums) = sums.get_mut(channel..channel + LANES) {
                (f32x16::from_slice(simd, sums) + sum).store_slice(sums);
            } else {
                for (lane, value) in sum.as_array().iter().enumerate() {
                    sums[(channel + lane) % sums.len()] += value;
                }
            }
            channel = (channel + LANES) % sums.len();
        }
    }
    [least.reduce_min(), most.reduce_max()]
}
