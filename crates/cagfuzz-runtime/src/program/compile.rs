//! Turns a graph into steps.

use cagfuzz_core::Error;
use cagfuzz_graph::graph::{Graph, Id, Node};
use cagfuzz_graph::ops::{Binary, Conv, Op, Pad, PadMode, Pool, Reduction, Slice, Window};
use cagfuzz_kernels::{Activation, Geometry, Kernels};

use super::fusion::{Fusion, activation};
use super::step::{Sides, Step, Work};
use crate::request::Weights;

/// The most values that packed weights may take: 1 GiB.
const PACKED_VALUES: usize = 1 << 28;

pub(super) enum Stop {
    Unsupported,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(cause: Error) -> Self {
        Self::Failed(cause)
    }
}

type Result<T> = std::result::Result<T, Stop>;

fn needed<T>(value: Option<T>) -> Result<T> {
    value.ok_or(Stop::Unsupported)
}

pub(super) struct Compiler<'a> {
    fusion: Fusion<'a>,
    kernels: Kernels,
    room: usize,
    pub(super) steps: Vec<Step>,
    pub(super) step_of: Vec<Option<usize>>,
    /// Multiplications that the kernels need not make.
    pub(super) saved: f64,
}

impl<'a> Compiler<'a> {
    pub(super) fn run(graph: &'a Graph, weights: &'a Weights, kernels: Kernels) -> Result<Self> {
        let (fusion, count) =
            (Fusion { graph, weights, readers: graph.readers() }, graph.nodes().len());
        let mut own = Self {
            fusion,
            kernels,
            room: PACKED_VALUES,
            steps: Vec::new(),
            step_of: vec![None; count],
            saved: 0.0,
        };
        let mut done = vec![false; count];
        for (id, node) in graph.nodes().iter().enumerate().filter(|(_, node)| node.varies) {
            if done[id] {
                continue;
            }
            if let Op::Reshape(_) | Op::Dropout(_) = node.op {
                // A map that is flattened has no step, since its order changes. Only a dense layer can read it.
                let same =
                    |&step: &usize| own.sides(id).is_ok_and(|sides| sides == own.steps[step].sides);
                own.step_of[id] = own.step_of[node.inputs[0]].filter(same);
                continue;
            }
            let mut nodes = vec![id];
            let (work, inputs) = own.work(node, &mut nodes)?;
            own.step_of[nodes[nodes.len() - 1]] = Some(own.steps.len());
            own.steps.push(Step { work, inputs, sides: own.sides(id)? });
            nodes.into_iter().for_each(|id| done[id] = true);
        }
        Ok(own)
    }

    fn sides(&self, id: Id) -> Result<Sides> {
        match *self.fusion.graph.shape(id) {
            [1, channels] => Ok([channels as usize, 1, 1]),
            [1, channels, height, width] => Ok([channels, height, width].map(|side| side as usize)),
            _ => Err(Stop::Unsupported),
        }
    }

    fn step(&self, id: Id) -> Result<usize> {
        needed(self.step_of[id])
    }

    /// What does `node`, which is the one in `nodes`, and the steps that it reads. Nodes that it does too are added.
    fn work(&mut self, node: &Node, nodes: &mut Vec<Id>) -> Result<(Work, Vec<usize>)> {
        let (id, sides) = (nodes[0], self.sides(nodes[0])?);
        if let Some((x, mut affine)) = self.fusion.affine(id)? {
            self.fusion.absorb_affine(nodes, &mut affine)?;
            return Ok((
                Work::Affine(affine, self.fusion.absorb_activation(nodes)),
                vec![self.step(x)?],
            ));
        }
        let work = match (&node.op, &node.inputs[..]) {
            (Op::Input(_), _) => Work::Input,
            (Op::Conv(_) | Op::Dense, _) => return self.layer(node, nodes),
            (Op::Unary(_), _) => {
                Work::Affine([vec![1.0], vec![0.0]], needed(activation(&node.op))?)
            }
            (Op::Pool(Pool::Max(window)), &[x]) => Work::MaxPool(self.geometry(x, window)?),
            (Op::Pool(Pool::AdaptiveAverage([1, 1])), _) => Work::Mean,
            (Op::Reduce(Reduction::Mean, axes), _) if matches!(axes[..], [2, 3] | [3, 2]) => {
                Work::Mean
            }
            (Op::Pool(Pool::AdaptiveAverage(_)), &[x]) if self.sides(x)? == sides => {
                Work::Affine([vec![1.0], vec![0.0]], Activation::None)
            }
            (Op::Pool(Pool::Average { window, counts_padding }), &[x])
                if (*counts_padding || window.padding == [0, 0])
                    && sides[0] >= Kernels::LEAST_DEPTHWISE =>
            {
                let (geometry, points) =
                    (self.geometry(x, window)?, (window.kernel[0] * window.kernel[1]) as usize);
                self.reserve(sides[0] * points)?;
                let weights = vec![1.0 / points as f32; sides[0] * points];
                Work::Convolve(self.kernels.convolution(
                    geometry,
                    &weights,
                    &vec![0.0; sides[0]],
                    Activation::None,
                ))
            }
            (Op::Binary(Binary::Add), &[a, b]) if self.sides(a)? == self.sides(b)? => {
                Work::Add(self.fusion.absorb_activation(nodes))
            }
            (Op::Binary(Binary::Mul), &[a, b]) => {
                let (x, scale) = if self.sides(a)? == sides { (a, b) } else { (b, a) };
                needed(
                    (self.sides(x)? == sides && self.sides(scale)? == [sides[0], 1, 1])
                        .then_some(()),
                )?;
                return Ok((Work::Scale, vec![self.step(x)?, self.step(scale)?]));
            }
            (&Op::Slice(Slice { axis, start, step, .. }), &[x]) => self.pick(
                x,
                sides,
                0.0,
                |own, at| if own == axis { start + at * step } else { at },
            )?,
            (Op::Pad(Pad { amounts, mode: PadMode::Constant(fill) }), &[x])
                if amounts.len() == 4 && amounts[0] == [0, 0] =>
            {
                self.pick(x, sides, *fill as f32, |axis, at| at - amounts[axis][0])?
            }
            (Op::Concat(1), parts) => {
                return Ok((
                    Work::Concat,
                    parts.iter().map(|&part| self.row_or_step(part)).collect::<Result<_>>()?,
                ));
            }
            _ => return Err(Stop::Unsupported),
        };
        Ok((work, node.inputs.iter().map(|&input| self.step(input)).collect::<Result<_>>()?))
    }

    /// A constant row gets a step, as the 0 beside a binary classifier's logit does.
    fn row_or_step(&mut self, id: Id) -> Result<usize> {
        let (Some(row), sides @ [_, 1, 1]) = (self.fusion.constant(id)?, self.sides(id)?) else {
            return self.step(id);
        };
        self.steps.push(Step { work: Work::Constant(row), inputs: Vec::new(), sides });
        Ok(self.steps.len() - 1)
    }

    /// `source` gives the index along an axis that an output's index is taken from.
    fn pick(
        &mut self,
        x: Id,
        [channels, height, width]: Sides,
        fill: f32,
        source: impl Fn(usize, i64) -> i64,
    ) -> Result<Work> {
        self.reserve(2 * channels * height * width)?;
        let from = self.sides(x)?;
        let along = |axis: usize, at: usize| {
            usize::try_from(source(axis, at as i64)).ok().filter(|&at| at < from[axis - 1])
        };
        let place = |at: usize| {
            let (y, x) = (along(2, at / channels / width)?, along(3, at / channels % width)?);
            Some(((y * from[2] + x) * from[0] + along(1, at % channels)?) as u32)
        };
        Ok(Work::Pick((0..channels * height * width).map(place).collect(), fill))
    }

    fn reserve(&mut self, values: usize) -> Result<()> {
        self.room = needed(self.room.checked_sub(values))?;
        Ok(())
    }

    fn geometry(&self, x: Id, window: &Window) -> Result<Geometry> {
        let [channels, height, width] = self.sides(x)?;
        let [kernel, stride, padding] = [window.kernel, window.stride, window.padding]
            .map(|pair| pair.map(|side| side as usize));
        let fits = |axis: usize| {
            let overhangs = ([height, width][axis] + 2 * padding[axis])
                .checked_sub(kernel[axis])
                .is_none_or(|rest| rest % stride[axis] != 0);
            window.dilation[axis] == 1
                && padding[axis] < kernel[axis]
                && !(window.ceil && overhangs)
        };
        needed((fits(0) && fits(1)).then_some(Geometry {
            image: [height, width],
            channels,
            window: kernel,
            stride,
            padding,
        }))
    }

    /// A convolution, or a dense layer as one whose window is its whole input.
    fn layer(&mut self, node: &Node, nodes: &mut Vec<Id>) -> Result<(Work, Vec<usize>)> {
        let (graph, mut x) = (self.fusion.graph, node.inputs[0]);
        let [filters, height, width] = self.sides(nodes[0])?;
        let geometry = match node.op {
            Op::Conv(Conv { window, groups }) => {
                let geometry = self.geometry(x, &window)?;
                let is_depthwise = [filters, geometry.channels] == [groups as usize; 2]
                    && filters >= Kernels::LEAST_DEPTHWISE;
                needed((groups == 1 || is_depthwise).then_some(geometry))?
            }
            _ => {
                needed((node.shape.len() == 2).then_some(()))?;
                while self.step_of[x].is_none()
                    && matches!(graph.nodes()[x].op, Op::Reshape(_) | Op::Dropout(_))
                {
                    x = graph.nodes()[x].inputs[0];
                }
                let [_, height, width] = self.sides(x)?.map(|side| side as i64);
                self.geometry(x, &Window { kernel: [height, width], ..Window::square(1, 1, 0) })?
            }
        };
        let (input, points) = (self.step(x)?, geometry.window[0] * geometry.window[1]);
        let depth = graph.count(node.inputs[1]) as usize / filters;
        self.reserve(geometry.most_packed(filters) / geometry.channels * (depth / points))?;

        let bias =
            node.inputs.get(2).map(|&bias| needed(self.fusion.constant(bias)?)).transpose()?;
        let mut affine = [vec![1.0; filters], bias.unwrap_or_else(|| vec![0.0; filters])];
        self.fusion.absorb_affine(nodes, &mut affine)?;
        let ([scale, bias], by_channel) = (affine, needed(self.fusion.constant(node.inputs[1])?)?);
        let mut weights = Vec::with_capacity(by_channel.len());
        for (filter, scale) in by_channel.chunks(depth).zip(scale) {
            (0..points).for_each(|point| {
                weights.extend(filter[point..].iter().step_by(points).map(|weight| weight * scale))
            });
        }
        let convolution = self.kernels.convolution(
            geometry,
            &weights,
            &bias,
            self.fusion.absorb_activation(nodes),
        );
        self.saved += (1.0 - convolution.effort()) * (weights.len() * height * width) as f64;
        Ok((Work::Convolve(convolution), vec![input]))
    }
}
