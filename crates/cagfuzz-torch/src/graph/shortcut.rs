//! Hands operators to `cagfuzz-kernels`, in passes on the processor that need no gradient.

use std::sync::OnceLock;

use cagfuzz_kernels::{Convolution, Geometry, Kernels};
use tch::{TchError, Tensor};

use crate::backend::{filled, with_values};
use crate::ops::{Conv, Op, Pool, Window};

/// A quicker way to one node's output.
#[derive(Debug)]
pub(crate) struct Shortcut {
    kernels: Kernels,
    pub(super) geometry: Geometry,
    /// Packed at first use, since a model may only ever be asked for gradients.
    convolution: OnceLock<Convolution>,
}

impl Shortcut {
    /// One for `op` on a first input of this shape, if the kernels have it.
    pub(super) fn new(op: &Op, input: &[i64], kernels: Kernels) -> Option<Self> {
        let (Op::Conv(Conv { window, groups: 1 }) | Op::Pool(Pool::Max(window))) = *op else {
            return None;
        };
        let Window { kernel, stride, padding, dilation: [1, 1], ceil: false } = window else {
            return None;
        };
        let &[1, channels, height, width] = input else {
            return None;
        };
        let [image, window, stride, padding] =
            [[height, width], kernel, stride, padding].map(|pair| pair.map(|side| side as usize));
        let geometry = Geometry { image, channels: channels as usize, window, stride, padding };
        let windows_touch_the_image = (0..2).all(|axis| padding[axis] < window[axis]);
        windows_touch_the_image.then(|| Self { kernels, geometry, convolution: OnceLock::new() })
    }

    /// Takes what [`Op::run`] takes.
    pub(super) fn run(&self, inputs: &[&Tensor], shape: &[i64]) -> Result<Tensor, TchError> {
        let interleaved = |x: &Tensor| x.f_movedim([2], [-1]);
        let convolution = match (self.convolution.get(), inputs) {
            (None, [_, kernel, bias @ ..]) => {
                let bias = match bias.first() {
                    Some(bias) => with_values(bias, <[f32]>::to_vec)?,
                    None => vec![0.0; shape[1] as usize],
                };
                Some(with_values(&interleaved(kernel)?, |weights| {
                    self.convolution
                        .get_or_init(|| self.kernels.convolution(self.geometry, weights, &bias))
                })?)
            }
            (packed, _) => packed,
        };
        let size = [inputs[0].size()[0], shape[2], shape[3], shape[1]];
        let output = with_values(&interleaved(inputs[0])?, |images| {
            filled(&size, |output| match convolution {
                Some(convolution) => convolution.run(images, output),
                None => self.kernels.max_pool(&self.geometry, images, output),
            })
        })??;
        output.f_permute([0, 3, 1, 2])?.f_unsqueeze(1)
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::{ImageBatch, ImageShape, Model, RngKey};

    use super::*;
    use crate::backend::uniform;
    use crate::graph::Graph;
    use crate::network::Layered;
    use crate::{Device, Network, Normalization};

    /// Adds a padded convolution whose weight and bias are numbered from `first`.
    fn conv(graph: &mut Graph, size: [i64; 4], first: usize) {
        let input = graph.output();
        let kernel = graph.add(Op::Weight(first, size.into()), &[]).unwrap();
        let bias = graph.add(Op::Weight(first + 1, vec![size[0]]), &[]).unwrap();
        let conv = Conv { window: Window::square(size[2], 1, size[2] / 2), groups: 1 };
        graph.add(Op::Conv(conv), &[input, kernel, bias]).unwrap();
    }

    #[test]
    fn an_element_depends_on_its_own_window_alone() {
        let shape = ImageShape::new(1, 8, 8).unwrap();
        let (mut graph, mut rng) = (Graph::new(shape).unwrap(), RngKey::new(0).rng());
        let mut weights = Vec::new();
        for size in [[16, 1, 1, 1], [16, 16, 3, 3]] {
            conv(&mut graph, size, weights.len());
            weights.extend([&size[..], &[16]].map(|size| uniform(size, 1.0, &mut rng).unwrap()));
        }
        let body = Layered::new(graph, weights, None, Device::CPU).unwrap();
        let network =
            Network::new(body, Normalization::default(), Device::CPU, Vec::new()).unwrap();
        // The second image differs in its first pixel, which only four windows hold.
        let mut bytes = vec![90; 2 * shape.values()];
        bytes[shape.values()] = 255;
        let images = ImageBatch::new(shape, bytes).unwrap();

        let outputs = network.with_every_element().tapped(&images).unwrap();

        let rows = Vec::from_iter(outputs.activations().unwrap().iter());
        let changed = rows[0].iter().zip(rows[1]).filter(|(a, b)| a != b).count();
        assert_eq!(changed, 16 + 4 * 16);
        let quick = network.logits(&images).unwrap();
        assert_abs_diff_eq!(quick.values(), outputs.logits().values(), epsilon = 1e-4);
    }

    #[test]
    fn weights_that_would_swell_past_the_limit_are_left_to_libtorch() {
        let Some(kernels) = Kernels::detect() else { return };
        for (side, packed) in [(5, true), (5001, false)] {
            let mut graph = Graph::new(ImageShape::new(1, 1, 1).unwrap()).unwrap();
            conv(&mut graph, [1, 1, side, side], 0);
            assert_eq!(graph.with_shortcuts(kernels).nodes[3].shortcut.is_some(), packed);
        }
    }
}
