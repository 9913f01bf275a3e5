//! Runs a graph on tensors.

use tch::{Kind, TchError, Tensor};

use crate::ops::{self, Binary, Mode, Op, Unary};
use cagfuzz_graph::graph::{Graph, Id, Node};
use cagfuzz_graph::taps::Tap;

/// Called with each node's output as soon as it exists. It may be overwritten afterwards.
pub(crate) type Visitor<'a> = dyn FnMut(Id, &Tensor) -> Result<(), TchError> + 'a;

pub(crate) trait Run {
    /// One row of logits for each of a batch of normalised NCHW images.
    fn logits(
        &self,
        weights: &[Tensor],
        images: &Tensor,
        mode: Mode<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Tensor, TchError>;

    /// Runs the nodes up to `last` and returns its output, behind the batch axis.
    fn run(
        &self,
        weights: &[Tensor],
        images: &Tensor,
        last: Id,
        mode: Mode<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Tensor, TchError>;
}

impl Run for Graph {
    fn logits(
        &self,
        weights: &[Tensor],
        images: &Tensor,
        mode: Mode<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Tensor, TchError> {
        self.run(weights, images, self.output(), mode, visit)?.f_flatten(1, -1)
    }

    fn run(
        &self,
        weights: &[Tensor],
        images: &Tensor,
        last: Id,
        mut mode: Mode<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Tensor, TchError> {
        let nodes = &self.nodes()[..=last];
        let mut reads_left = vec![0usize; nodes.len()];
        nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| reads_left[input] += 1);
        let mut outputs: Vec<Option<Tensor>> = Vec::with_capacity(nodes.len());
        for (id, node) in nodes.iter().enumerate() {
            let inputs: Vec<&Tensor> =
                node.inputs.iter().filter_map(|&input| outputs[input].as_ref()).collect();
            let output = match node.op {
                Op::Input(_) => images.f_unsqueeze(1)?,
                Op::Unary(Unary::Relu) if may_overwrite(self, node, inputs[0]) => {
                    inputs[0].shallow_clone().f_relu_()?
                }
                _ if matches!(mode, Mode::Training(_, frozen) if frozen.contains(&id)) => {
                    compute(node, &inputs, weights, images.device(), &mut Mode::Inference)?
                }
                _ => compute(node, &inputs, weights, images.device(), &mut mode)?,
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
}

/// Whether `node` is the only reader of memory that its input's operator has just allocated.
fn may_overwrite(graph: &Graph, node: &Node, input: &Tensor) -> bool {
    let source = &graph.nodes()[node.inputs[0]];
    let fresh = matches!(source.op, Op::Conv(_) | Op::Dense | Op::Binary(Binary::Add));
    fresh && source.reads == 1 && !input.requires_grad()
}

/// The output of any node but the image.
pub(crate) fn compute(
    node: &Node,
    inputs: &[&Tensor],
    weights: &[Tensor],
    device: tch::Device,
    mode: &mut Mode<'_>,
) -> Result<Tensor, TchError> {
    match node.op {
        Op::Weight(index, _) => weights[index].f_unsqueeze(0),
        Op::Fill(value, _) => {
            Tensor::f_full([&[1], &node.shape[..]].concat(), value, (Kind::Float, device))
        }
        _ => ops::run(&node.op, inputs, &node.shape, mode),
    }
}

/// The `output` of a tap's node, as images by positions by neurons.
pub(crate) fn by_position(tap: &Tap, output: &Tensor) -> Result<Tensor, TchError> {
    let size = [output.size()[0], -1, tap.width as i64];
    output.f_movedim([tap.axis as i64 + 1], [-1])?.f_reshape(size)
}
