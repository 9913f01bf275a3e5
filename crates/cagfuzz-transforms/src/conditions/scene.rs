//! One image while a condition works on it.

use std::f32::consts::TAU;
use std::sync::LazyLock;

use cagfuzz_core::{ImageShape, Result, Rng};
use fast_image_resize::ResizeOptions;
use fast_image_resize::pixels::{U8, U8x3};
use statrs::distribution::{ContinuousCDF, Normal};

use super::field::{Field, byte, resample, wide};

/// The side of the image that lengths are stated for.
const SIDE: f32 = 224.0;
/// The weights of red, green and blue in grey (ITU-R BT.601).
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
const QUANTILES: usize = 4096;

/// Equally likely values of the standard normal distribution.
static NORMAL: LazyLock<[f32; QUANTILES]> = LazyLock::new(|| {
    std::array::from_fn(|at| {
        Normal::standard().inverse_cdf((at as f64 + 0.5) / QUANTILES as f64) as f32
    })
});

pub(super) struct Scene<'a> {
    pub(super) shape: ImageShape,
    pub(super) image: &'a mut [u8],
    pub(super) rng: Rng,
}

/// How many of its pixels make one of a 224-pixel image's.
pub(super) fn scale(shape: ImageShape) -> f32 {
    ((shape.width() * shape.height()) as f32).sqrt() / SIDE
}

#[inline(always)]
pub(super) fn luma([red, green, blue]: [f32; 3]) -> f32 {
    LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
}

/// The normal value that a random 16-bit number stands for.
pub(super) fn normal() -> impl Fn(u16) -> f32 {
    let table = &*NORMAL;
    move |draw| table[(usize::from(draw) * QUANTILES) >> 16]
}

impl Scene<'_> {
    pub(super) fn scale(&self) -> f32 {
        scale(self.shape)
    }

    pub(super) fn size(&self) -> [usize; 2] {
        [self.shape.width(), self.shape.height()]
    }

    /// Its proportions at the area of a 224-pixel image. What is drawn there looks alike at any size.
    pub(super) fn canvas(&self) -> [usize; 2] {
        self.shrunk(self.scale())
    }

    pub(super) fn shrunk(&self, times: f32) -> [usize; 2] {
        self.size().map(|side| ((side as f32 / times).round() as usize).max(1))
    }

    pub(super) fn field(&self) -> Field {
        Field::of(self.shape, self.image)
    }

    pub(super) fn draws(&mut self, count: usize) -> Vec<u16> {
        let mut bytes = vec![0; 2 * count];
        self.rng.fill(&mut bytes);
        bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect()
    }

    /// A layer of standard normal noise.
    pub(super) fn noise(&mut self, [width, height]: [usize; 2]) -> Field {
        let values = self.draws(width * height).into_iter().map(normal()).collect();
        Field { width, height, channels: 1, values }
    }

    pub(super) fn sign(&mut self) -> f32 {
        [-1.0, 1.0][self.rng.below(2)]
    }

    /// A random vector of length 1.
    pub(super) fn direction(&mut self) -> [f32; 2] {
        self.rng.uniform(0.0, TAU).sin_cos().into()
    }

    /// A random point of an area.
    pub(super) fn point(&mut self, size: [usize; 2]) -> [f32; 2] {
        size.map(|side| self.rng.uniform(0.0, side as f32))
    }

    /// One value for each channel: those of `colour`, or its grey.
    pub(super) fn per_channel(&self, colour: [f32; 3]) -> Vec<f32> {
        if self.shape.channels() == 1 { vec![luma(colour)] } else { colour.into() }
    }

    pub(super) fn resampled(
        &self,
        pixels: &[u8],
        sizes: [[usize; 2]; 2],
        how: &ResizeOptions,
    ) -> Result<Vec<u8>> {
        match self.shape.channels() {
            1 => resample::<U8>(pixels, sizes, how),
            _ => resample::<U8x3>(pixels, sizes, how),
        }
    }

    /// Gives each value what `curve` makes of it and its channel's number.
    pub(super) fn apply_curve(&mut self, curve: impl Fn(f32, usize) -> f32) {
        let tables = Vec::from_iter((0..self.shape.channels()).map(|channel| {
            std::array::from_fn::<_, 256, _>(|level| byte(curve(level as f32, channel)))
        }));
        for pixel in self.image.chunks_exact_mut(tables.len()) {
            pixel
                .iter_mut()
                .zip(&tables)
                .for_each(|(value, table)| *value = table[usize::from(*value)]);
        }
    }

    /// Changes each pixel's red, green and blue together. A grey pixel has all three alike.
    #[inline(always)]
    pub(super) fn recolour(&mut self, change: impl Fn([f32; 3]) -> [f32; 3]) {
        if self.shape.channels() == 1 {
            return self.apply_curve(|level, _| change([level; 3])[0]);
        }
        wide(
            #[inline(always)]
            || {
                for pixel in self.image.as_chunks_mut().0 {
                    let [red, green, blue] = *pixel;
                    let [red, green, blue] = change([red.into(), green.into(), blue.into()]);
                    *pixel = [byte(red), byte(green), byte(blue)];
                }
            },
        );
    }

    /// Stretches `layer` over the image, and gives each value what `mix` makes of it, the layer there, and its channel of `colour`.
    pub(super) fn overlay(
        &mut self,
        layer: Field,
        colour: [f32; 3],
        mix: impl Fn(f32, f32, f32) -> f32,
    ) -> Result<()> {
        let (layer, is_grey) = (layer.resized(self.size())?, self.shape.channels() == 1);
        wide(
            #[inline(always)]
            || {
                if is_grey {
                    for (value, &here) in self.image.iter_mut().zip(&layer.values) {
                        *value = byte(mix(f32::from(*value), here, luma(colour)));
                    }
                } else {
                    for (pixel, &here) in
                        self.image.as_chunks_mut::<3>().0.iter_mut().zip(&layer.values)
                    {
                        for (value, colour) in pixel.iter_mut().zip(colour) {
                            *value = byte(mix(f32::from(*value), here, colour));
                        }
                    }
                }
            },
        );
        Ok(())
    }

    /// Paints `colour` on, as opaque as `layer` says.
    pub(super) fn paint(&mut self, layer: Field, colour: [f32; 3]) -> Result<()> {
        self.overlay(layer, colour, |value, cover, colour| value + cover * (colour - value))
    }
}
