//! Convolution of each channel by a filter of its own.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::product::{LANES, first_of};
use crate::regions::{Region, regions};
use crate::{Convolution, Geometry};

/// Positions that share each reading of a weight.
const PLACES: usize = 4;

#[inline(always)]
pub(crate) fn run<S: Simd>(simd: S, convolution: &Convolution, images: &[f32], output: &mut [f32]) {
    let Convolution { geometry, then, .. } = *convolution;
    let Geometry { image, channels, window, .. } = geometry;
    for Region { inside: [rows, columns], places } in
        regions(&geometry, images.len() / geometry.image_values(), channels)
    {
        // Each point of the window that is on the image: its weight's place, and how far on its input lies.
        let point = |row: usize, column: usize| {
            [
                row * window[1] + column,
                ((row - rows.start) * image[1] + column - columns.start) * channels,
            ]
        };
        let points = Vec::from_iter(
            rows.clone().flat_map(|row| columns.clone().map(move |column| point(row, column))),
        );
        let span = points[points.len() - 1][1] + LANES;
        for places in places.chunks(PLACES) {
            for (vector, weights, [bias]) in convolution.blocks::<1>() {
                let first = first_of(vector, channels);
                // All are of one length, so that one check of the bounds serves them all.
                let mut windows = [images; PLACES];
                for (at, values) in windows.iter_mut().enumerate() {
                    *values = &images[places[at.min(places.len() - 1)][0] + first..][..span];
                }
                let mut sums = [bias.load(simd); PLACES];
                for &[point, offset] in &points {
                    let weight = weights[point][0].load(simd);
                    for (sum, values) in sums.iter_mut().zip(windows) {
                        *sum = f32x16::from_slice(simd, &values[offset..][..LANES])
                            .mul_add(weight, *sum);
                    }
                }
                for (&[_, to], sum) in places.iter().zip(sums) {
                    then.of(simd, sum).store_slice(&mut output[to + first..][..LANES]);
                }
            }
        }
    }
}
