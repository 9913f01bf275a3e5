//! Rewrites a graph for inference. The original stays as it is, for training and saving.

use cagfuzz_core::Result;
use cagfuzz_graph::graph::{Graph, Id, Node};
use cagfuzz_graph::taps::{Tap, taps};
use cagfuzz_runtime::Passes;
use tch::{Device, TchError, Tensor};

use super::run::compute;
use crate::backend::{OrBackend, SharedTensors, tensor_to_vec};
use crate::ops::{Mode, Norm, Op};

/// A graph with its constants computed, BatchNorm folded, dropout gone and kernels channels-last.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) graph: Graph,
    pub(crate) weights: SharedTensors,
    pub(crate) taps: Vec<Tap>,
    /// Forward passes on the CPU, where something is quicker than libtorch.
    pub(crate) passes: Option<Passes>,
}

impl Plan {
    pub(crate) fn new(source: &Graph, weights: &[Tensor], device: Device) -> Result<Self> {
        let _no_grad = tch::no_grad_guard();
        let mut planner = Planner {
            source,
            constants: constants(source, weights, device).or_backend()?,
            graph: Graph::with_input(source.shape(Graph::INPUT).to_vec())?,
            weights: Vec::new(),
            moved: vec![None; source.nodes().len()],
            device,
        };
        planner.moved[Graph::INPUT] = Some(Graph::INPUT);
        let readers = source.readers();
        for (id, node) in source.nodes().iter().enumerate() {
            if node.varies && planner.moved[id].is_none() {
                planner.moved[id] = Some(planner.rewrite(node, &readers[id])?);
            }
        }
        let output = planner.input(source.output())?;
        let graph = planner.graph.ending_at(output)?;
        let lent = SharedTensors::new(planner.weights.iter().map(Tensor::shallow_clone).collect());
        let passes = (device == Device::Cpu)
            .then(|| Passes::new(graph.clone(), move |index| tensor_to_vec(&lent.handle(index))));
        Ok(Self { taps: taps(&graph), graph, weights: SharedTensors::new(planner.weights), passes })
    }
}

/// The value of each node that does not depend on the image, behind a batch axis of 1.
pub(super) fn constants(
    graph: &Graph,
    weights: &[Tensor],
    device: Device,
) -> Result<Vec<Option<Tensor>>, TchError> {
    let weights = weights.iter().map(|weight| weight.f_detach()?.f_to_device(device));
    let weights = weights.collect::<Result<Vec<_>, _>>()?;
    let mut values: Vec<Option<Tensor>> = Vec::new();
    for node in graph.nodes() {
        let inputs: Vec<_> = node.inputs.iter().filter_map(|&id| values[id].as_ref()).collect();
        let value = || compute(node, &inputs, &weights, device, &mut Mode::Inference);
        values.push((!node.varies).then(value).transpose()?);
    }
    Ok(values)
}

struct Planner<'a> {
    source: &'a Graph,
    constants: Vec<Option<Tensor>>,
    graph: Graph,
    weights: Vec<Tensor>,
    /// Where each node of `source` is in `graph`.
    moved: Vec<Option<Id>>,
    device: Device,
}

impl Planner<'_> {
    fn rewrite(&mut self, node: &Node, readers: &[Id]) -> Result<Id> {
        match node.op {
            Op::Dropout(_) => self.input(node.inputs[0]),
            Op::Conv(_) | Op::Dense => self.layer(node, readers),
            _ => {
                let inputs = node.inputs.iter().map(|&input| self.input(input));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                self.graph.add_named(&node.name, node.op.clone(), &inputs)
            }
        }
    }

    /// A convolution or dense layer, with the BatchNorm that alone reads it folded in.
    fn layer(&mut self, node: &Node, readers: &[Id]) -> Result<Id> {
        let mut weights = self.values(&node.inputs[1..]).or_backend()?;
        let mut folded = None;
        if let [reader] = *readers
            && let Op::Norm(Norm::Batch { epsilon, .. }) = self.source.nodes()[reader].op
            && (matches!(node.op, Op::Conv(_)) || node.shape.len() == 2)
        {
            let norm = self.values(&self.source.nodes()[reader].inputs[1..]).or_backend()?;
            weights = fold(&weights, &norm, epsilon).or_backend()?;
            folded = Some(reader);
        }
        if matches!(node.op, Op::Conv(_)) {
            weights[0] = channels_last(&weights[0]).or_backend()?;
        }
        let mut inputs = vec![self.input(node.inputs[0])?];
        for weight in weights {
            inputs.push(self.weight(weight)?);
        }
        let id = self.graph.add_named(&node.name, node.op.clone(), &inputs)?;
        if let Some(norm) = folded {
            self.moved[norm] = Some(id);
        }
        Ok(id)
    }

    fn values(&self, ids: &[Id]) -> Result<Vec<Tensor>, TchError> {
        let values = ids.iter().filter_map(|&id| self.constants[id].as_ref());
        values.map(|value| value.f_squeeze_dim(0)).collect()
    }

    /// Where the output of `id` is to be found. A constant becomes a weight when first needed.
    fn input(&mut self, id: Id) -> Result<Id> {
        if let Some(moved) = self.moved[id] {
            return Ok(moved);
        }
        let value = self.values(&[id]).or_backend()?.remove(0);
        let moved = self.weight(value)?;
        self.moved[id] = Some(moved);
        Ok(moved)
    }

    fn weight(&mut self, value: Tensor) -> Result<Id> {
        let id = self.graph.add(Op::Weight(self.weights.len(), value.size()), &[])?;
        self.weights.push(value.f_to_device(self.device).or_backend()?);
        Ok(id)
    }
}

/// The weight and bias of one layer that does the work of `layer` and then `norm`.
fn fold(layer: &[Tensor], norm: &[Tensor], epsilon: f64) -> Result<Vec<Tensor>, TchError> {
    let (scale, shift, mean, variance) = (&norm[0], &norm[1], &norm[2], &norm[3]);
    let gain = scale.f_div(&variance.f_add_scalar(epsilon)?.f_sqrt()?)?;
    let centred = layer.get(1).map_or_else(|| mean.f_neg(), |bias| bias.f_sub(mean))?;
    let mut per_filter = vec![1; layer[0].dim()];
    per_filter[0] = -1;
    Ok(vec![layer[0].f_mul(&gain.f_view(&per_filter[..])?)?, centred.f_mul(&gain)?.f_add(shift)?])
}

fn channels_last(kernel: &Tensor) -> Result<Tensor, TchError> {
    let interleaved = kernel.f_permute([0, 2, 3, 1])?;
    // Flattening first gives axes of length 1 the strides by which libtorch knows the format.
    let flat = interleaved.f_contiguous()?.f_view([-1])?;
    flat.f_view(&interleaved.size()[..])?.f_permute([0, 3, 1, 2])
}
