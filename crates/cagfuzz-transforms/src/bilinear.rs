//! Reading an image between its pixels, with black beyond its edges.

use cagfuzz_core::ImageShape;

/// One black pixel before each side and two after, so that no neighbour needs a test for the edge.
const BORDER: usize = 3;

pub(crate) struct Bordered {
    shape: ImageShape,
    bytes: Vec<u8>,
}

impl Bordered {
    pub(crate) fn new(shape: ImageShape, image: &[u8]) -> Self {
        let (channels, width) = (shape.channels(), shape.width());
        let stride = (width + BORDER) * channels;
        let mut bytes = vec![0; (shape.height() + BORDER) * stride];
        for (to, line) in bytes.chunks_mut(stride).skip(1).zip(image.chunks(width * channels)) {
            to[channels..][..line.len()].copy_from_slice(line);
        }
        Self { shape, bytes }
    }

    /// Fills `pixels` with those at `xs` and `ys`.
    pub(crate) fn sample(&self, xs: &[f32], ys: &[f32], pixels: &mut [f32]) {
        // A constant lets the loop over channels be unrolled.
        if self.shape.channels() == 1 {
            self.sample_with(1, xs, ys, pixels);
        } else {
            self.sample_with(3, xs, ys, pixels);
        }
    }

    #[inline(always)]
    fn sample_with(&self, channels: usize, xs: &[f32], ys: &[f32], pixels: &mut [f32]) {
        let (height, width) = (self.shape.height(), self.shape.width());
        let stride = (width + BORDER) * channels;
        for ((pixel, &x), &y) in pixels.chunks_exact_mut(channels).zip(xs).zip(ys) {
            let ((column, [left, right]), (row, [up, down])) =
                (between(x, width), between(y, height));
            let [upper, lower] = [row, row + 1]
                .map(|row| &self.bytes[row * stride + column * channels..][..2 * channels]);
            for (channel, value) in pixel.iter_mut().enumerate() {
                *value = up * left * f32::from(upper[channel])
                    + up * right * f32::from(upper[channel + channels])
                    + down * left * f32::from(lower[channel])
                    + down * right * f32::from(lower[channel + channels]);
            }
        }
    }
}

/// Folds positions back into a side of `size` pixels, as mirrors at its two ends would.
pub(crate) fn mirror(positions: &mut [f32], size: usize) {
    let last = (size - 1) as f32;
    for position in positions {
        let laps = (position.abs() / (2.0 * last) + 0.5) as i32;
        *position = (position.abs() - 2.0 * last * laps as f32).abs().min(last);
    }
}

/// The pixel at or before `position`, counted from the border, and the weights of it and the next.
#[inline(always)]
fn between(position: f32, size: usize) -> (usize, [f32; 2]) {
    let position = if position > -1.0 { position.min(size as f32) } else { -1.0 };
    // On plain x86-64, `floor` is a call into the maths library.
    let floor = if position < 0.0 { -1 } else { position as i32 };
    let past = position - floor as f32;
    ((floor + 1) as usize, [1.0 - past, past])
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::RngKey;

    use super::*;

    #[test]
    fn a_sample_is_the_sum_of_a_tent_on_every_pixel() {
        let mut rng = RngKey::new(0).rng();
        for (channels, height, width) in [(1, 1, 1), (1, 4, 7), (3, 5, 2), (3, 1, 6)] {
            let shape = ImageShape::new(channels, height, width).unwrap();
            let image = Vec::from_iter((0..shape.values()).map(|_| rng.below(256) as u8));
            let source = Bordered::new(shape, &image);
            let mut places = |size: usize| {
                let side = size as f32;
                let mut places = vec![f32::NAN, f32::INFINITY, -1e30, -1.0, 0.0, side - 1.0, side];
                places.extend((0..20).map(|_| rng.uniform(-2.0, side + 1.0)));
                places
            };
            let (xs, ys) = (places(width), places(height));
            let tent = |at: usize, position: f32| (1.0 - (position - at as f32).abs()).max(0.0);
            for (x, y) in xs.iter().flat_map(|&x| ys.iter().map(move |&y| (x, y))) {
                let (mut pixel, mut sum) = (vec![f32::NAN; channels], vec![0.0; channels]);
                source.sample(&[x], &[y], &mut pixel);
                for (at, &byte) in image.iter().enumerate() {
                    let (row, column) = (at / channels / width, at / channels % width);
                    sum[at % channels] += tent(row, y) * tent(column, x) * f32::from(byte);
                }
                assert_abs_diff_eq!(pixel[..], sum[..], epsilon = 1e-3);
            }
        }
    }
}
