//! Turns a graph exported for a fixed batch of several images into the graph for one.

use cagfuzz_core::{Error, Result};
use tch::{Device, TchError, Tensor};

use super::plan::constants;
use crate::backend::OrBackend;
use crate::ops::{Norm, Op};
use cagfuzz_graph::graph::{Graph, Id, Node};

/// Where a tensor has the batch: along `axis`, each image in turn holds a run of `run` indices.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Place {
    axis: usize,
    run: i64,
}

/// The same computation on a batch of 1, or an error if images are not treated alone and alike.
pub(crate) fn for_one_image(graph: &Graph, weights: &[Tensor]) -> Result<Graph> {
    let batch = graph.shape(Graph::INPUT)[0];
    let constants = constants(graph, weights, Device::Cpu).or_backend()?;
    let mut single = Graph::with_input([&[1], &graph.shape(Graph::INPUT)[1..]].concat())?;
    let mut moved = vec![Graph::INPUT];
    let mut places = vec![Some(Place { axis: 0, run: 1 })];
    for node in &graph.nodes()[1..] {
        let mut inputs: Vec<Id> = node.inputs.iter().map(|&input| moved[input]).collect();
        let (mut op, mut place) = (node.op.clone(), None);
        if let Some(before) = node.inputs.iter().find_map(|&input| places[input]) {
            if node.inputs.iter().any(|&input| places[input].is_some_and(|at| at != before))
                || works_along(graph, node, before.axis)
            {
                return Err(mixed());
            }
            for (input, &source) in inputs.iter_mut().zip(&node.inputs) {
                if let Some(constant) = &constants[source]
                    && spans_batch(node, graph.shape(source), before.axis)
                {
                    let indices = first_image(constant, before, batch).or_backend()?;
                    let pick = Op::Gather(before.axis, indices.ok_or_else(mixed)?);
                    *input = single.add(pick, &[*input])?;
                }
            }
            let after = place_after(graph, node, before, batch).ok_or_else(mixed)?;
            if let Op::Reshape(shape) | Op::Expand(shape) = &mut op {
                shape[after.axis] = node.shape[after.axis] / batch;
            }
            place = Some(after);
        }
        moved.push(single.add_named(&node.name, op, &inputs)?);
        places.push(place);
    }
    Ok(single)
}

/// Whether `node` combines or picks among the indices of `axis`.
fn works_along(graph: &Graph, node: &Node, axis: usize) -> bool {
    let rank = graph.shape(node.inputs[0]).len();
    match &node.op {
        Op::Conv(_) | Op::Pool(_) | Op::Norm(Norm::Group { .. }) => axis != 0,
        Op::Norm(Norm::Batch { .. }) => axis == 1,
        Op::Norm(Norm::Layer { .. }) => axis + graph.shape(node.inputs[1]).len() >= rank,
        Op::Dense => axis + 1 == rank,
        Op::MatMul | Op::Attention(_) => axis + 2 >= rank,
        Op::Reduce(_, axes) => axes.contains(&axis),
        Op::Softmax(at) | Op::LogSoftmax(at) | Op::Concat(at) | Op::Gather(at, _) => *at == axis,
        Op::Slice(slice) => slice.axis == axis,
        Op::Resize(resize) => resize.axis == axis,
        Op::Pad(pad) => pad.amounts[axis] != [0, 0],
        Op::Input(_) | Op::Weight(..) | Op::Fill(..) | Op::Unary(_) | Op::Binary(_) => false,
        Op::Where | Op::Dropout(_) | Op::Reshape(_) | Op::Permute(_) | Op::Expand(_) => false,
    }
}

fn place_after(graph: &Graph, node: &Node, before: Place, batch: i64) -> Option<Place> {
    match &node.op {
        Op::Permute(order) => {
            Some(Place { axis: order.iter().position(|&from| from == before.axis)?, ..before })
        }
        Op::Reshape(shape) => {
            let stride = |shape: &[i64], axis| shape[axis + 1..].iter().product::<i64>();
            let apart = before.run * stride(graph.shape(node.inputs[0]), before.axis);
            (0..shape.len()).find_map(|axis| {
                let run = apart / stride(shape, axis);
                let whole = apart % stride(shape, axis) == 0 && shape[axis] % (run * batch) == 0;
                whole.then_some(Place { axis, run })
            })
        }
        _ => Some(before),
    }
}

/// Whether a constant input of `shape` has an entry for each image, as an expanded class token has.
fn spans_batch(node: &Node, shape: &[i64], axis: usize) -> bool {
    !node.op.takes_weights() && shape[axis] > 1
}

/// The first image's indices in `constant`, if every other image's hold the same values.
fn first_image(constant: &Tensor, at: Place, batch: i64) -> Result<Option<Vec<i64>>, TchError> {
    let axis = at.axis as i64 + 1;
    let by_image = constant.f_unflatten(axis, [-1, batch, at.run])?;
    let alike = by_image.f_equal(&by_image.f_narrow(axis + 1, 0, 1)?.f_expand_as(&by_image)?)?;
    let indices = (0..constant.size()[at.axis + 1]).filter(|index| index / at.run % batch == 0);
    Ok(alike.then(|| indices.collect()))
}

fn mixed() -> Error {
    Error::invalid(
        "the model does not treat each image of its fixed batch alone; \
         export it with a batch of 1, or a dynamic one",
    )
}
