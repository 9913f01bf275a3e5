use cagfuzz_core::{Error, Fingerprint, ImageShape, Layout, Result};
use cagfuzz_kernels::Kernels;
use tch::{TchError, Tensor};

use crate::backend::{
    OrBackend, SharedTensors, filled, tensor_bytes, tensor_to_vec, use_threads, with_values,
};
use crate::graph::{Graph, Plan};
use crate::ops::Mode;
use crate::{Architecture, Device};

/// A model whose layers are known.
#[derive(Debug)]
pub(crate) struct Layered {
    /// The layers as their author had them, and their weights.
    pub(crate) graph: Graph,
    pub(crate) weights: SharedTensors,
    pub(crate) architecture: Option<Architecture>,
    pub(super) plan: Plan,
    pub(super) input_shape: ImageShape,
    pub(super) fingerprint: Fingerprint,
}

/// One chunk's results, row after row.
pub(super) struct Tapped {
    pub(super) logits: Vec<f32>,
    pub(super) neurons: Vec<f32>,
    pub(super) extremes: Vec<f32>,
}

impl Layered {
    pub(crate) fn new(
        graph: Graph,
        weights: Vec<Tensor>,
        architecture: Option<Architecture>,
        device: Device,
    ) -> Result<Self> {
        // Constants must not depend on the number of threads either.
        use_threads(1);
        let structure =
            serde_json::to_vec(graph.nodes()).map_err(|e| Error::invalid(e.to_string()))?;
        let mut fingerprint = Fingerprint::of(structure);
        for (_, index) in graph.weights() {
            fingerprint = fingerprint.and(tensor_bytes(&weights[index]).or_backend()?);
        }
        Ok(Self {
            plan: Plan::new(&graph, &weights, device.0)?,
            input_shape: graph.input_shape()?,
            weights: SharedTensors::new(weights),
            graph,
            architecture,
            fingerprint,
        })
    }

    pub(super) fn layout(&self, every_element: bool) -> Result<Layout> {
        if self.plan.taps.is_empty() {
            return Err(Error::Unsupported("the model has no convolution or dense layer".into()));
        }
        let elements = |node| self.plan.graph.count(node) as usize;
        let taps = self.plan.taps.iter();
        Layout::new(
            taps.map(|tap| (&tap.name, if every_element { elements(tap.node) } else { tap.width })),
        )
    }

    /// Runs normalised `images`, reducing each tap on the device while its output is still in cache.
    pub(super) fn tapped(&self, images: &Tensor, every_element: bool) -> Result<Tapped> {
        let Plan { graph, quick, weights, taps, kernels } = &self.plan;
        // Winograd's rounding reaches past a window, and would make a constant element seem to vary.
        let (graph, kernels) = if every_element { (graph, None) } else { (quick, *kernels) };
        let mut reduced: Vec<Option<[Tensor; 2]>> = taps.iter().map(|_| None).collect();
        let mut visit = |id, output: &Tensor| {
            if let Some(index) = taps.iter().position(|tap| tap.node == id) {
                let values = taps[index].by_position(output)?;
                reduced[index] = Some(match kernels {
                    Some(kernels) => summarise(kernels, &values)?,
                    None => reduce(&values, every_element)?,
                });
            }
            Ok(())
        };
        let logits = graph.logits(&weights.handles(), images, Mode::Inference, &mut visit);
        let logits = tensor_to_vec(&logits.or_backend()?)?;
        let joined = |part: usize| {
            let parts = Vec::from_iter(reduced.iter().flatten().map(|both| &both[part]));
            tensor_to_vec(&Tensor::f_cat(&parts, 1).or_backend()?)
        };
        Ok(Tapped { logits, neurons: joined(0)?, extremes: joined(1)? })
    }
}

/// Each image's neurons, and its least and greatest value, from a tap's `values` by position.
fn reduce(values: &Tensor, every_element: bool) -> Result<[Tensor; 2], TchError> {
    let extremes = [values.f_amin([1, 2], false)?, values.f_amax([1, 2], false)?];
    let neurons = if every_element {
        // Copied, because a later operator may overwrite the output.
        Tensor::f_cat(&[values.f_transpose(1, 2)?.f_flatten(1, 2)?], 1)?
    } else {
        values.f_mean_dim(1, false, None)?
    };
    Ok([neurons, Tensor::f_stack(&extremes, 1)?])
}

/// As [`reduce`] to means, in one reading and not three.
fn summarise(kernels: Kernels, values: &Tensor) -> Result<[Tensor; 2], TchError> {
    let (count, positions, width) = values.size3()?;
    let mut extremes = Vec::new();
    let means = with_values(values, |values| {
        filled(&[count, width], |means| {
            let images = values.chunks((positions * width) as usize);
            for (image, means) in images.zip(means.chunks_mut(width as usize)) {
                extremes.extend(kernels.summarise(image, means));
            }
        })
    })??;
    Ok([means, Tensor::f_from_slice(&extremes)?.f_view([count, 2])?])
}
