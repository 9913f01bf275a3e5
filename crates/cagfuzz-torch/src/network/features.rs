//! Deep features of images of any shape.

use cagfuzz_core::{Error, ImageBatch, ImageShape, Matrix, Model, Result};
use tch::{TchError, Tensor};

use super::Network;
use crate::backend::{OrBackend, images_to_tensor, map_chunks, tensor_to_vec};
use crate::graph::{Plan, Tap};
use crate::normalization::normalized;
use crate::ops::Mode;

/// The most values held as floats before resizing, unless one image has more.
const UNRESIZED_VALUES: usize = 1 << 22;
/// The weights of red, green and blue in grey (ITU-R BT.601).
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

impl Network {
    /// One row an image: the neurons of the tap `layer`, or by default the input of the last dense layer.
    ///
    /// Images of another shape are converted between grey and RGB and resized bilinearly, with
    /// antialiasing where they shrink. Layers after the one asked for are not run.
    pub fn features(&self, images: &ImageBatch, layer: Option<&str>) -> Result<Matrix> {
        let plan = &self.body.layered()?.plan;
        let tap = find_tap(plan, layer)?;
        let pooled = |images: &ImageBatch| {
            let pixels = fitted(images, self.input_shape(), self.device.0)?;
            let (weights, x) = (plan.weights.handles(), normalized(&self.normalization, &pixels)?);
            let output =
                plan.quick.run(&weights, &x, tap.node, Mode::Inference, &mut |_, _| Ok(()))?;
            tap.by_position(&output)?.f_mean_dim(1, false, None)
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

/// `images` as NCHW pixels of `shape`.
fn fitted(images: &ImageBatch, shape: ImageShape, device: tch::Device) -> Result<Tensor, TchError> {
    let from = images.shape();
    if from == shape {
        return images_to_tensor(images, device);
    }
    let size = [shape.height() as i64, shape.width() as i64];
    let step = (UNRESIZED_VALUES / from.values()).max(1);
    let mut parts = Vec::new();
    for start in (0..images.len()).step_by(step) {
        let mut x = images_to_tensor(&images.slice(start..images.len().min(start + step)), device)?;
        if from.channels() > shape.channels() {
            let luma = Tensor::f_from_slice(&LUMA)?.f_view([3, 1, 1])?.f_to_device(device)?;
            x = x.f_mul(&luma)?.f_sum_dim_intlist(1, true, None)?;
        }
        x = if from.height() > shape.height() || from.width() > shape.width() {
            x.f_internal_upsample_bilinear2d_aa(size, false, None, None)?
        } else {
            x.f_upsample_bilinear2d(size, false, None, None)?
        };
        let coloured = x.f_expand([-1, shape.channels() as i64, -1, -1], false)?;
        parts.push(coloured.f_permute([0, 2, 3, 1])?.f_contiguous()?);
    }
    Tensor::f_cat(&parts, 0)?.f_permute([0, 3, 1, 2])
}
