//! Which of a graph's weights training may move.

use std::collections::BTreeSet;

use cagfuzz_core::{Error, Result};

use crate::graph::{Graph, Id};
use crate::ops::{Binary, Norm, Op};

/// The tensor numbers of the weights that gradients move, and of BatchNorm's running statistics.
pub(super) struct Roles {
    pub(super) learned: BTreeSet<usize>,
    pub(super) statistics: BTreeSet<usize>,
}

impl Roles {
    /// `parameters` names the learned weights, if the file says which they are. Otherwise they are
    /// those of convolutions, dense layers and normalisations, and `is_stored` says which can be written back.
    pub(super) fn of(
        graph: &Graph,
        parameters: Option<&BTreeSet<String>>,
        is_stored: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let nodes = graph.nodes();
        let (mut sources, mut statistics) = (Vec::<Id>::new(), BTreeSet::new());
        for node in nodes {
            match (&node.op, &node.inputs[..]) {
                (Op::Norm(Norm::Batch { .. }), &[_, scale, shift, mean, variance]) => {
                    sources.extend([scale, shift]);
                    for id in [mean, variance] {
                        let reads = nodes
                            .iter()
                            .flat_map(|node| &node.inputs)
                            .filter(|&&input| input == id)
                            .count();
                        match nodes[id].op {
                            Op::Weight(index, _) if is_stored(&nodes[id].name) && (reads == 1 || parameters.is_some()) => statistics.insert(index),
                            _ => return Err(Error::Unsupported(
                                "a BatchNorm layer shares its statistics or has them as constants, so it cannot be trained; export the model as .pt2".into(),
                            )),
                        };
                    }
                }
                (Op::Conv(_) | Op::Dense | Op::Norm(_), [_, weights @ ..]) => {
                    sources.extend(weights)
                }
                // Some exporters add a layer's bias in a step of its own.
                (Op::Binary(Binary::Add), &[a, b]) => {
                    let has_no_bias = |id: Id| {
                        matches!(nodes[id].op, Op::Conv(_) | Op::Dense)
                            && nodes[id].inputs.len() == 2
                    };
                    sources.extend(
                        [(a, b), (b, a)]
                            .into_iter()
                            .filter(|&(layer, bias)| has_no_bias(layer) && !graph.varies(bias))
                            .map(|(_, bias)| bias),
                    );
                }
                _ => {}
            }
        }
        let mut reached = BTreeSet::new();
        while let Some(id) = sources.pop() {
            if reached.insert(id) {
                sources.extend(&nodes[id].inputs);
            }
        }
        let is_learned = |id: Id| {
            parameters.map_or_else(
                || reached.contains(&id) && is_stored(&nodes[id].name),
                |names| names.contains(&nodes[id].name),
            )
        };
        let weights = nodes.iter().enumerate().filter_map(|(id, node)| match node.op {
            Op::Weight(index, _) if is_learned(id) && !statistics.contains(&index) => Some(index),
            _ => None,
        });
        let learned: BTreeSet<_> = weights.collect();
        if learned.is_empty() {
            return Err(Error::Unsupported("the model holds its weights as constants, which cannot be trained; export it with its parameters".into()));
        }
        Ok(Self { learned, statistics })
    }
}
