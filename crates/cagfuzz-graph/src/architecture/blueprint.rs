#![allow(missing_docs, reason = "it is hidden from the documentation")]

use cagfuzz_core::{ImageShape, Result};

use crate::graph::{Graph, Id};
use crate::ops::{Conv, Norm, Op, Pool, Reduction, Shape, Unary, Window};

/// How a weight begins, and whether gradients move it.
#[derive(Debug, Clone, Copy)]
pub enum Start {
    /// Uniform within this bound of zero.
    Random(f32),
    Constant(f64),
}

/// A weight that a blueprint needs.
#[derive(Debug)]
pub struct Slot {
    pub name: String,
    pub shape: Shape,
    pub start: Start,
}

/// A graph with no weights in it yet, built a layer at a time under PyTorch's naming rules.
#[derive(Debug)]
pub struct Blueprint {
    pub graph: Graph,
    pub slots: Vec<Slot>,
    /// The epsilon of the BatchNorm layers to come.
    pub(super) epsilon: f64,
}

impl Blueprint {
    pub(super) fn new(input: ImageShape) -> Result<Self> {
        Ok(Self { graph: Graph::new(input)?, slots: Vec::new(), epsilon: 1e-5 })
    }

    pub(super) fn weight(
        &mut self,
        layer: &str,
        part: &str,
        shape: &[i64],
        start: Start,
    ) -> Result<Id> {
        let (name, shape) = (format!("{layer}.{part}"), shape.to_vec());
        let id = self.graph.add_named(&name, Op::Weight(self.slots.len(), shape.clone()), &[])?;
        self.slots.push(Slot { name, shape, start });
        Ok(id)
    }

    /// A layer's kernel or matrix, drawn as He et al. advise for ReLU, and perhaps its bias.
    pub(super) fn layer_weights(
        &mut self,
        layer: &str,
        shape: &[i64],
        bias: bool,
    ) -> Result<Vec<Id>> {
        let fan_in: i64 = shape[1..].iter().product();
        let start = Start::Random((6.0 / fan_in as f32).sqrt());
        let mut weights = vec![self.weight(layer, "weight", shape, start)?];
        if bias {
            weights.push(self.weight(layer, "bias", &shape[..1], Start::Constant(0.0))?);
        }
        Ok(weights)
    }

    pub(super) fn channels(&self, x: Id) -> i64 {
        self.graph.shape(x)[1]
    }

    /// A convolution that is tapped as `name`, with its weights under `stored`.
    pub(super) fn conv(
        &mut self,
        [name, stored]: [&str; 2],
        x: Id,
        filters: i64,
        window: Window,
        bias: bool,
    ) -> Result<Id> {
        let shape = [filters, self.channels(x), window.kernel[0], window.kernel[1]];
        let inputs = [vec![x], self.layer_weights(stored, &shape, bias)?].concat();
        self.graph.add_named(name, Op::Conv(Conv { window, groups: 1 }), &inputs)
    }

    /// A convolution with no bias, then BatchNorm.
    pub(super) fn conv_norm(
        &mut self,
        [conv, norm]: [&str; 2],
        x: Id,
        filters: i64,
        window: Window,
    ) -> Result<Id> {
        let mut inputs = vec![self.conv([conv, conv], x, filters, window, false)?];
        for (part, start) in [
            ("weight", Start::Constant(1.0)),
            ("bias", Start::Constant(0.0)),
            ("running_mean", Start::Constant(0.0)),
            ("running_var", Start::Constant(1.0)),
        ] {
            inputs.push(self.weight(norm, part, &[filters], start)?);
        }
        self.graph.add(Op::Norm(Norm::Batch { epsilon: self.epsilon, momentum: 0.1 }), &inputs)
    }

    /// A dense layer on all values of `x` that is tapped as `name`, with its weights under `stored`.
    pub(super) fn dense(&mut self, name: &str, stored: &str, x: Id, units: i64) -> Result<Id> {
        let width = self.graph.shape(x).iter().product();
        let flat = self.graph.add(Op::Reshape(vec![1, width]), &[x])?;
        let inputs = [vec![flat], self.layer_weights(stored, &[units, width], true)?].concat();
        self.graph.add_named(name, Op::Dense, &inputs)
    }

    pub(super) fn relu(&mut self, x: Id) -> Result<Id> {
        self.graph.add(Op::Unary(Unary::Relu), &[x])
    }

    pub(super) fn max_pool(&mut self, x: Id, window: Window) -> Result<Id> {
        self.graph.add(Op::Pool(Pool::Max(window)), &[x])
    }

    pub(super) fn global_average(&mut self, x: Id) -> Result<Id> {
        self.graph.add(Op::Reduce(Reduction::Mean, vec![2, 3]), &[x])
    }
}
