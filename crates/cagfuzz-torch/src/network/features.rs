//! Deep features of images of any shape.

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result};
use cagfuzz_runtime::prepared;
use tch::Tensor;

use super::Network;
use crate::backend::{OrBackend, map_chunks, tensor_to_vec};
use crate::graph::{Plan, Run, Tap, by_position};
use crate::ops::Mode;

impl Network {
    /// One row an image: the neurons of the tap `layer`, or by default the input of the last dense layer.
    ///
    /// Images of another shape are converted between grey and RGB and resized bilinearly, with
    /// antialiasing where they shrink. Layers after the one asked for are not run.
    pub fn features(&self, images: &ImageBatch, layer: Option<&str>) -> Result<Matrix> {
        let plan = &self.body.layered()?.plan;
        let tap = find_tap(plan, layer)?;
        if let Some(pass) = self.pass(std::slice::from_ref(&tap), false)? {
            return Matrix::new(
                tap.width,
                self.run(&pass, images)?.into_iter().flat_map(|chunk| chunk.neurons).collect(),
            );
        }
        let pooled = |images: &ImageBatch| {
            let shape = self.input_shape();
            let size = [images.len(), shape.height(), shape.width(), shape.channels()]
                .map(|side| side as i64);
            let x = Tensor::f_from_slice(&prepared(images, shape, &self.normalization))?;
            let x = x.f_view(size)?.f_to_device(self.device.0)?.f_permute([0, 3, 1, 2])?;
            let output = plan.graph.run(
                &plan.weights.handles(),
                &x,
                tap.node,
                Mode::Inference,
                &mut |_, _| Ok(()),
            )?;
            by_position(&tap, &output)?.f_mean_dim(1, false, None)
        };
        let chunks = map_chunks(self.device, images.len(), self.chunk(images.len()), |rows| {
            let _no_grad = tch::no_grad_guard();
            tensor_to_vec(&pooled(&images.slice(rows)).or_backend()?)
        })?;
        Matrix::new(tap.width, chunks.concat())
    }
}

fn find_tap(plan: &Plan, layer: Option<&str>) -> Result<Tap> {
    let Some(name) = layer else {
        let none = || Error::Unsupported("the model has no convolution or dense layer".into());
        return Tap::before_head(&plan.graph).ok_or_else(none);
    };
    plan.taps.iter().find(|tap| tap.name == name).cloned().ok_or_else(|| {
        let names: Vec<_> = plan.taps.iter().map(|tap| tap.name.as_str()).collect();
        Error::invalid(format!("the model has no layer `{name}`: use {}", names.join(", ")))
    })
}
