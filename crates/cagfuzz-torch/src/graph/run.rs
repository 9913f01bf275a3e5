//! Runs a graph on tensors.

use tch::{Kind, TchError, Tensor};

use super::{Graph, Id, Node};
use crate::ops::{Binary, Mode, Op, Unary};

/// Called with each node's output as soon as it exists. It may be overwritten afterwards.
pub(crate) type Visitor<'a> = dyn FnMut(Id, &Tensor) -> Result<(), TchError> + 'a;

impl Graph {
    /// One row of logits for each of a batch of normalised NCHW images.
    pub(crate) fn logits(
        &self,
        weights: &[Tensor],
        images: &Tensor,
        mode: Mode<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Tensor, TchError> {
        self.run(weights, images, self.output(), mode, visit)?.f_flatten(1, -1)
    }

    /// Runs the nodes up to `last` and returns its output, behind the batch axis.
    pub(crate) fn run(
        &self,
        weights: &[Tensor],
        images: &Tensor,
        last: Id,
        mut mode: Mode<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Tensor, TchError> {
        let nodes = &self.nodes[..=last];
        let mut reads_left = vec![0usize; nodes.len()];
        nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| reads_left[input] += 1);
        let mut outputs: Vec<Option<Tensor>> = Vec::with_capacity(nodes.len());
        for (id, node) in nodes.iter().enumerate() {
            let inputs: Vec<&Tensor> =
                node.inputs.iter().filter_map(|&input| outputs[input].as_ref()).collect();
            let output = match (&node.op, &node.shortcut) {
                (Op::Input(_), _) => images.f_unsqueeze(1)?,
                (_, Some(shortcut)) => shortcut.run(&inputs, &node.shape)?,
                (Op::Unary(Unary::Relu), _) if self.may_overwrite(node, inputs[0]) => {
                    inputs[0].shallow_clone().f_relu_()?
                }
                _ => node.compute(&inputs, weights, images.device(), &mut mode)?,
            };
            visit(id, &output)?;
            for &input in &node.inputs {
                reads_left[input] -= 1;
                if reads_left[input] == 0 {
                    outputs[input] = None;
                }
            }
            outputs.push(Some(output));
        }
        outputs.pop().flatten().ok_or_else(|| TchError::Shape("the graph is empty".into()))
    }

    /// Whether `node` is the only reader of memory that its input's operator has just allocated.
    fn may_overwrite(&self, node: &Node, input: &Tensor) -> bool {
        let source = &self.nodes[node.inputs[0]];
        let fresh = matches!(source.op, Op::Conv(_) | Op::Dense | Op::Binary(Binary::Add));
        fresh && source.reads == 1 && !input.requires_grad()
    }
}

impl Node {
    /// The output of any node but the image.
    pub(crate) fn compute(
        &self,
        inputs: &[&Tensor],
        weights: &[Tensor],
        device: tch::Device,
        mode: &mut Mode<'_>,
    ) -> Result<Tensor, TchError> {
        match self.op {
            Op::Weight(index, _) => weights[index].f_unsqueeze(0),
            Op::Fill(value, _) => {
                Tensor::f_full([&[1], &self.shape[..]].concat(), value, (Kind::Float, device))
            }
            _ => self.op.run(inputs, &self.shape, mode),
        }
    }
}
