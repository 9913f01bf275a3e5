//! How different two images look, and what everyday handling does to one.

use cagfuzz_core::{Error, ImageShape, Result};
use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, ImageFormat};

/// The side of the window for SSIM and for local contrast.
const WINDOW: usize = 7;
/// A flat region counts as having this standard deviation: one 8-bit level.
const CONTRAST_FLOOR: f64 = 1.0 / 255.0;
const SSIM_CONSTANTS: [f64; 2] = [0.01 * 0.01, 0.03 * 0.03];
const BLUR_SIGMA: f32 = 0.5;
const JPEG_QUALITY: u8 = 90;

/// Sums of one channel's values over any window, from a summed-area table.
struct Sums {
    stride: usize,
    table: Vec<f64>,
}

impl Sums {
    fn new(shape: ImageShape, channel: usize, value: impl Fn(usize) -> f64) -> Self {
        let stride = shape.width() + 1;
        let mut table = vec![0.0; stride * (shape.height() + 1)];
        for row in 0..shape.height() {
            let mut along = 0.0;
            for column in 0..shape.width() {
                along += value((row * shape.width() + column) * shape.channels() + channel);
                table[(row + 1) * stride + column + 1] = table[row * stride + column + 1] + along;
            }
        }
        Self { stride, table }
    }

    /// The ends of the window are exclusive.
    fn mean(&self, [top, bottom]: [usize; 2], [left, right]: [usize; 2]) -> f64 {
        let at = |row: usize, column: usize| self.table[row * self.stride + column];
        let sum = at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left);
        sum / ((bottom - top) * (right - left)) as f64
    }
}

/// The mean SSIM over channels and whole windows, with sample covariances, as scikit-image has it.
pub(super) fn structural_similarity(shape: ImageShape, first: &[f32], second: &[f32]) -> f64 {
    let (rows, columns) = (WINDOW.min(shape.height()), WINDOW.min(shape.width()));
    let unbias = (rows * columns) as f64 / (rows * columns - 1).max(1) as f64;
    let (mut sum, mut windows) = (0.0, 0.0);
    for channel in 0..shape.channels() {
        let moments = [[1, 0], [0, 1], [2, 0], [0, 2], [1, 1]].map(|[p, q]| {
            Sums::new(shape, channel, |at| {
                f64::from(first[at]).powi(p) * f64::from(second[at]).powi(q)
            })
        });
        for top in 0..=shape.height() - rows {
            for left in 0..=shape.width() - columns {
                let [x, y, xx, yy, xy] = moments
                    .each_ref()
                    .map(|sums| sums.mean([top, top + rows], [left, left + columns]));
                let [c1, c2] = SSIM_CONSTANTS;
                let brightness = (2.0 * x * y + c1) / (x * x + y * y + c1);
                let spread = unbias * (xx - x * x + yy - y * y);
                sum += brightness * (2.0 * unbias * (xy - x * y) + c2) / (spread + c2);
                windows += 1.0;
            }
        }
    }
    sum / windows
}

/// The sum of each value's change over the original's standard deviation around it.
pub(super) fn sensitivity_distance(shape: ImageShape, original: &[f32], changed: &[f32]) -> f64 {
    let around =
        |at: usize, side: usize| [at.saturating_sub(WINDOW / 2), side.min(at + WINDOW / 2 + 1)];
    let mut sum = 0.0;
    for channel in 0..shape.channels() {
        let moments =
            [1, 2].map(|p| Sums::new(shape, channel, |at| f64::from(original[at]).powi(p)));
        for pixel in 0..shape.height() * shape.width() {
            let rows = around(pixel / shape.width(), shape.height());
            let columns = around(pixel % shape.width(), shape.width());
            let [mean, square] = moments.each_ref().map(|sums| sums.mean(rows, columns));
            let contrast = (square - mean * mean).max(0.0).sqrt().max(CONTRAST_FLOOR);
            let at = pixel * shape.channels() + channel;
            sum += f64::from((changed[at] - original[at]).abs()) / contrast;
        }
    }
    sum
}

/// A Gaussian blur, with the edge pixels repeated outwards.
pub(super) fn blurred(shape: ImageShape, image: &[u8]) -> Vec<u8> {
    let taps = [-2isize, -1, 0, 1, 2]
        .map(|away| (away, (-0.5 * (away as f32 / BLUR_SIGMA).powi(2)).exp()));
    let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
    let pass = |values: &[f32], stride: usize, side: usize| -> Vec<f32> {
        let smooth = |at: usize| {
            let place = at / stride % side;
            let neighbour = |away| place.saturating_add_signed(away).min(side - 1);
            let value = |away| values[at - place * stride + neighbour(away) * stride];
            taps.iter().map(|&(away, weight)| weight * value(away)).sum::<f32>() / total
        };
        (0..values.len()).map(smooth).collect()
    };
    let values: Vec<f32> = image.iter().copied().map(f32::from).collect();
    let across = pass(&values, shape.channels(), shape.width());
    let down = pass(&across, shape.channels() * shape.width(), shape.height());
    down.into_iter().map(|value| value.round() as u8).collect()
}

/// What a JPEG file of the image would hold.
pub(super) fn compressed(shape: ImageShape, image: &[u8]) -> Result<Vec<u8>> {
    let colour = if shape.channels() == 1 { ColorType::L8 } else { ColorType::Rgb8 };
    let (width, height, mut file) = (shape.width() as u32, shape.height() as u32, Vec::new());
    JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY)
        .encode(image, width, height, colour.into())
        .and_then(|()| image::load_from_memory_with_format(&file, ImageFormat::Jpeg))
        .map(image::DynamicImage::into_bytes)
        .map_err(|cause| Error::context(format!("a {shape} image cannot be made a JPEG"), cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_blur_is_scipys_in_each_channel() {
        let image = [255, 0, 0, 0, 0, 0, 200, 0, 0, 0, 0, 0];
        let expected = [203, 27, 17, 2, 24, 20, 124, 17, 0, 2, 17, 2];
        let in_green = |values: [u8; 12]| values.map(|value| [9, value, 0]).concat();
        assert_eq!(
            blurred(ImageShape::new(3, 3, 4).unwrap(), &in_green(image)),
            in_green(expected)
        );
    }
}
