//! Convolution as it is defined, but with no product for padding, which is most of a small image's window.

use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::product::{LANES, ROWS, accumulate};
use crate::{Convolution, Geometry};

/// Output positions whose windows have the same part on the image.
struct Region {
    inside: [Range<usize>; 2],
    /// For each position of each image, where that part starts in the input, and where its output goes.
    places: Vec<[usize; 2]>,
}

fn regions(geometry: &Geometry, count: usize, filters: usize) -> Vec<Region> {
    let Geometry { image, channels, stride, padding, .. } = *geometry;
    let output = geometry.output();
    let positions = output.map(|side| Vec::from_iter(0..side));
    let runs = |axis: usize| {
        positions[axis].chunk_by(move |&a, &b| geometry.inside(axis, a) == geometry.inside(axis, b))
    };
    let first =
        |axis: usize, position: usize| (position * stride[axis]).saturating_sub(padding[axis]);
    let region = |rows: &[usize], columns: &[usize]| {
        let mut places = Vec::with_capacity(count * rows.len() * columns.len());
        for (n, &y) in (0..count).flat_map(|n| rows.iter().map(move |y| (n, y))) {
            let (from, to) =
                ((n * image[0] + first(0, y)) * image[1], (n * output[0] + y) * output[1]);
            places.extend(
                columns.iter().map(|&x| [(from + first(1, x)) * channels, (to + x) * filters]),
            );
        }
        Region { inside: [geometry.inside(0, rows[0]), geometry.inside(1, columns[0])], places }
    };
    runs(0).flat_map(|rows| runs(1).map(move |columns| region(rows, columns))).collect()
}

#[inline(always)]
pub(crate) fn run<S: Simd, const WIDE: usize>(
    simd: S,
    convolution: &Convolution,
    images: &[f32],
    output: &mut [f32],
) {
    let Convolution { geometry, filters, .. } = convolution;
    let Geometry { image, channels, window, .. } = *geometry;
    let regions = regions(geometry, images.len() / geometry.image_values(), *filters);
    for (first_filter, weights, bias) in convolution.blocks::<WIDE>() {
        let mut start = [f32x16::splat(simd, 0.0); WIDE];
        for (start, bias) in start.iter_mut().zip(bias) {
            *start = bias.load(simd);
        }
        let wanted = (filters - first_filter).min(WIDE * LANES);
        for Region { inside: [rows, columns], places } in &regions {
            for places in places.chunks(ROWS) {
                let mut sums = [start; ROWS];
                for (line, row) in rows.clone().enumerate() {
                    // A last group that is short repeats a place.
                    let mut lines = [images; ROWS];
                    for (at, values) in lines.iter_mut().enumerate() {
                        let [from, _] = places[at.min(places.len() - 1)];
                        *values = &images[from + line * image[1] * channels..];
                    }
                    let weights = &weights[(row * window[1] + columns.start) * channels..];
                    sums = accumulate(simd, sums, lines, &weights[..columns.len() * channels]);
                }
                for (&[_, to], sums) in places.iter().zip(sums) {
                    store(sums, &mut output[to + first_filter..][..wanted]);
                }
            }
        }
    }
}

#[inline(always)]
fn store<S: Simd, const WIDE: usize>(sums: [f32x16<S>; WIDE], output: &mut [f32]) {
    let (whole, rest) = output.as_chunks_mut::<LANES>();
    for (sum, lanes) in sums.iter().zip(whole) {
        sum.store_array(lanes);
    }
    if !rest.is_empty() {
        rest.copy_from_slice(&sums[WIDE - 1].as_array()[..rest.len()]);
    }
}
