//! Hands operators to `cagfuzz-kernels`, in passes on the processor that need no gradient.

use std::sync::OnceLock;

use cagfuzz_kernels::{Convolution, Geometry, Kernels};
use tch::{TchError, Tensor};

use super::{Graph, Node};
use crate::backend::{filled, with_values};
use crate::ops::{Conv, Op, Pool, Window};

/// A quicker way to one node's output.
#[derive(Debug)]
pub(crate) struct Shortcut {
    kernels: Kernels,
    geometry: Geometry,
    /// Packed at first use, since a model may only ever be asked for gradients.
    convolution: OnceLock<Convolution>,
}

impl Shortcut {
    /// Its weights must never change afterwards.
    pub(super) fn for_node(graph: &Graph, node: &Node, kernels: Kernels) -> Option<Self> {
        let (Op::Conv(Conv { window, groups: 1 }) | Op::Pool(Pool::Max(window))) = node.op else {
            return None;
        };
        let Window { kernel, stride, padding, dilation: [1, 1], ceil: false } = window else {
            return None;
        };
        let &[1, channels, height, width] = graph.shape(node.inputs[0]) else {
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
