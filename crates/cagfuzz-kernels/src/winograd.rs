//! Winograd's F(4x4, 3x3), after Lavin and Gray (2016): 36 products for a tile of 16 outputs, in place of 144.
//!
//! The polynomials are taken at 0, ±`NEAR`, ±`FAR` and infinity. The textbook's ±1 and ±2 lose more precision.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::product::{Ahead, LANES, Lanes, ROWS, accumulate};
use crate::{Convolution, Geometry};

const NEAR: f32 = 0.625;
const FAR: f32 = 1.5;
/// The side of a tile of outputs, and that of the inputs which it needs.
pub(crate) const TILE: usize = 4;
pub(crate) const SPAN: usize = 6;
pub(crate) const POINTS: usize = SPAN * SPAN;
/// With more pairs of channel and filter, and few tiles an image, reading four times the weights costs more than it saves.
const MANY_PAIRS: usize = 1 << 16;
const FEW_TILES: usize = 4;

/// The tiles that one reading of the weights serves. With few channels, they stay in the first-level cache.
fn tiles_together(channels: usize) -> usize {
    ROWS * (channels / LANES).min(8)
}

pub(crate) fn suits(geometry: &Geometry, filters: usize) -> bool {
    let [height, width] = geometry.output();
    (geometry.window, geometry.stride) == ([3, 3], [1, 1])
        && geometry.channels.is_multiple_of(LANES)
        && filters.is_multiple_of(LANES)
        && height.min(width) >= TILE
        && (geometry.channels * filters <= MANY_PAIRS || height * width > FEW_TILES * TILE * TILE)
}

/// Turns the 9 points of a block of filters into 36.
pub(crate) fn filters(block: &[Lanes]) -> Vec<Lanes> {
    let [near, far] = [NEAR, FAR].map(|point| point * point);
    let spread = |[a, b, c]: [Lanes; 3]| {
        let at = |point: f32, divisor: f32| {
            let value = |lane: usize| a.0[lane] + point * (b.0[lane] + point * c.0[lane]);
            Lanes(std::array::from_fn(|lane| value(lane) / divisor))
        };
        let (inner, outer) = (2.0 * near * (near - far), 2.0 * far * (far - near));
        [at(0.0, near * far), at(NEAR, inner), at(-NEAR, inner), at(FAR, outer), at(-FAR, outer), c]
    };
    let depth = block.len() / 9;
    let mut points = vec![Lanes::default(); POINTS * depth];
    for at in 0..depth {
        let rows = [0, 1, 2].map(|y| spread([0, 1, 2].map(|x| block[(3 * y + x) * depth + at])));
        for x in 0..SPAN {
            for (y, point) in spread([rows[0][x], rows[1][x], rows[2][x]]).into_iter().enumerate() {
                points[(y * SPAN + x) * depth + at] = point;
            }
        }
    }
    points
}

#[inline(always)]
fn to_points<S: Simd>(d: [f32x16<S>; SPAN]) -> [f32x16<S>; SPAN] {
    let (near, far) = (NEAR * NEAR, FAR * FAR);
    let (even_near, odd_near) = (d[2].mul_add(-far, d[4]), d[1].mul_add(-far, d[3]));
    let (even_far, odd_far) = (d[2].mul_add(-near, d[4]), d[1].mul_add(-near, d[3]));
    [
        d[0].mul_add(near * far, d[2].mul_add(-near - far, d[4])),
        odd_near.mul_add(NEAR, even_near),
        odd_near.mul_add(-NEAR, even_near),
        odd_far.mul_add(FAR, even_far),
        odd_far.mul_add(-FAR, even_far),
        d[1].mul_add(near * far, d[3].mul_add(-near - far, d[5])),
    ]
}

#[inline(always)]
fn from_points<S: Simd>(m: [f32x16<S>; SPAN]) -> [f32x16<S>; TILE] {
    let (even_near, odd_near) = (m[1] + m[2], m[1] - m[2]);
    let (even_far, odd_far) = (m[3] + m[4], m[3] - m[4]);
    [
        m[0] + even_near + even_far,
        odd_near.mul_add(NEAR, odd_far * FAR),
        even_near.mul_add(NEAR * NEAR, even_far * (FAR * FAR)),
        odd_near.mul_add(NEAR * NEAR * NEAR, odd_far.mul_add(FAR * FAR * FAR, m[5])),
    ]
}

#[inline(always)]
fn column<T: Copy, const N: usize>(rows: &[[T; N]; SPAN], x: usize) -> [T; SPAN] {
    [rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]]
}

/// An image, and the first row and column of a tile of its output.
type Tile = [usize; 3];

#[inline(always)]
pub(crate) fn run<S: Simd, const WIDE: usize>(
    simd: S,
    convolution: &Convolution,
    images: &[f32],
    output: &mut [f32],
) {
    let Convolution { geometry, filters, then, .. } = convolution;
    let ([height, width], channels) = (geometry.output(), geometry.channels);
    let mut tiles: Vec<Tile> = Vec::new();
    for n in 0..images.len() / geometry.image_values() {
        for y in (0..height).step_by(TILE) {
            tiles.extend((0..width).step_by(TILE).map(|x| [n, y, x]));
        }
    }
    let together = tiles_together(channels).min(tiles.len().next_multiple_of(ROWS)).max(ROWS);
    let mut memory = vec![0f32; together * POINTS * channels + LANES];
    let skipped = memory.as_ptr().align_offset(align_of::<Lanes>()).min(LANES);
    let inputs = &mut memory[skipped..];
    let zero = f32x16::splat(simd, 0.0);
    let mut products = vec![[[zero; WIDE]; POINTS]; together];

    for tiles in tiles.chunks(together) {
        for (&tile, points) in tiles.iter().zip(inputs.chunks_exact_mut(POINTS * channels)) {
            read_tile(simd, geometry, images, tile, points);
        }
        for (first_vector, weights, bias) in convolution.blocks::<WIDE>() {
            for (point, weights) in weights.chunks_exact(channels).enumerate() {
                let mut ahead = Ahead::after(weights, tiles.len().div_ceil(ROWS));
                for first in (0..tiles.len()).step_by(ROWS) {
                    let mut rows = [&*inputs; ROWS];
                    for (row, values) in rows.iter_mut().enumerate() {
                        *values = &inputs[((first + row) * POINTS + point) * channels..];
                    }
                    let sums = accumulate(simd, [[zero; WIDE]; ROWS], rows, weights, &mut ahead);
                    for (products, sums) in products[first..first + ROWS].iter_mut().zip(sums) {
                        products[point] = sums;
                    }
                }
            }
            for (&[n, top, left], products) in tiles.iter().zip(&products) {
                let corner = ((n * height + top) * width + left) * filters + first_vector * LANES;
                for (vector, bias) in bias.iter().enumerate() {
                    let columns = outputs(simd, products, vector);
                    for (x, column) in columns.iter().enumerate().take(width - left) {
                        for (y, &sum) in column.iter().enumerate().take(height - top) {
                            let at = corner + (y * width + x) * filters + vector * LANES;
                            then.of(simd, sum + bias.load(simd))
                                .store_slice(&mut output[at..at + LANES]);
                        }
                    }
                }
            }
        }
    }
}

/// Fills `points`, by point and then channel, from the inputs of one tile.
#[inline(always)]
fn read_tile<S: Simd>(
    simd: S,
    geometry: &Geometry,
    images: &[f32],
    [n, top, left]: Tile,
    points: &mut [f32],
) {
    let Geometry { image: [height, width], channels, padding, .. } = *geometry;
    let (vectors, zero) = (channels / LANES, f32x16::splat(simd, 0.0));
    let (images, points) = (images.as_chunks::<LANES>().0, points.as_chunks_mut::<LANES>().0);
    for vector in 0..vectors {
        let mut rows = [[zero; SPAN]; SPAN];
        for (y, row) in rows.iter_mut().enumerate() {
            // Wrapping puts the padding before the image out of range, like that after it.
            let y = (top + y).wrapping_sub(padding[0]);
            if y < height {
                let mut values = [zero; SPAN];
                for (x, value) in values.iter_mut().enumerate() {
                    let x = (left + x).wrapping_sub(padding[1]);
                    if x < width {
                        let at = ((n * height + y) * width + x) * vectors + vector;
                        *value = f32x16::load_array_ref(simd, &images[at]);
                    }
                }
                *row = to_points(values);
            }
        }
        for x in 0..SPAN {
            for (y, point) in to_points(column(&rows, x)).into_iter().enumerate() {
                point.store_array(&mut points[(y * SPAN + x) * vectors + vector]);
            }
        }
    }
}

/// A tile's outputs for one vector of filters, by column and then row.
#[inline(always)]
fn outputs<S: Simd, const WIDE: usize>(
    simd: S,
    products: &[[f32x16<S>; WIDE]; POINTS],
    vector: usize,
) -> [[f32x16<S>; TILE]; TILE] {
    let zeros = [f32x16::splat(simd, 0.0); TILE];
    let mut rows = [zeros; SPAN];
    for (row, points) in rows.iter_mut().zip(products.as_chunks::<SPAN>().0) {
        *row = from_points(column(points, vector));
    }
    let mut columns = [zeros; TILE];
    for (x, values) in columns.iter_mut().enumerate() {
        *values = from_points(column(&rows, x));
    }
    columns
}
