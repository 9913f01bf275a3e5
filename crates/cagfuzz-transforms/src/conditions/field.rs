//! Images as floats, and the filters that conditions are made of.

use cagfuzz_core::{Error, ImageShape, Result};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::F32;
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

/// How many sums a filter keeps in registers.
const BLOCK: usize = 64;

/// Pixels right and down, and the weight of what lies there.
pub(super) type Tap = ([isize; 2], f32);

/// Values by row, column and channel. An image's run from 0 to 255.
#[derive(Clone)]
pub(super) struct Field {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) channels: usize,
    pub(super) values: Vec<f32>,
}

/// Runs `work` with the widest SIMD that there is. Rust never fuses float operations, so results are the same.
#[inline(always)]
pub(super) fn wide<T>(work: impl FnOnce() -> T) -> T {
    fearless_simd::dispatch!(fearless_simd::Level::new(), _simd => work())
}

/// Rounds and clips. Adding 2^23 leaves the whole number in the low bits, which vectorises where `as u8` does not.
#[inline(always)]
pub(super) fn byte(value: f32) -> u8 {
    (value.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8
}

pub(super) fn bilinear() -> ResizeOptions {
    ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
}

/// Brings pixels from one width and height to another. The untyped call would compile all 13 kinds of pixel.
pub(super) fn resample<Pixel: PixelTrait<Component: bytemuck::Pod>>(
    values: &[Pixel::Component],
    [from, to]: [[usize; 2]; 2],
    how: &ResizeOptions,
) -> Result<Vec<Pixel::Component>> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("an image cannot be resized: {cause}"))
    };
    let source = TypedImageRef::<Pixel>::from_buffer(
        from[0] as u32,
        from[1] as u32,
        bytemuck::cast_slice(values),
    )
    .map_err(|cause| failed(&cause))?;
    let mut resized =
        vec![bytemuck::Zeroable::zeroed(); to[0] * to[1] * Pixel::count_of_components()];
    let mut target =
        TypedImage::from_buffer(to[0] as u32, to[1] as u32, bytemuck::cast_slice_mut(&mut resized))
            .map_err(|cause| failed(&cause))?;
    Resizer::new().resize_typed(&source, &mut target, how).map_err(|cause| failed(&cause))?;
    Ok(resized)
}

impl Field {
    pub(super) fn of(shape: ImageShape, image: &[u8]) -> Self {
        let values = wide(
            #[inline(always)]
            || image.iter().map(|&value| f32::from(value)).collect(),
        );
        Self { width: shape.width(), height: shape.height(), channels: shape.channels(), values }
    }

    /// One channel, from each pixel's column and row.
    pub(super) fn layer(
        [width, height]: [usize; 2],
        mut value: impl FnMut(f32, f32) -> f32,
    ) -> Self {
        let mut values = Vec::with_capacity(width * height);
        for y in 0..height {
            values.extend((0..width as i32).map(|x| value(x as f32, y as f32)));
        }
        Self { width, height, channels: 1, values }
    }

    pub(super) fn store(&self, image: &mut [u8]) {
        wide(
            #[inline(always)]
            || image.iter_mut().zip(&self.values).for_each(|(to, &value)| *to = byte(value)),
        );
    }

    pub(super) fn map(mut self, change: impl Fn(f32) -> f32) -> Self {
        self.values.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    /// A layer at another width and height.
    pub(super) fn resized(self, size: [usize; 2]) -> Result<Self> {
        if size == [self.width, self.height] {
            return Ok(self);
        }
        let sizes = [[self.width, self.height], size];
        let values = resample::<F32>(&self.values, sizes, &bilinear())?;
        Ok(Self { width: size[0], height: size[1], channels: 1, values })
    }

    pub(super) fn blurred(self, sigma: f32) -> Self {
        // A sampled Gaussian as narrow as this has too little variance, which three taps can match.
        let weights = if sigma < 0.6 {
            vec![sigma * sigma / 2.0, 1.0 - sigma * sigma, sigma * sigma / 2.0]
        } else {
            let reach = (3.5 * sigma).round() as isize;
            (-reach..=reach).map(|at| (-0.5 * (at as f32 / sigma).powi(2)).exp()).collect()
        };
        let (sum, reach) = (weights.iter().sum::<f32>(), weights.len() as isize / 2);
        [[1, 0], [0, 1]].into_iter().fold(self, |field, [right, down]| {
            let taps = (-reach..)
                .zip(&weights)
                .map(|(at, weight)| ([at * right, at * down], weight / sum));
            field.filtered(&Vec::from_iter(taps), false)
        })
    }

    /// Sums `taps` around each pixel, with the field mirrored beyond its edges.
    /// With `running`, they read the sum of a row up to there, so two of them give a whole run of pixels.
    pub(super) fn filtered(mut self, taps: &[Tap], running: bool) -> Self {
        let reach = [0, 1].map(|axis| taps.iter().map(|tap| tap.0[axis].abs()).max().unwrap_or(0));
        let (channels, line) = (self.channels, self.width * self.channels);
        let stride = line + 2 * reach[0] as usize * channels;
        let mut padded = self.padded(reach);
        if running {
            for row in padded.chunks_exact_mut(stride) {
                (channels..stride).for_each(|at| row[at] += row[at - channels]);
            }
        }
        padded.extend([0.0; BLOCK]);
        let offset = |[x, y]: [isize; 2]| {
            (y + reach[1]) as usize * stride + (x + reach[0]) as usize * channels
        };
        let taps = Vec::from_iter(taps.iter().map(|&(at, weight)| (offset(at), weight)));
        wide(
            #[inline(always)]
            || {
                for (y, row) in self.values.chunks_mut(line).enumerate() {
                    for (block, values) in row.chunks_mut(BLOCK).enumerate() {
                        let mut sums = [0.0; BLOCK];
                        for &(offset, weight) in &taps {
                            let from = &padded[y * stride + block * BLOCK + offset..][..BLOCK];
                            sums.iter_mut()
                                .zip(from)
                                .for_each(|(sum, value)| *sum += weight * value);
                        }
                        values.copy_from_slice(&sums[..values.len()]);
                    }
                }
            },
        );
        self
    }

    fn padded(&self, [across, down]: [isize; 2]) -> Vec<f32> {
        let mirrored = |at: isize, size: usize| {
            let at = at.rem_euclid(2 * size as isize) as usize;
            at.min(2 * size - 1 - at)
        };
        let (channels, width) = (self.channels, self.width as isize);
        let rows = -down..self.height as isize + down;
        let [left, right] = [-across..0, width..width + across].map(|columns| {
            let starts = columns.map(|x| mirrored(x, self.width) * channels);
            Vec::from_iter(starts.flat_map(|start| start..start + channels))
        });
        let line = self.width * channels;
        let mut padded = Vec::with_capacity(rows.len() * (line + 2 * left.len()) + BLOCK);
        for y in rows {
            let row = &self.values[mirrored(y, self.height) * line..][..line];
            padded.extend(left.iter().map(|&at| row[at]));
            padded.extend_from_slice(row);
            padded.extend(right.iter().map(|&at| row[at]));
        }
        padded
    }

    /// Adds a line to a layer, from a point along a vector. It wraps round the edges.
    pub(super) fn stroke(&mut self, from: [f32; 2], along: [f32; 2], strength: f32) {
        let steps = along[0].abs().max(along[1].abs()).ceil();
        let wrapped = |at: f32, size: usize| match at as usize {
            inside if at >= 0.0 && inside < size => inside,
            _ => (at.floor() as isize).rem_euclid(size as isize) as usize,
        };
        for step in 0..steps as i32 {
            let [x, y] = [0, 1].map(|axis| from[axis] + along[axis] * step as f32 / steps);
            self.values[wrapped(y, self.height) * self.width + wrapped(x, self.width)] += strength;
        }
    }
}
