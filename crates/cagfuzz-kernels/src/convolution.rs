//! A convolution with its weights packed.

use fearless_simd::{Level, dispatch};

use crate::product::{LANES, Lanes};
use crate::{Kernels, direct, winograd};

/// How a window slides over an image. Pairs are rows and then columns.
#[derive(Debug, Clone, Copy)]
pub struct Geometry {
    /// The sides of the input.
    pub image: [usize; 2],
    /// The channels of the input.
    pub channels: usize,
    /// The sides of the window, which are at most those of the padded input.
    pub window: [usize; 2],
    /// The step from one window to the next.
    pub stride: [usize; 2],
    /// What is added on each side; less than the window.
    pub padding: [usize; 2],
}

impl Geometry {
    /// The most values that the packed weights of so many `filters` take.
    pub fn most_packed(&self, filters: usize) -> usize {
        let points = if winograd::suits(self, filters) {
            winograd::POINTS
        } else {
            self.window[0] * self.window[1]
        };
        filters.next_multiple_of(LANES) * points * self.channels
    }

    pub(crate) fn output(&self) -> [usize; 2] {
        [0, 1].map(|axis| {
            (self.image[axis] + 2 * self.padding[axis] - self.window[axis]) / self.stride[axis] + 1
        })
    }

    pub(crate) fn image_values(&self) -> usize {
        self.image[0] * self.image[1] * self.channels
    }

    /// The part of the window at output `position` that lies on the image, counted within the window.
    pub(crate) fn inside(&self, axis: usize, position: usize) -> std::ops::Range<usize> {
        let (start, padding) = (position * self.stride[axis], self.padding[axis]);
        padding.saturating_sub(start)..self.window[axis].min(self.image[axis] + padding - start)
    }
}

/// A 2-D convolution in one group, without dilation.
#[derive(Debug)]
pub struct Convolution {
    pub(crate) geometry: Geometry,
    pub(crate) filters: usize,
    /// By block of `wide` vectors of filters, then point of the window or the transform, then input channel.
    pub(crate) weights: Vec<Lanes>,
    pub(crate) bias: Vec<Lanes>,
    wide: usize,
    by_winograd: bool,
    level: Level,
}

impl Kernels {
    /// Packs `weights`, which are by filter, row, column and channel. There is a `bias` for each filter.
    pub fn convolution(self, geometry: Geometry, weights: &[f32], bias: &[f32]) -> Convolution {
        let (level, filters) = (self.level, bias.len());
        let depth = geometry.window[0] * geometry.window[1] * geometry.channels;
        assert_eq!(weights.len(), filters * depth);
        let vectors = filters.div_ceil(LANES);
        let wide = self.widest.min(1 << vectors.trailing_zeros());
        // With no bias, a window of zeros must give exactly 0, or a dead neuron would seem to fire.
        let by_winograd =
            winograd::suits(&geometry, filters) && bias.iter().any(|&bias| bias != 0.0);

        let mut packed = Vec::new();
        for block in weights.chunks(wide * LANES * depth) {
            let mut side_by_side = vec![Lanes::default(); depth * wide];
            for (filter, weights) in block.chunks(depth).enumerate() {
                for (at, &weight) in weights.iter().enumerate() {
                    side_by_side[at * wide + filter / LANES].0[filter % LANES] = weight;
                }
            }
            packed.extend(if by_winograd {
                winograd::filters(&side_by_side)
            } else {
                side_by_side
            });
        }
        packed.shrink_to_fit();
        let mut padded = vec![Lanes::default(); vectors];
        for (lanes, bias) in padded.iter_mut().zip(bias.chunks(LANES)) {
            lanes.0[..bias.len()].copy_from_slice(bias);
        }
        Convolution { geometry, filters, weights: packed, bias: padded, wide, by_winograd, level }
    }
}

impl Convolution {
    /// Fills `output` from a whole number of `images`.
    pub fn run(&self, images: &[f32], output: &mut [f32]) {
        let count = images.len() / self.geometry.image_values();
        let [height, width] = self.geometry.output();
        assert_eq!(output.len(), count * height * width * self.filters);
        match self.wide {
            4 => self.run_blocks::<4>(images, output),
            2 => self.run_blocks::<2>(images, output),
            _ => self.run_blocks::<1>(images, output),
        }
    }

    fn run_blocks<const WIDE: usize>(&self, images: &[f32], output: &mut [f32]) {
        if self.by_winograd {
            dispatch!(self.level, simd => winograd::run::<_, WIDE>(simd, self, images, output));
        } else {
            dispatch!(self.level, simd => direct::run::<_, WIDE>(simd, self, images, output));
        }
    }

    /// Each block's first filter, weights and bias.
    pub(crate) fn blocks<const WIDE: usize>(
        &self,
    ) -> impl Iterator<Item = (usize, &[[Lanes; WIDE]], &[Lanes; WIDE])> {
        let (weights, bias) = (self.weights.as_chunks().0, self.bias.as_chunks().0);
        let blocks = weights.chunks(weights.len() / bias.len()).zip(bias).enumerate();
        blocks.map(|(block, (weights, bias))| (block * WIDE * LANES, weights, bias))
    }
}
