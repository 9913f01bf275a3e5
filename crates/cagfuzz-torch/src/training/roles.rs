//! Which of a graph's weights training may move.

use std::collections::BTreeSet;

use cagfuzz_core::{Error, Result};

use crate::graph::{Graph, Id};
use crate::ops::{Binary, Norm, Op};

/// What lies between the parts of a layer's name.
const SEPARATORS: [char; 3] = ['.', '/', '#'];

/// The tensor numbers of the weights that gradients move, and of BatchNorm's running statistics.
pub(super) struct Roles {
    pub(super) learned: BTreeSet<usize>,
    pub(super) statistics: BTreeSet<usize>,
    /// The BatchNorm nodes that keep their statistics.
    pub(super) frozen: BTreeSet<Id>,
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
        Ok(Self { learned, statistics, frozen: BTreeSet::new() })
    }

    /// Without the weights of the named `layers`. A BatchNorm layer whose scale is not learned keeps its statistics too.
    pub(super) fn freezing(mut self, graph: &Graph, layers: &[String]) -> Result<Self> {
        let nodes = graph.nodes();
        let moving = &self.learned | &self.statistics;
        for layer in layers {
            let named = (0..nodes.len()).filter(|&id| is_within(&nodes[id].name, layer));
            let own = &weights_behind(graph, named) & &moving;
            if own.is_empty() {
                let named = (0..nodes.len()).filter(|&id| {
                    nodes[id].varies && !weights_behind(graph, [id]).is_disjoint(&moving)
                });
                let outermost = BTreeSet::from_iter(named.filter_map(|id| {
                    nodes[id].name.split(SEPARATORS).find(|part| !part.is_empty())
                }));
                return Err(Error::invalid(format!(
                    "the model has no layer `{layer}` to freeze: its layers' names start with {}",
                    Vec::from_iter(outermost).join(", ")
                )));
            }
            (self.learned, self.statistics) = (&self.learned - &own, &self.statistics - &own);
        }
        for (id, node) in nodes.iter().enumerate() {
            if let (Op::Norm(Norm::Batch { .. }), &[_, scale, _, mean, variance]) =
                (&node.op, &node.inputs[..])
            {
                let statistics = weights_behind(graph, [mean, variance]);
                let is_held = matches!(nodes[scale].op, Op::Weight(index, _) if !self.learned.contains(&index) && nodes[scale].name.ends_with("weight"));
                if is_held || !statistics.is_subset(&self.statistics) {
                    self.statistics = &self.statistics - &statistics;
                    self.frozen.insert(id);
                }
            }
        }
        if self.learned.is_empty() {
            return Err(Error::invalid("every layer is frozen, so there is nothing to train"));
        }
        Ok(self)
    }
}

fn is_within(name: &str, layer: &str) -> bool {
    let rest = name.trim_start_matches(SEPARATORS).strip_prefix(layer.trim_matches(SEPARATORS));
    !name.is_empty() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(SEPARATORS))
}

/// The weights that some `layers` are, or read other than through the image.
fn weights_behind(graph: &Graph, layers: impl IntoIterator<Item = Id>) -> BTreeSet<usize> {
    let (mut open, mut seen, mut weights) =
        (Vec::from_iter(layers), BTreeSet::new(), BTreeSet::new());
    while let Some(id) = open.pop() {
        let node = &graph.nodes()[id];
        if let Op::Weight(index, _) = node.op {
            weights.insert(index);
        }
        open.extend(
            node.inputs.iter().filter(|&&input| !graph.varies(input) && seen.insert(input)),
        );
    }
    weights
}
