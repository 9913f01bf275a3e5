//! A convolution's geometry and packed weights, as each way to compute it reads them.

use fearless_simd::Level;

use crate::Activation;
use crate::product::Lanes;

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

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Direct,
    Winograd,
    Depthwise,
}

/// A 2-D convolution without dilation, in one group or in one for each channel.
#[derive(Debug)]
pub struct Convolution {
    pub(crate) geometry: Geometry,
    pub(crate) filters: usize,
    /// By block of `wide` vectors of filters, then point of the window or the transform, then input channel.
    pub(crate) weights: Vec<Lanes>,
    pub(crate) bias: Vec<Lanes>,
    pub(crate) wide: usize,
    pub(crate) method: Method,
    pub(crate) then: Activation,
    pub(crate) level: Level,
}

impl Convolution {
    /// Each block's first vector, weights and bias.
    pub(crate) fn blocks<const WIDE: usize>(
        &self,
    ) -> impl Iterator<Item = (usize, &[[Lanes; WIDE]], &[Lanes; WIDE])> {
        let (weights, bias) = (self.weights.as_chunks().0, self.bias.as_chunks().0);
        let blocks = weights.chunks(weights.len() / bias.len()).zip(bias).enumerate();
        blocks.map(|(block, (weights, bias))| (block * WIDE, weights, bias))
    }
}
