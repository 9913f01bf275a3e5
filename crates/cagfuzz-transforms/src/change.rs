use cagfuzz_core::ImageShape;

/// The amounts of every transform for one image. The default changes nothing.
#[derive(Debug, Default)]
pub(crate) struct Change {
    pub(crate) degrees: f32,
    /// Pixels right and down.
    pub(crate) shift: [f32; 2],
    pub(crate) growth: f32,
    pub(crate) shear: f32,
    pub(crate) gain: f32,
    pub(crate) brightness: f32,
    pub(crate) blur: f32,
}

impl Change {
    /// Geometry in one resampling, then blur and lighting, with a single rounding at the end.
    pub(crate) fn apply(&self, shape: ImageShape, seed: &[u8], mutant: &mut [u8]) {
        let warped = self.warp(shape, seed);
        let (channels, line) = (shape.channels(), shape.width() * shape.channels());
        let mut columns = vec![0.0; line];
        for (y, output) in mutant.chunks_mut(line).enumerate() {
            let [above, here, below] = [y.saturating_sub(1), y, (y + 1).min(shape.height() - 1)]
                .map(|y| &warped[y * line..][..line]);
            for (i, column) in columns.iter_mut().enumerate() {
                *column = above[i] + 2.0 * here[i] + below[i];
            }
            for (i, output) in output.iter_mut().enumerate() {
                let left = columns[i.checked_sub(channels).unwrap_or(i)];
                let right = columns.get(i + channels).unwrap_or(&columns[i]);
                let blurred = (left + 2.0 * columns[i] + right) / 16.0;
                let value = here[i] + self.blur * (blurred - here[i]);
                *output = (value * (1.0 + self.gain) + self.brightness * 255.0 + 0.5) as u8;
            }
        }
    }

    /// Scales, shears, rotates and shifts, by undoing those in reverse for each output pixel.
    fn warp(&self, shape: ImageShape, seed: &[u8]) -> Vec<f32> {
        let (channels, height, width) = (shape.channels(), shape.height(), shape.width());
        let centre = [width, height].map(|side| (side - 1) as f32 / 2.0);
        let (sin, cos) = self.degrees.to_radians().sin_cos();
        let shrink = 1.0 / (1.0 + self.growth);
        let mut warped = vec![0.0; seed.len()];
        for (index, pixel) in warped.chunks_mut(channels).enumerate() {
            let x = (index % width) as f32 - centre[0] - self.shift[0];
            let y = (index / width) as f32 - centre[1] - self.shift[1];
            let (x, y) = (cos * x + sin * y, cos * y - sin * x);
            let (x, y) = ((x - self.shear * y) * shrink + centre[0], y * shrink + centre[1]);
            for (row, row_weight) in neighbours(y, height) {
                for (column, column_weight) in neighbours(x, width) {
                    let source = &seed[(row * width + column) * channels..][..channels];
                    for (value, &byte) in pixel.iter_mut().zip(source) {
                        *value += row_weight * column_weight * f32::from(byte);
                    }
                }
            }
        }
        warped
    }
}

/// The pixels on either side of `position` that lie within `0..size`, with their linear weights.
fn neighbours(position: f32, size: usize) -> impl Iterator<Item = (usize, f32)> {
    let floor = position.floor();
    let pair = [(floor, 1.0 - (position - floor)), (floor + 1.0, position - floor)];
    pair.into_iter()
        .filter(move |(at, _)| (0.0..size as f32).contains(at))
        .map(|(at, weight)| (at as usize, weight))
}
