//! From 8-bit images of any shape to a network's input.

use cagfuzz_core::{ImageBatch, ImageShape, Normalization};
use cagfuzz_graph::ops::{Filter, Resize};

/// The weights of red, green and blue in grey (ITU-R BT.601).
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// Normalised pixels of `shape`, by image, row, column and channel.
///
/// Images of another shape are converted between grey and RGB, and resized bilinearly with antialiasing.
pub fn prepared(images: &ImageBatch, shape: ImageShape, normalization: &Normalization) -> Vec<f32> {
    let mut pixels =
        if images.shape() == shape { unit(images.bytes()) } else { fitted(images, shape) };
    if *normalization == Normalization::default() {
        return pixels;
    }
    if normalization.is_bgr() {
        pixels.chunks_exact_mut(shape.channels()).for_each(<[f32]>::reverse);
    }
    // Whole pixels, and whole vectors too.
    const RUN: usize = 48;
    let [mean, std] =
        [normalization.mean(), normalization.std()].map(|values| values.repeat(RUN / values.len()));
    for run in pixels.chunks_mut(RUN) {
        for ((value, mean), std) in run.iter_mut().zip(&mean).zip(&std) {
            *value = (*value - mean) / std;
        }
    }
    pixels
}

fn unit(bytes: &[u8]) -> Vec<f32> {
    bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect()
}

fn fitted(images: &ImageBatch, shape: ImageShape) -> Vec<f32> {
    let from = images.shape();
    let taps = |from: usize, to: usize| {
        let resize =
            Resize::centred(0, to as i64, from as f64 / to as f64, Filter::Linear).antialiased();
        Vec::from_iter((0..to as i64).map(|output| resize.taps(from as i64, output)))
    };
    let (rows, columns) = (taps(from.height(), shape.height()), taps(from.width(), shape.width()));
    let channels = from.channels().min(shape.channels());
    let mut pixels = Vec::with_capacity(images.len() * shape.values());
    let mut line = vec![0.0; from.width() * channels];
    for image in images.iter() {
        let mut image = unit(image);
        if from.channels() > channels {
            image = image
                .chunks(3)
                .map(|rgb| rgb.iter().zip(LUMA).map(|(value, share)| value * share).sum())
                .collect();
        }
        for row in &rows {
            line.fill(0.0);
            for &(y, weight) in row {
                let values = &image[y * line.len()..];
                line.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
            }
            for column in &columns {
                for channel in 0..channels {
                    let value: f32 = column
                        .iter()
                        .map(|&(x, weight)| weight * line[x * channels + channel])
                        .sum();
                    pixels.extend(std::iter::repeat_n(value, shape.channels() / channels));
                }
            }
        }
    }
    pixels
}
