//! Packs a convolution's weights for the quicker way to compute it, and runs that.

use fearless_simd::dispatch;

use crate::packed::Method;
use crate::product::{LANES, Lanes, first_of};
use crate::{Activation, Convolution, Geometry, Kernels, depthwise, direct, winograd};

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
    /// The fewest channels that a depthwise convolution may have.
    pub const LEAST_DEPTHWISE: usize = LANES;

    /// Packs `weights`, which are by filter, row, column and channel. There is a `bias` for each filter.
    ///
    /// If each filter has one channel and the input has as many as there are filters, it is depthwise.
    pub fn convolution(
        self,
        geometry: Geometry,
        weights: &[f32],
        bias: &[f32],
        then: Activation,
    ) -> Convolution {
        let (level, filters, points) =
            (self.level, bias.len(), geometry.window[0] * geometry.window[1]);
        let (depth, vectors) = (weights.len() / filters, filters.div_ceil(LANES));
        let method = if depth != points * geometry.channels {
            assert!(
                depth == points && filters == geometry.channels && filters >= Self::LEAST_DEPTHWISE
            );
            Method::Depthwise
        // With no bias, a window of zeros must give exactly 0, or a dead neuron would seem to fire.
        } else if winograd::suits(&geometry, filters) && bias.iter().any(|&bias| bias != 0.0) {
            Method::Winograd
        } else {
            Method::Direct
        };
        let wide = if method == Method::Depthwise {
            1
        } else {
            self.widest.min(1 << vectors.trailing_zeros())
        };
        let lanes = |vector: usize, values: &[f32], apart: usize| {
            let mut lanes = Lanes::default();
            let values = values[first_of(vector, filters) * apart..].iter().step_by(apart);
            lanes.0.iter_mut().zip(values).for_each(|(lane, &value)| *lane = value);
            lanes
        };
        let mut packed = Vec::new();
        for block in (0..vectors).step_by(wide) {
            let at_depth = |at: usize| {
                (block..block + wide).map(move |vector| lanes(vector, &weights[at..], depth))
            };
            let side_by_side = Vec::from_iter((0..depth).flat_map(at_depth));
            packed.extend(if method == Method::Winograd {
                winograd::filters(&side_by_side)
            } else {
                side_by_side
            });
        }
        packed.shrink_to_fit();
        let bias = (0..vectors).map(|vector| lanes(vector, bias, 1)).collect();
        Convolution { geometry, filters, weights: packed, bias, wide, method, then, level }
    }
}

impl Convolution {
    /// The share of the definition's multiplications that it makes.
    pub fn effort(&self) -> f64 {
        let (geometry, output) = (&self.geometry, self.geometry.output());
        let along = |axis: usize| {
            let made = match self.method {
                Method::Winograd => winograd::SPAN * output[axis].div_ceil(winograd::TILE),
                _ => (0..output[axis]).map(|position| geometry.inside(axis, position).len()).sum(),
            };
            made as f64 / (output[axis] * geometry.window[axis]) as f64
        };
        along(0) * along(1)
    }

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
        match self.method {
            Method::Direct => {
                dispatch!(self.level, simd => direct::run::<_, WIDE>(simd, self, images, output))
            }
            Method::Winograd => {
                dispatch!(self.level, simd => winograd::run::<_, WIDE>(simd, self, images, output))
            }
            Method::Depthwise => {
                dispatch!(self.level, simd => depthwise::run(simd, self, images, output))
            }
        }
    }
}
