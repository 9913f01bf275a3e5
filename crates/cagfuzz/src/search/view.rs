//! A random look at an image, so that a gradient does not cling to exact pixels.

use cagfuzz_core::{ImageShape, Rng};

/// The image made smaller, moved, dimmed and perhaps mirrored, on black. That is a linear map.
pub(super) struct View {
    shape: ImageShape,
    /// For each row and each column that shows the image: where it lies, and where that is in the image.
    lines: [Vec<(usize, f32)>; 2],
    gain: f32,
}

impl View {
    /// Each side loses up to `shrink` of its length, and the light up to `dim`.
    pub(super) fn draw(
        shape: ImageShape,
        [shrink, dim]: [f32; 2],
        may_mirror: bool,
        rng: &mut Rng,
    ) -> Self {
        let (scale, gain) = (1.0 - rng.uniform(0.0, shrink), 1.0 - rng.uniform(0.0, dim));
        let is_mirrored = may_mirror && rng.below(2) == 0;
        let lines =
            [(shape.height(), false), (shape.width(), is_mirrored)].map(|(side, is_mirrored)| {
                let shown = (side as f32 * scale).round().max(1.0) as usize;
                let (start, last) = (rng.below(side - shown + 1), (side - 1) as f32);
                Vec::from_iter((0..shown).map(|at| {
                    let source =
                        ((at as f32 + 0.5) * side as f32 / shown as f32 - 0.5).clamp(0.0, last);
                    (start + at, if is_mirrored { last - source } else { source })
                }))
            });
        Self { shape, lines, gain }
    }

    pub(super) fn of(&self, image: &[f32]) -> Vec<f32> {
        let mut seen = vec![0.0; image.len()];
        self.for_each_link(|to, from, weight| seen[to] += weight * image[from]);
        seen
    }

    /// Turns a gradient with respect to the view into one with respect to the image.
    pub(super) fn pull_back(&self, gradient: &[f32]) -> Vec<f32> {
        let mut pulled = vec![0.0; gradient.len()];
        self.for_each_link(|to, from, weight| pulled[from] += weight * gradient[to]);
        pulled
    }

    fn for_each_link(&self, mut link: impl FnMut(usize, usize, f32)) {
        let (width, channels) = (self.shape.width(), self.shape.channels());
        let [rows, columns] = self.lines.each_ref().map(|lines| {
            let both = |&(to, at): &(usize, f32)| {
                [(to, at as usize, 1.0 - at.fract()), (to, at.ceil() as usize, at.fract())]
            };
            Vec::from_iter(lines.iter().flat_map(both))
        });
        for &(y, row, down) in &rows {
            for &(x, column, across) in &columns {
                for channel in 0..channels {
                    link(
                        (y * width + x) * channels + channel,
                        (row * width + column) * channels + channel,
                        self.gain * down * across,
                    );
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::RngKey;

    use super::*;

    #[test]
    fn pulling_back_is_the_adjoint_of_looking_and_no_change_is_the_image() {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        for seed in 0..50 {
            let mut rng = RngKey::new(seed).rng();
            let shape =
                ImageShape::new([1, 3][rng.below(2)], 1 + rng.below(9), 1 + rng.below(9)).unwrap();
            let [image, gradient] =
                [(); 2].map(|()| Vec::from_iter((0..shape.values()).map(|_| rng.normal())));
            let view = View::draw(shape, [0.5, 0.5], true, &mut rng);
            assert_abs_diff_eq!(
                dot(&view.of(&image), &gradient),
                dot(&image, &view.pull_back(&gradient)),
                epsilon = 1e-3
            );
            assert_eq!(View::draw(shape, [0.0; 2], false, &mut rng).of(&image), image);
        }
    }
}
