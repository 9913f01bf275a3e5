//! Images that show nothing.

use cagfuzz_core::ImageShape;

/// With a smaller deviation, in levels, an image is blank to the eye.
const LEAST_DEVIATION: f64 = 4.0;
/// With less correlation between neighbours, it is noise.
const LEAST_CORRELATION: f64 = 0.15;

pub(super) fn shows_nothing(shape: ImageShape, image: &[u8]) -> bool {
    let grey =
        Vec::from_iter(image.chunks(shape.channels()).map(|pixel| {
            pixel.iter().map(|&own| f64::from(own)).sum::<f64>() / pixel.len() as f64
        }));
    let mean = grey.iter().sum::<f64>() / grey.len() as f64;
    let [variance, across, down] = [0, 1, shape.width()].map(|apart| {
        grey.iter().zip(&grey[apart..]).map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>()
            / grey.len() as f64
    });
    variance.sqrt() < LEAST_DEVIATION || across.abs().max(down.abs()) < LEAST_CORRELATION * variance
}

/// Destroys `image`, for a witness to learn "none of them" from: it shuffles its tiles, or drowns it in noise.
#[cfg(all(feature = "store", feature = "runtime"))]
pub(super) fn destroy(shape: ImageShape, image: &mut [u8], rng: &mut cagfuzz_core::Rng) {
    let (original, tiles) = (image.to_vec(), 4 + rng.below(5));
    if rng.below(4) == 0 {
        let (level, deviation) = (rng.uniform(0.0, 255.0), rng.uniform(0.0, 100.0));
        return image.fill_with(|| (level + deviation * rng.normal()) as u8);
    }
    let (order, sides) = (rng.permutation(tiles * tiles), [shape.width(), shape.height()]);
    let [width, height] = sides.map(|side| side.div_ceil(tiles));
    for (at, pixel) in image.chunks_mut(shape.channels()).enumerate() {
        let (x, y) = (at % sides[0], at / sides[0]);
        let tile = order[y / height * tiles + x / width];
        let (x, y) = (
            (tile % tiles * width + x % width) % sides[0],
            (tile / tiles * height + y % height) % sides[1],
        );
        pixel.copy_from_slice(&original[(y * sides[0] + x) * pixel.len()..][..pixel.len()]);
    }
}
