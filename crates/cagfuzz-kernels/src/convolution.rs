//! Packs a convolution's weights for the quicker way to compute it, and runs that.

use fearless_simd::dispatch;

use crate::product::{LANES, Lanes};
use crate::{Convolution, Geometry, Kernels, direct, winograd};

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
}
