//! Finds the nodes after a layer that its kernel can do in passing.

use cagfuzz_core::Result;
use cagfuzz_graph::graph::{Graph, Id};
use cagfuzz_graph::ops::{Binary, Norm, Op, Unary};
use cagfuzz_kernels::Activation;

use crate::request::Weights;

/// A scale and a shift for each channel.
pub(super) type Affine = [Vec<f32>; 2];

pub(super) struct Fusion<'a> {
    pub(super) graph: &'a Graph,
    pub(super) weights: &'a Weights,
    pub(super) readers: Vec<Vec<Id>>,
}

impl Fusion<'_> {
    /// The values of a node that is a plain weight or number.
    pub(super) fn constant(&self, id: Id) -> Result<Option<Vec<f32>>> {
        match self.graph.nodes()[id].op {
            Op::Weight(index, _) => (self.weights)(index).map(Some),
            Op::Fill(value, _) => Ok(Some(vec![value as f32; self.graph.count(id) as usize])),
            _ => Ok(None),
        }
    }

    /// The input of `id` and what it does to it, if that is to scale and shift channels.
    pub(super) fn affine(&self, id: Id) -> Result<Option<(Id, Affine)>> {
        let node = &self.graph.nodes()[id];
        let Some(&channels) = node.shape.get(1) else { return Ok(None) };
        let all = |value: f32| vec![value; channels as usize];
        match (&node.op, &node.inputs[..]) {
            (&Op::Norm(Norm::Batch { epsilon, .. }), [x, weights @ ..]) => {
                let weights = weights
                    .iter()
                    .map(|&weight| self.constant(weight))
                    .collect::<Result<Vec<_>>>()?;
                let [Some(scale), Some(shift), Some(mean), Some(variance)] = &weights[..] else {
                    return Ok(None);
                };
                let gain = Vec::from_iter(
                    scale
                        .iter()
                        .zip(variance)
                        .map(|(scale, variance)| scale / (variance + epsilon as f32).sqrt()),
                );
                let shift = (0..gain.len()).map(|at| shift[at] - mean[at] * gain[at]).collect();
                Ok(Some((*x, [gain, shift])))
            }
            (Op::Binary(binary), &[a, b]) => {
                let (x, other) = if self.graph.varies(a) { (a, b) } else { (b, a) };
                if self.graph.shape(x) != node.shape
                    || self.graph.count(other) != self.graph.shape(other)[1]
                {
                    return Ok(None);
                }
                let Some(values) = self.constant(other)? else { return Ok(None) };
                let each = |make: fn(f32) -> f32| {
                    values
                        .iter()
                        .cycle()
                        .take(channels as usize)
                        .map(|&value| make(value))
                        .collect()
                };
                Ok(match binary {
                    Binary::Add => Some([all(1.0), each(|value| value)]),
                    Binary::Mul => Some([each(|value| value), all(0.0)]),
                    Binary::Sub if x == a => Some([all(1.0), each(|value| -value)]),
                    Binary::Sub => Some([all(-1.0), each(|value| value)]),
                    Binary::Div if x == a => Some([each(f32::recip), all(0.0)]),
                    _ => None,
                }
                .map(|affine| (x, affine)))
            }
            _ => Ok(None),
        }
    }

    /// Composes with the affine nodes that alone read the last of `nodes`, which they join.
    pub(super) fn absorb_affine(
        &self,
        nodes: &mut Vec<Id>,
        [scale, shift]: &mut Affine,
    ) -> Result<()> {
        while let [next] = self.readers[nodes[nodes.len() - 1]][..]
            && let Some((_, [then_scale, then_shift])) = self.affine(next)?
        {
            for at in 0..scale.len() {
                (scale[at], shift[at]) =
                    (scale[at] * then_scale[at], shift[at] * then_scale[at] + then_shift[at]);
            }
            nodes.push(next);
        }
        Ok(())
    }

    /// The activation that alone reads the last of `nodes`, which its own nodes join.
    pub(super) fn absorb_activation(&self, nodes: &mut Vec<Id>) -> Activation {
        let op = |id: Id| &self.graph.nodes()[id].op;
        let readers = &self.readers[nodes[nodes.len() - 1]][..];
        let found = match *readers {
            [only] => activation(op(only)),
            // Exporters spell a swish as `x * sigmoid(x)`.
            [gate, product]
                if self.readers[gate] == [product]
                    && matches!(op(product), Op::Binary(Binary::Mul)) =>
            {
                match activation(op(gate)) {
                    Some(Activation::Sigmoid) => Some(Activation::Silu),
                    Some(Activation::HardSigmoid(slope, offset)) => {
                        Some(Activation::HardSwish(slope, offset))
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        nodes.extend(readers.iter().filter(|_| found.is_some()));
        found.unwrap_or(Activation::None)
    }
}

pub(super) fn activation(op: &Op) -> Option<Activation> {
    let Op::Unary(unary) = *op else { return None };
    Some(match unary {
        Unary::Relu => Activation::Relu,
        Unary::LeakyRelu(slope) => Activation::LeakyRelu(slope as f32),
        Unary::Clamp(low, high) => Activation::Clamp(low as f32, high as f32),
        Unary::Sigmoid => Activation::Sigmoid,
        Unary::Silu => Activation::Silu,
        Unary::HardSigmoid { slope, offset } => {
            Activation::HardSigmoid(slope as f32, offset as f32)
        }
        Unary::HardSwish => Activation::HardSwish(1.0 / 6.0, 0.5),
        _ => return None,
    })
}
