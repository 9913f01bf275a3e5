//! Detail that is lost to too few pixels, or to JPEG.

use std::f32::consts::PI;
use std::sync::LazyLock;

use cagfuzz_core::Result;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions};

use super::field::{byte, wide};
use super::scene::{Scene, luma};

type Block = [[f32; 8]; 8];

/// The example tables of ITU-T T.81, annex K, which libjpeg scales by the quality.
#[rustfmt::skip]
const STEPS: [[[u8; 8]; 8]; 2] = [
    [[16, 11, 10, 16, 24, 40, 51, 61], [12, 12, 14, 19, 26, 58, 60, 55], [14, 13, 16, 24, 40, 57, 69, 56], [14, 17, 22, 29, 51, 87, 80, 62],
     [18, 22, 37, 56, 68, 109, 103, 77], [24, 35, 55, 64, 81, 104, 113, 92], [49, 64, 78, 87, 103, 121, 120, 101], [72, 92, 95, 98, 112, 100, 103, 99]],
    [[17, 18, 24, 47, 99, 99, 99, 99], [18, 21, 26, 66, 99, 99, 99, 99], [24, 26, 56, 99, 99, 99, 99, 99], [47, 66, 99, 99, 99, 99, 99, 99],
     [99; 8], [99; 8], [99; 8], [99; 8]],
];
/// Adding this to a small float leaves no bits for a fraction.
const ROUNDER: f32 = 12_582_912.0;

/// The cosine transform's matrix, and its transpose.
static COSINES: LazyLock<[Block; 2]> = LazyLock::new(|| {
    let cosine = |wave: usize, at: usize| {
        (PI * (wave * (2 * at + 1)) as f32 / 16.0).cos()
            * if wave == 0 { 0.125f32.sqrt() } else { 0.5 }
    };
    [false, true].map(|turned| {
        std::array::from_fn(|a| {
            std::array::from_fn(|b| if turned { cosine(b, a) } else { cosine(a, b) })
        })
    })
});

/// An image of under 224 pixels loses the same share of its own, since nothing less could show.
fn through(scene: &mut Scene<'_>, times: f32, [down, up]: [ResizeAlg; 2]) -> Result<()> {
    let (size, small) = (scene.size(), scene.shrunk(times * scene.scale().max(1.0)));
    let reduced =
        scene.resampled(scene.image, [size, small], &ResizeOptions::new().resize_alg(down))?;
    let restored =
        scene.resampled(&reduced, [small, size], &ResizeOptions::new().resize_alg(up))?;
    scene.image.copy_from_slice(&restored);
    Ok(())
}

pub(super) fn pixelate(scene: &mut Scene<'_>, share: &[f32]) -> Result<()> {
    through(scene, 1.0 / share[0], [ResizeAlg::Convolution(FilterType::Box), ResizeAlg::Nearest])
}

pub(super) fn low_resolution(scene: &mut Scene<'_>, times: &[f32]) -> Result<()> {
    through(scene, times[0], [ResizeAlg::Convolution(FilterType::CatmullRom); 2])
}

/// What libjpeg does to pixels by default, with colour at half the resolution. The lossless coding is left out, which takes most of its time.
pub(super) fn jpeg(scene: &mut Scene<'_>, quality: &[f32]) -> Result<()> {
    let quality = quality[0].round() as u32;
    let percent = if quality < 50 { 5000 / quality } else { 200 - 2 * quality };
    let steps = STEPS.map(|table| {
        table.map(|row| {
            row.map(|step| ((u32::from(step) * percent + 50) / 100).clamp(1, 255) as f32)
        })
    });
    let ([width, height], channels) = (scene.size(), scene.shape.channels());
    let [across, down] = [width, height].map(|side| side.next_multiple_of(16));
    let (line, half) = (width * channels, across / 2);
    wide(
        #[inline(always)]
        || {
            let (mut light, mut colours) =
                (vec![0.0; across * down], [(); 2].map(|()| vec![0.0; half * down / 2]));
            let (mut row, mut full) =
                (vec![0; across * channels], [(); 2].map(|()| vec![0.0; across]));
            for (y, light) in light.chunks_mut(across).enumerate() {
                row[..line].copy_from_slice(&scene.image[y.min(height - 1) * line..][..line]);
                (line..row.len()).for_each(|at| row[at] = row[at - channels]);
                if channels == 1 {
                    light
                        .iter_mut()
                        .zip(&row)
                        .for_each(|(light, &value)| *light = f32::from(value) - 128.0);
                    continue;
                }
                let [blues, reds] = &mut full;
                for (((light, to_blue), to_red), &[red, green, blue]) in
                    light.iter_mut().zip(blues).zip(reds).zip(row.as_chunks().0)
                {
                    let grey = luma([red.into(), green.into(), blue.into()]);
                    (*light, *to_blue, *to_red) =
                        (grey - 128.0, f32::from(blue) - grey, f32::from(red) - grey);
                }
                for ((colour, full), range) in colours.iter_mut().zip(&full).zip([1.772, 1.402]) {
                    for (sum, [left, right]) in
                        colour[y / 2 * half..].iter_mut().zip(full.as_chunks().0)
                    {
                        *sum += (left + right) * (0.25 / range);
                    }
                }
            }
            quantize(&mut light, across, &steps[0]);
            for colour in &mut colours {
                quantize(colour, half, &steps[1]);
            }
            let mut between = vec![0.0; half + 2];
            for (y, (row, light)) in
                scene.image.chunks_mut(line).zip(light.chunks(across)).enumerate()
            {
                if channels == 1 {
                    row.iter_mut()
                        .zip(light)
                        .for_each(|(value, light)| *value = byte(light + 128.0));
                    continue;
                }
                // Each pixel takes 3/4 of the nearest colour sample along each axis, and 1/4 of the next.
                let other = if y % 2 == 0 {
                    (y / 2).saturating_sub(1)
                } else {
                    (y / 2 + 1).min((height - 1) / 2)
                };
                for (colour, full) in colours.iter().zip(&mut full) {
                    for ((to, near), far) in between[1..=half]
                        .iter_mut()
                        .zip(&colour[y / 2 * half..])
                        .zip(&colour[other * half..])
                    {
                        *to = 0.75 * near + 0.25 * far;
                    }
                    (between[0], between[half + 1]) = (between[1], between[half]);
                    for (((pair, left), near), right) in full
                        .as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(&between)
                        .zip(&between[1..])
                        .zip(&between[2..])
                    {
                        *pair = [0.75 * near + 0.25 * left, 0.75 * near + 0.25 * right];
                    }
                }
                for (((pixel, light), blue), red) in
                    row.as_chunks_mut().0.iter_mut().zip(light).zip(&full[0]).zip(&full[1])
                {
                    let grey = light + 128.0;
                    *pixel = [
                        byte(grey + 1.402 * red),
                        byte(grey - 0.344_136 * blue - 0.714_136 * red),
                        byte(grey + 1.772 * blue),
                    ];
                }
            }
        },
    );
    Ok(())
}

/// Rounds the waves of each block of a plane to multiples of `steps`.
#[inline(always)]
fn quantize(plane: &mut [f32], width: usize, steps: &Block) {
    let [cosines, turned] = &*COSINES;
    for band in plane.chunks_mut(8 * width) {
        for left in (0..width).step_by(8) {
            let mut block = [[0.0; 8]; 8];
            for (y, row) in block.iter_mut().enumerate() {
                row.copy_from_slice(&band[y * width + left..][..8]);
            }
            let mut waves = product(&product(cosines, &block), turned);
            for (wave, step) in waves.as_flattened_mut().iter_mut().zip(steps.as_flattened()) {
                *wave = (*wave / step + ROUNDER - ROUNDER) * step;
            }
            for (y, row) in product(&product(turned, &waves), cosines).iter().enumerate() {
                for (to, value) in band[y * width + left..][..8].iter_mut().zip(row) {
                    *to = value.clamp(-128.0, 127.0);
                }
            }
        }
    }
}

#[inline(always)]
fn product(left: &Block, right: &Block) -> Block {
    let mut product = [[0.0; 8]; 8];
    for (sums, factors) in product.iter_mut().zip(left) {
        for (factor, row) in factors.iter().zip(right) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
        }
    }
    product
}
