use cagfuzz_core::{Fingerprint, ImageShape, Motion, Rect, Result, RngKey};

use crate::bilinear::{Bordered, mirror};
use crate::{Transform, jpeg};

/// The amounts of every transform for one image. The default changes nothing.
#[derive(Debug, Default)]
pub(crate) struct Change {
    pub(crate) degrees: f32,
    /// Pixels right and down.
    pub(crate) shift: [f32; 2],
    pub(crate) growth: f32,
    pub(crate) shear: f32,
    /// The share by which the right edge, and the bottom one, is drawn smaller than the centre.
    pub(crate) tilt: [f32; 2],
    /// Whether what a move uncovers is mirrored from the image, and not black.
    pub(crate) mirrored: bool,
    pub(crate) patch: Patch,
    pub(crate) blur: f32,
    pub(crate) log_gamma: f32,
    pub(crate) gain: f32,
    pub(crate) contrast: f32,
    pub(crate) brightness: f32,
    pub(crate) colour: [f32; 3],
    pub(crate) noise: f32,
    /// Points of JPEG quality below 100; 0 is no JPEG at all.
    pub(crate) quality_lost: u8,
}

/// A grey square that hides part of the image.
#[derive(Debug, Default)]
pub(crate) struct Patch {
    /// In pixels.
    pub(crate) side: f32,
    /// In pixels from the left and top edges.
    pub(crate) centre: [f32; 2],
    /// From 0 to 255.
    pub(crate) shade: f32,
}

impl Patch {
    /// The share of the pixel at `x`, `y` that is hidden.
    fn cover(&self, x: usize, y: usize) -> f32 {
        let overlap = |at: usize, centre: f32| {
            let (start, end) = (centre - self.side / 2.0, centre + self.side / 2.0);
            (end.min(at as f32 + 1.0) - start.max(at as f32)).max(0.0)
        };
        overlap(x, self.centre[0]) * overlap(y, self.centre[1])
    }
}

impl Change {
    /// What it holds of one transform, by name and in the user's units.
    pub(crate) fn amounts(&self, transform: Transform) -> Vec<(&'static str, f32)> {
        let Self { shift: [right, down], tilt, colour: [red, green, blue], patch, .. } = self;
        match transform {
            Transform::Rotate => vec![("rotate_degrees", self.degrees)],
            Transform::Shift => vec![("shift_right_px", *right), ("shift_down_px", *down)],
            Transform::Scale => vec![("scale", 1.0 + self.growth)],
            Transform::Shear => vec![("shear", self.shear)],
            Transform::Exposure => vec![("exposure", 1.0 + self.gain)],
            Transform::Contrast => vec![("contrast", 1.0 + self.contrast)],
            Transform::Brightness => vec![("brightness", self.brightness)],
            Transform::Blur => vec![("blur", self.blur)],
            Transform::Noise => vec![("noise", self.noise)],
            Transform::Jpeg => vec![("jpeg_quality", f32::from(100 - self.quality_lost))],
            Transform::Gamma => vec![("gamma", self.log_gamma.exp())],
            Transform::Colour => {
                vec![("colour_red", *red), ("colour_green", *green), ("colour_blue", *blue)]
            }
            Transform::Perspective => vec![("perspective_x", tilt[0]), ("perspective_y", tilt[1])],
            Transform::Occlusion => vec![
                ("occlusion_side_px", patch.side),
                ("occlusion_x", patch.centre[0]),
                ("occlusion_y", patch.centre[1]),
                ("occlusion_shade", patch.shade),
            ],
        }
    }

    /// One pass for geometry and the patch, and one for blur, lighting and noise, with a single
    /// rounding at the end. Only JPEG takes another.
    pub(crate) fn apply(&self, shape: ImageShape, seed: &[u8], mutant: &mut [u8]) -> Result<()> {
        let warped = self.warp(shape, seed);
        let (channels, line) = (shape.channels(), shape.width() * shape.channels());
        let gamma = self.log_gamma.exp();
        let offsets = self.colour.map(|tint| (self.brightness + tint) * 255.0 + 0.5);
        // The pattern belongs to the seed, so that a recipe need hold only its strength.
        let mut noise = (self.noise != 0.0)
            .then(|| RngKey::new(0).purpose(&Fingerprint::of(seed).to_string()).rng());
        // Each step is a loop of its own with no branch, so that it is vectorised.
        let offsets = offsets[..channels].repeat(shape.width());
        let means = (self.contrast != 0.0)
            .then(|| channel_means(shape, seed)[..channels].repeat(shape.width()));
        let means = means.unwrap_or_default();
        let (mut columns, mut values) = (vec![0.0; line + 2 * channels], vec![0.0; line]);
        for (y, output) in mutant.chunks_mut(line).enumerate() {
            let lines = [y.saturating_sub(1), y, (y + 1).min(shape.height() - 1)];
            self.blur_line(lines.map(|y| &warped[y * line..][..line]), &mut columns, &mut values);
            for (value, mean) in values.iter_mut().zip(&means) {
                *value += self.contrast * (*value - mean);
            }
            if self.log_gamma != 0.0 {
                for value in &mut values {
                    *value = 255.0 * (value.max(0.0) / 255.0).powf(gamma);
                }
            }
            for (value, offset) in values.iter_mut().zip(&offsets) {
                *value = *value * (1.0 + self.gain) + offset;
            }
            if let Some(rng) = &mut noise {
                for value in &mut values {
                    *value += self.noise * rng.uniform(-255.0, 255.0);
                }
            }
            output.iter_mut().zip(&values).for_each(|(byte, &value)| *byte = value as u8);
        }
        match self.quality_lost {
            0 => Ok(()),
            lost => jpeg::round_trip(shape, 100 - lost, mutant),
        }
    }

    /// `columns` is room for a line and one more pixel at each end.
    fn blur_line(&self, [above, here, below]: [&[f32]; 3], columns: &mut [f32], out: &mut [f32]) {
        let (line, channels) = (here.len(), (columns.len() - here.len()) / 2);
        for (i, column) in columns[channels..][..line].iter_mut().enumerate() {
            *column = above[i] + 2.0 * here[i] + below[i];
        }
        for channel in 0..channels {
            columns[channel] = columns[channel + channels];
            columns[line + channels + channel] = columns[line + channel];
        }
        let [left, middle, right] = [0, 1, 2].map(|pixel| &columns[pixel * channels..][..line]);
        for (i, value) in out[..line].iter_mut().enumerate() {
            let blurred = (left[i] + 2.0 * middle[i] + right[i]) / 16.0;
            *value = here[i] + self.blur * (blurred - here[i]);
        }
    }

    /// What [`warp`](Self::warp) does to places, for a change that has a patch or a move but not both.
    pub(crate) fn motion(&self, shape: ImageShape) -> Motion {
        if self.patch.side > 0.0 {
            return Motion::Cover(Rect::around(self.patch.centre, [self.patch.side; 2]));
        }
        let middle = [shape.width(), shape.height()].map(|side| side as f32 / 2.0);
        let slope = [0, 1].map(|axis| self.tilt[axis] / (middle[axis] - 0.5).max(0.5));
        let ((sin, cos), shrink) = (self.degrees.to_radians().sin_cos(), 1.0 / (1.0 + self.growth));
        Motion::undoing(&[
            Motion::shift([0, 1].map(|axis| -middle[axis] - self.shift[axis])),
            [[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]],
            [[shrink, -self.shear * shrink, 0.0], [0.0, shrink, 0.0], [0.0, 0.0, 1.0]],
            [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [-slope[0], -slope[1], 1.0]],
            Motion::shift(middle),
        ])
    }

    /// Tilts, scales, shears, rotates and shifts, by undoing those in reverse for each output pixel.
    fn warp(&self, shape: ImageShape, seed: &[u8]) -> Vec<f32> {
        let (channels, height, width) = (shape.channels(), shape.height(), shape.width());
        let centre = [width, height].map(|side| (side - 1) as f32 / 2.0);
        let slope = [0, 1].map(|axis| self.tilt[axis] / centre[axis].max(0.5));
        let (sin, cos) = self.degrees.to_radians().sin_cos();
        let shrink = 1.0 / (1.0 + self.growth);
        let from_centre =
            Vec::from_iter((0..width).map(|across| across as f32 - centre[0] - self.shift[0]));
        let (source, mut warped) = (Bordered::new(shape, seed), vec![0.0; seed.len()]);
        let (mut xs, mut ys) = (vec![0.0; width], vec![0.0; width]);
        for (down, line) in warped.chunks_mut(width * channels).enumerate() {
            let y = down as f32 - centre[1] - self.shift[1];
            for ((from_x, from_y), x) in xs.iter_mut().zip(&mut ys).zip(&from_centre) {
                let (x, y) = (cos * x + sin * y, cos * y - sin * x);
                let (x, y) = ((x - self.shear * y) * shrink, y * shrink);
                // Beyond the horizon there is nothing to see.
                let nearness = (1.0 - slope[0] * x - slope[1] * y).max(1e-6);
                (*from_x, *from_y) = (x / nearness + centre[0], y / nearness + centre[1]);
            }
            if self.mirrored {
                mirror(&mut xs, width);
                mirror(&mut ys, height);
            }
            source.sample(&xs, &ys, line);
            if self.patch.side > 0.0 {
                for (across, pixel) in line.chunks_mut(channels).enumerate() {
                    let cover = self.patch.cover(across, down);
                    for value in pixel {
                        *value += cover * (self.patch.shade - *value);
                    }
                }
            }
        }
        warped
    }
}

/// From 0 to 255. A grey image has only the first.
pub(crate) fn channel_means(shape: ImageShape, image: &[u8]) -> [f32; 3] {
    let mean = |channel: usize| {
        let values = image.iter().skip(channel).step_by(shape.channels());
        values.map(|&value| u64::from(value)).sum::<u64>() as f32
            / (shape.height() * shape.width()) as f32
    };
    [0, 1, 2].map(mean)
}
