//! Convolution as it is defined, but with no product for padding, which is most of a small image's window.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::pointwise::store;
use crate::product::{Ahead, LANES, ROWS, accumulate, first_of};
use crate::regions::{Region, regions};
use crate::{Convolution, Geometry};

/// Up to this many vectors of weights stay in the cache beside their input.
const FEW_WEIGHTS: usize = 2048;

#[inline(always)]
pub(crate) fn run<S: Simd, const WIDE: usize>(
    simd: S,
    convolution: &Convolution,
    images: &[f32],
    output: &mut [f32],
) {
    let Convolution { geometry, filters, then, .. } = *convolution;
    let Geometry { image, channels, window, .. } = geometry;
    let regions = regions(&geometry, images.len() / geometry.image_values(), filters);
    let mut groups = Vec::new();
    for region in &regions {
        groups.extend(region.places.chunks(ROWS).map(|places| (region, places)));
    }
    // All filters pass over a few positions while those are in the cache. Many weights need more positions to repay their reading.
    let together = if convolution.weights.len() <= FEW_WEIGHTS { 8 } else { 64 };
    for groups in groups.chunks(together) {
        for (first_vector, weights, bias) in convolution.blocks::<WIDE>() {
            let mut start = [f32x16::splat(simd, 0.0); WIDE];
            for (start, bias) in start.iter_mut().zip(bias) {
                *start = bias.load(simd);
            }
            let mut ahead = Ahead::after(weights, groups.len());
            for &(Region { inside: [rows, columns], .. }, places) in groups {
                let mut sums = [start; ROWS];
                for (line, row) in rows.clone().enumerate() {
                    // A last group that is short repeats a place.
                    let mut lines = [images; ROWS];
                    for (at, values) in lines.iter_mut().enumerate() {
                        let [from, _] = places[at.min(places.len() - 1)];
                        *values = &images[from + line * image[1] * channels..];
                    }
                    let weights = &weights[(row * window[1] + columns.start) * channels..];
                    sums = accumulate(
                        simd,
                        sums,
                        lines,
                        &weights[..columns.len() * channels],
                        &mut ahead,
                    );
                }
                for (&[_, to], sums) in places.iter().zip(sums) {
                    for (vector, sum) in sums.into_iter().enumerate() {
                        let to = to + first_of(first_vector + vector, filters);
                        store(then.of(simd, sum), &mut output[to..to + filters.min(LANES)]);
                    }
                }
            }
        }
    }
}
