use cagfuzz_core::{Error, Fingerprint, ImageShape, Layout, Result};
use cagfuzz_runtime::Results;
use tch::{TchError, Tensor};

use crate::backend::{OrBackend, SharedTensors, tensor_bytes, tensor_to_vec, use_threads};
use crate::graph::{Graph, Plan, Run, by_position};
use crate::ops::{Binary, Mode, Op};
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

    /// Whether its first step on the pixels, but for moving and resizing them, is arithmetic with a constant.
    pub(super) fn starts_with_arithmetic(&self) -> bool {
        let moves = |op: &Op| {
            matches!(
                op,
                Op::Input(_)
                    | Op::Reshape(_)
                    | Op::Permute(_)
                    | Op::Slice(_)
                    | Op::Gather(..)
                    | Op::Resize(_)
            )
        };
        let first = self.graph.nodes().iter().find(|node| node.varies && !moves(&node.op));
        first.is_some_and(|node| {
            matches!(node.op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div))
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
    pub(super) fn tapped(&self, images: &Tensor, every_element: bool) -> Result<Results> {
        let Plan { graph, weights, taps, .. } = &self.plan;
        let mut reduced: Vec<Option<[Tensor; 2]>> = taps.iter().map(|_| None).collect();
        let mut visit = |id, output: &Tensor| {
            if let Some(index) = taps.iter().position(|tap| tap.node == id) {
                reduced[index] = Some(reduce(&by_position(&taps[index], output)?, every_element)?);
            }
            Ok(())
        };
        let logits = graph.logits(&weights.handles(), images, Mode::Inference, &mut visit);
        let logits = tensor_to_vec(&logits.or_backend()?)?;
        let joined = |part: usize| {
            let parts = Vec::from_iter(reduced.iter().flatten().map(|both| &both[part]));
            tensor_to_vec(&Tensor::f_cat(&parts, 1).or_backend()?)
        };
        Ok(Results { logits, neurons: joined(0)?, extremes: joined(1)? })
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
