//! What a graph does after its last layers, tried on values of our own choosing.
//!
//! An image may leave those layers saturated or constant. Made-up outputs of every size do not.

use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{Error, Result, RngKey};
use tch::{Device, Tensor};

use super::Seen;
use crate::backend::{OrBackend, tensor_to_vec, uniform};
use crate::graph::{Graph, Id, compute};
use crate::ops::{Mode, Op};

/// The last two take anything unbounded out of range, however it is scaled.
const SIZES: [f32; 10] = [0.01, 0.1, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 1e4, 1e9];
const ROWS_OF_A_SIZE: i64 = 8;
/// The most values that a tail may compute for one row.
const MOST_VALUES: i64 = 1 << 19;

/// A graph whose tail has been run, and to which nodes can be added and run too.
pub(crate) struct Tail {
    pub(super) graph: Graph,
    /// The model's own last node.
    pub(super) output: Id,
    values: BTreeMap<Id, Tensor>,
}

impl Tail {
    /// `None` if it is too large to try.
    pub(crate) fn of(graph: &Graph, weights: &[Tensor]) -> Result<Option<Self>> {
        let is_source = |id: Id| {
            graph.varies(id)
                && matches!(
                    graph.nodes()[id].op,
                    Op::Input(_) | Op::Conv(_) | Op::Dense | Op::MatMul | Op::Attention(_)
                )
        };
        let (mut nodes, mut waiting) = (BTreeSet::new(), vec![graph.output()]);
        while let Some(id) = waiting.pop() {
            if nodes.insert(id) && !is_source(id) {
                waiting.extend(&graph.nodes()[id].inputs);
            }
        }
        let varying = nodes.iter().filter(|&&id| graph.varies(id));
        if varying.map(|&id| graph.count(id)).sum::<i64>() > MOST_VALUES {
            return Ok(None);
        }
        let mut tail =
            Self { graph: graph.clone(), output: graph.output(), values: BTreeMap::new() };
        let mut rng = RngKey::new(0).purpose("tail").rng();
        for id in nodes {
            if is_source(id) {
                let shape = [&[ROWS_OF_A_SIZE], graph.shape(id)].concat();
                let parts = SIZES.iter().map(|&size| uniform(&shape, size, &mut rng));
                let parts = parts.collect::<Result<Vec<_>, _>>().or_backend()?;
                tail.values.insert(id, Tensor::f_cat(&parts, 0).or_backend()?);
            } else {
                tail.compute(id, weights)?;
            }
        }
        Ok(Some(tail))
    }

    fn compute(&mut self, id: Id, weights: &[Tensor]) -> Result<()> {
        let node = &self.graph.nodes()[id];
        let inputs = node.inputs.iter().map(|&input| self.value(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let value = compute(node, &inputs, weights, Device::Cpu, &mut Mode::Inference);
        self.values.insert(id, value.or_backend()?);
        Ok(())
    }

    fn value(&self, id: Id) -> Result<&Tensor> {
        self.values.get(&id).ok_or_else(|| Error::Backend(format!("node {id} has not been run")))
    }

    /// Adds a node that takes no weight of its own, and runs it.
    pub(super) fn add(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        let id = self.graph.add(op, inputs)?;
        self.compute(id, &[]).map(|()| id)
    }

    /// Frees the values of the nodes after `last`.
    pub(super) fn forget_after(&mut self, last: Id) {
        self.values.retain(|&id, _| id <= last);
    }

    /// The model's own nodes in it that depend on the image, in order.
    pub(super) fn nodes(&self) -> Vec<Id> {
        let own = self.values.range(..=self.output).map(|(&id, _)| id);
        own.filter(|&id| self.graph.varies(id)).collect()
    }

    /// The values of a node, row after row.
    pub(super) fn rows(&self, id: Id) -> Result<Vec<f32>> {
        tensor_to_vec(self.value(id)?)
    }

    /// What the model's outputs have shown.
    pub(crate) fn seen(&self) -> Result<Seen> {
        let mut seen = Seen::nothing(self.graph.count(self.output) as usize);
        seen.add(&self.rows(self.output)?);
        Ok(seen)
    }
}
