//! Blur from a lens, a pane of glass, or a move.

use std::collections::BTreeMap;

use cagfuzz_core::Result;

use super::field::{Field, Tap, bilinear};
use super::scene::Scene;

pub(super) fn gaussian(scene: &mut Scene<'_>, sigma: &[f32]) -> Result<()> {
    scene.field().blurred(sigma[0] * scene.scale()).store(scene.image);
    Ok(())
}

/// A radius between two whole ones mixes their discs.
pub(super) fn defocus(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let [radius, softness] = [0, 1].map(|at| parameters[at] * scene.scale());
    let mut taps = Vec::new();
    for (radius, share) in
        [(radius as isize, 1.0 - radius.fract()), (radius as isize + 1, radius.fract())]
    {
        let rows = (-radius..=radius).map(|y| (y, (radius * radius - y * y).isqrt()));
        let weight = share / rows.clone().map(|(_, half)| 2 * half + 1).sum::<isize>() as f32;
        let ends = rows.flat_map(|(y, half)| [([half, y], weight), ([-half - 1, y], -weight)]);
        taps.extend(ends.filter(|_| share > 0.0));
    }
    scene.field().filtered(&taps, true).blurred(softness).store(scene.image);
    Ok(())
}

/// A trail that fades as a Gaussian does, for twice `radius` steps of `scale` pixels.
pub(super) fn trail(radius: f32, sigma: f32, degrees: f32, scale: f32) -> Vec<Tap> {
    let (down, right) = degrees.to_radians().sin_cos();
    let mut taps = BTreeMap::from([([0, 0], 1.0)]);
    for step in 1..=((2.0 * radius).min(4.0 * sigma) * scale.max(1.0)).ceil() as usize {
        let length = step as f32 * scale.min(1.0);
        let weight = (-0.5 * (length / scale / sigma).powi(2)).exp();
        // A step of less than a pixel is shared between the two that it lies between.
        for (length, share) in
            [(length.floor(), 1.0 - length.fract()), (length.ceil(), length.fract())]
        {
            *taps.entry([right, down].map(|part| (part * length).round() as isize)).or_default() +=
                weight * share;
        }
    }
    let sum: f32 = taps.values().sum();
    taps.into_iter().map(|(at, weight)| (at, weight / sum)).collect()
}

pub(super) fn motion(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let taps = trail(parameters[0], parameters[1], scene.rng.uniform(-45.0, 45.0), scene.scale());
    scene.field().filtered(&taps, false).store(scene.image);
    Ok(())
}

/// The mean of the image and of a number of zooms, evenly spaced from none to the greatest.
pub(super) fn zoom(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let (growth, zooms, size) = (f64::from(parameters[0]), parameters[1].round(), scene.size());
    let mut sum = scene.field().map(|value| 2.0 * value);
    for zoom in 1..zooms as u32 {
        let factor = 1.0 + growth * f64::from(zoom) / f64::from(zooms - 1.0);
        let [width, height] = size.map(|side| side as f64 / factor);
        let centre = bilinear().crop(
            (size[0] as f64 - width) / 2.0,
            (size[1] as f64 - height) / 2.0,
            width,
            height,
        );
        let zoomed = scene.resampled(scene.image, [size, size], &centre)?;
        sum.values.iter_mut().zip(zoomed).for_each(|(sum, value)| *sum += f32::from(value));
    }
    sum.map(|value| value / (zooms + 1.0)).store(scene.image);
    Ok(())
}

/// Between two blurs, each pixel in turn takes the value of one nearby.
pub(super) fn glass(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let (sigma, passes, [width, height]) =
        (parameters[0] * scene.scale(), parameters[2], scene.size());
    // The grain of the glass grows with the image.
    let grain = scene.scale().round().max(1.0) as usize;
    let mut sources = Vec::from_iter(0..(width * height) as u32);
    for pass in 0..passes.ceil() as usize {
        let reach = parameters[1] * scene.scale() / grain as f32 * (passes - pass as f32).min(1.0);
        let shifts: [isize; 256] = std::array::from_fn(|draw| {
            (reach * (draw as f32 - 127.5) / 128.0 - reach.min(1.0) / 2.0).round() as isize
                * grain as isize
        });
        let cells = width.div_ceil(grain);
        let draws = scene.draws(cells * height.div_ceil(grain));
        let columns = Vec::from_iter((0..width).map(|x| x / grain));
        for y in (0..height).rev() {
            let draws = &draws[y / grain * cells..];
            for (x, &column) in columns.iter().enumerate().rev() {
                let [right, down] =
                    draws[column].to_le_bytes().map(|draw| shifts[usize::from(draw)]);
                let from = y.saturating_add_signed(down).min(height - 1) * width
                    + x.saturating_add_signed(right).min(width - 1);
                sources[y * width + x] = sources[from];
            }
        }
    }
    let blurred = scene.field().blurred(sigma);
    let values = match blurred.channels {
        1 => sources.iter().map(|&from| blurred.values[from as usize]).collect(),
        _ => Vec::from_iter(
            sources.iter().map(|&from| blurred.values.as_chunks::<3>().0[from as usize]),
        )
        .into_flattened(),
    };
    Field { values, ..blurred }.blurred(sigma).store(scene.image);
    Ok(())
}
