//! Finds where a graph's neurons are read.

use std::collections::{BTreeMap, BTreeSet};

use crate::graph::{Graph, Id};
use crate::ops::Op;

/// Enough for a normalisation and an activation, each spelled out as arithmetic.
const MAX_FOLLOWERS: usize = 32;

/// A place where neurons are read: one for each index of `axis`, averaged over the others.
#[derive(Debug, Clone)]
pub struct Tap {
    pub name: String,
    pub node: Id,
    pub axis: usize,
    pub width: usize,
}

impl Tap {
    pub fn new(graph: &Graph, name: String, node: Id, axis: usize) -> Self {
        Self { name, node, axis, width: graph.shape(node)[axis] as usize }
    }

    /// The input of the last dense layer, or of the last convolution if there is none.
    pub fn before_head(graph: &Graph) -> Option<Self> {
        let layers = || layers(graph).rev();
        let dense = layers().find(|&(id, _)| matches!(graph.nodes()[id].op, Op::Dense));
        let (head, axis) = dense.or_else(|| layers().next())?;
        Some(Self::new(graph, String::new(), graph.nodes()[head].inputs[0], axis))
    }
}

/// Each convolution and dense layer, with the axis of its channels.
fn layers(graph: &Graph) -> impl DoubleEndedIterator<Item = (Id, usize)> {
    graph.nodes().iter().enumerate().filter_map(|(id, node)| match node.op {
        Op::Conv(_) => Some((id, 1)),
        Op::Dense => Some((id, node.shape.len() - 1)),
        _ => None,
    })
}

/// A tap for each convolution and dense layer. A name used again is numbered, as in `conv#2`.
pub fn taps(graph: &Graph) -> Vec<Tap> {
    let readers = graph.readers();
    let mut uses = BTreeMap::new();
    let tap = |(layer, axis): (Id, usize)| {
        let name = &graph.nodes()[layer].name;
        let count = *uses.entry(name).and_modify(|count| *count += 1).or_insert(1);
        let name = if count == 1 { name.clone() } else { format!("{name}#{count}") };
        let (node, axis) = follow(graph, &readers, layer, axis);
        Tap::new(graph, name, node, axis)
    };
    layers(graph).map(tap).collect()
}

/// The end of the normalisation and activation that directly follow `layer`.
///
/// Exporters spell one activation as several nodes, such as `x * sigmoid(x)`. So this grows a
/// region of nodes that read only each other, and keeps the last one that all of it flows through.
fn follow(graph: &Graph, readers: &[Vec<Id>], layer: Id, axis: usize) -> (Id, usize) {
    let mut end = (layer, axis);
    let mut region = BTreeMap::from([end]);
    let mut waiting: BTreeSet<Id> = readers[layer].iter().copied().collect();
    while region.len() < MAX_FOLLOWERS
        && let Some(id) = waiting.pop_first()
        && let Some(axis) = channel_axis(graph, id, &region)
    {
        region.insert(id, axis);
        if waiting.is_empty() && !matches!(graph.nodes()[id].op, Op::Permute(_) | Op::Reshape(_)) {
            end = (id, axis);
        }
        waiting.extend(&readers[id]);
    }
    end
}

/// Where node `id` has the channels of `region`, if it only normalises, activates or moves them.
fn channel_axis(graph: &Graph, id: Id, region: &BTreeMap<Id, usize>) -> Option<usize> {
    let node = &graph.nodes()[id];
    let mut varying = node.inputs.iter().filter(|&&input| graph.varies(input));
    let first = varying.next()?;
    let (axis, before) = (*region.get(first)?, graph.shape(*first));
    if !varying.all(|other| region.get(other) == Some(&axis)) {
        return None;
    }
    match &node.op {
        Op::Unary(_) | Op::Norm(_) | Op::Binary(_) => (node.shape == before).then_some(axis),
        Op::Permute(order) => order.iter().position(|&from| from == axis),
        Op::Reshape(after) if axis + 1 == before.len() && after.last() == before.last() => {
            Some(after.len() - 1)
        }
        _ => None,
    }
}
