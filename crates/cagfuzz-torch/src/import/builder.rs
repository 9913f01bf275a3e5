//! A graph being built from an export, with the arithmetic that both formats share.

use std::collections::{BTreeSet, HashMap, HashSet};

use cagfuzz_core::{Error, Result};
use tch::{Device, Kind, Tensor};

use crate::backend::OrBackend;
use crate::graph::{Graph, Id, compute};
use crate::limits;
use crate::ops::{Binary, Mode, Op, Shape, Unary};

#[derive(Debug)]
pub(crate) struct Builder {
    pub(crate) graph: Graph,
    /// Whole numbers are kept as doubles until the graph is finished, so that they stay exact.
    pub(super) weights: Vec<Tensor>,
    pub(super) warnings: Vec<String>,
    /// Stands for any tensor with no values, which the graph cannot hold.
    pub(crate) empty: Id,
    integers: HashSet<Id>,
    evaluated: HashMap<Id, Tensor>,
}

impl Builder {
    pub(super) fn new(mut graph: Graph, warnings: Vec<String>) -> Result<Self> {
        let empty = graph.add(Op::Fill(f64::NAN, Vec::new()), &[])?;
        let (integers, evaluated) = Default::default();
        Ok(Self { graph, weights: Vec::new(), warnings, empty, integers, evaluated })
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|earlier| earlier == warning) {
            self.warnings.push(warning.into());
        }
    }

    pub(crate) fn shape(&self, x: Id) -> Shape {
        self.graph.shape(x).to_vec()
    }

    pub(crate) fn rank(&self, x: Id) -> usize {
        self.graph.shape(x).len()
    }

    pub(crate) fn add(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        if inputs.contains(&self.empty) {
            return Err(Error::Unsupported("a tensor with no values is not supported here".into()));
        }
        let integer = match op {
            Op::Fill(..) | Op::Binary(Binary::Equal | Binary::Greater) => false,
            Op::Where => inputs[1..].iter().all(|&x| self.is_integer(x)),
            _ => inputs.iter().all(|&x| self.is_integer(x)),
        };
        let id = self.graph.add(op, inputs)?;
        Ok(self.typed(id, integer))
    }

    /// Whether the export has `x` as whole numbers, which divide differently.
    pub(crate) fn is_integer(&self, x: Id) -> bool {
        self.integers.contains(&x)
    }

    fn typed(&mut self, x: Id, integer: bool) -> Id {
        if integer {
            self.integers.insert(x);
        }
        x
    }

    /// `x` as whole numbers, or as floats.
    pub(crate) fn cast(&mut self, x: Id, integer: bool) -> Result<Id> {
        if x == self.empty || self.is_integer(x) == integer {
            return Ok(x);
        }
        let op = if integer { Op::Unary(Unary::Truncate) } else { Op::Reshape(self.shape(x)) };
        let id = self.graph.add(op, &[x])?;
        Ok(self.typed(id, integer))
    }

    pub(super) fn stored(&mut self, Stored { name, tensor }: Stored) -> Result<Id> {
        if tensor.numel() == 0 {
            return Ok(self.empty);
        }
        let kind = tensor.f_kind().or_backend()?;
        let integer = matches!(kind, Kind::Int | Kind::Int64);
        if matches!(kind, Kind::Half | Kind::BFloat16) {
            self.warn(
                "The model holds 16-bit weights. It runs in 32 bits, so logits differ a little.",
            );
        }
        let id = self.graph.add_named(&name, Op::Weight(self.weights.len(), tensor.size()), &[])?;
        let kind = if integer { Kind::Double } else { Kind::Float };
        self.weights.push(tensor.f_to_kind(kind).or_backend()?);
        Ok(self.typed(id, integer))
    }

    /// A constant of `shape` that holds `values`.
    pub(crate) fn integers(&mut self, values: &[i64], shape: &[i64]) -> Result<Id> {
        let tensor = Tensor::f_from_slice(values).and_then(|flat| flat.f_view(shape));
        self.stored(Stored { name: String::new(), tensor: tensor.or_backend()? })
    }

    pub(crate) fn fill(&mut self, value: f64, shape: &[i64]) -> Result<Id> {
        self.add(Op::Fill(value, shape.to_vec()), &[])
    }

    /// The values of a small tensor that does not depend on the image.
    pub(crate) fn evaluate(&mut self, x: Id) -> Result<Vec<f64>> {
        if x == self.empty {
            return Ok(Vec::new());
        }
        if self.graph.varies(x) {
            return Err(Error::Unsupported(
                "depends on the image, and only a constant is supported".into(),
            ));
        }
        let (mut missing, mut waiting) = (BTreeSet::new(), vec![x]);
        while let Some(id) = waiting.pop() {
            if !self.evaluated.contains_key(&id) && missing.insert(id) {
                waiting.extend(&self.graph.nodes()[id].inputs);
            }
        }
        for id in missing {
            let node = &self.graph.nodes()[id];
            if limits::count(&node.shape)? > limits::SETTING_VALUES {
                let limit = limits::SETTING_VALUES;
                return Err(Error::invalid(format!("is over the limit of {limit} values")));
            }
            let inputs: Vec<_> = node.inputs.iter().map(|input| &self.evaluated[input]).collect();
            let value = compute(node, &inputs, &self.weights, Device::Cpu, &mut Mode::Inference);
            let value = value.and_then(|value| value.f_to_kind(Kind::Double)).or_backend()?;
            self.evaluated.insert(id, value);
        }
        self.evaluated[&x].f_reshape([-1]).and_then(Vec::try_from).or_backend()
    }

    pub(crate) fn unary(&mut self, unary: Unary, x: Id) -> Result<Id> {
        self.add(Op::Unary(unary), &[x])
    }

    /// Adds `op`, after giving its inputs one rank as broadcasting does.
    pub(crate) fn broadcasting(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        let rank = inputs.iter().map(|&x| self.rank(x)).max().unwrap_or(0);
        let inputs = inputs.iter().map(|&x| self.with_rank(x, rank)).collect::<Result<Vec<_>>>()?;
        self.add(op, &inputs)
    }

    pub(crate) fn binary(&mut self, binary: Binary, a: Id, b: Id) -> Result<Id> {
        self.broadcasting(Op::Binary(binary), &[a, b])
    }

    pub(crate) fn with_scalar(&mut self, binary: Binary, x: Id, scalar: f64) -> Result<Id> {
        let scalar = self.fill(scalar, &[])?;
        self.binary(binary, x, scalar)
    }

    pub(crate) fn scaled(&mut self, x: Id, factor: f64) -> Result<Id> {
        if factor == 1.0 { Ok(x) } else { self.with_scalar(Binary::Mul, x, factor) }
    }

    /// 1 where `x` is 0, and 0 elsewhere.
    pub(crate) fn not(&mut self, x: Id) -> Result<Id> {
        self.with_scalar(Binary::Equal, x, 0.0)
    }

    /// Adds a convolution or dense layer, under the name of its weight if that tells one.
    pub(crate) fn layer(&mut self, fallback_name: &str, op: Op, inputs: &[Id]) -> Result<Id> {
        let mut weight = &self.graph.nodes()[inputs[1]];
        while let Some(&source) = weight.inputs.first() {
            weight = &self.graph.nodes()[source];
        }
        let stem = [".weight", "_weight"].iter().find_map(|end| weight.name.strip_suffix(end));
        let name = stem.unwrap_or(fallback_name).to_owned();
        self.graph.add_named(&name, op, inputs)
    }

    /// NumPy's `matmul`. By a constant matrix it is a dense layer, called `name` if need be.
    pub(crate) fn matmul(&mut self, name: &str, a: Id, b: Id) -> Result<Id> {
        match (self.rank(a), self.rank(b)) {
            (1.., 2) if !self.graph.varies(b) => {
                let matrix = self.permute(b, &[1, 0])?;
                self.layer(name, Op::Dense, &[a, matrix])
            }
            (1.., 1) => {
                let column = self.unsqueeze(b, &[-1])?;
                let product = self.matmul(name, a, column)?;
                self.squeeze(product, &[-1])
            }
            (1, 2..) => {
                let row = self.unsqueeze(a, &[0])?;
                let product = self.matmul(name, row, b)?;
                self.squeeze(product, &[-2])
            }
            (2.., 2..) => match self.repeated_matrix(a, b) {
                Some(matrix) => {
                    let matrix = self.reshape(matrix, &self.shape(b)[self.rank(b) - 2..])?;
                    self.matmul(name, a, matrix)
                }
                None => self.broadcasting(Op::MatMul, &[a, b]),
            },
            _ => Err(Error::invalid("a matrix product cannot take a single number")),
        }
    }

    /// The one constant matrix that `b` repeats for each of `a`'s, as decomposed dense layers do.
    fn repeated_matrix(&self, a: Id, b: Id) -> Option<Id> {
        let node = &self.graph.nodes()[b];
        let (Op::Expand(_), false, &[source]) = (&node.op, node.varies, &node.inputs[..]) else {
            return None;
        };
        let (stack, matrix) = node.shape.split_at(node.shape.len() - 2);
        let (single, kept) = self.graph.shape(source).split_at(stack.len());
        let same_stack = self.rank(a) == node.shape.len() && self.graph.shape(a).starts_with(stack);
        (same_stack && kept == matrix && single.iter().all(|&side| side == 1)).then_some(source)
    }

    /// `x` times the transpose of `matrix`, plus `bias`.
    pub(crate) fn linear(&mut self, name: &str, x: Id, matrix: Id, bias: Option<Id>) -> Result<Id> {
        if let Some(bias) = bias
            && !self.graph.varies(matrix)
            && !self.graph.varies(bias)
            && matches!(self.shape(matrix)[..], [units, _] if self.shape(bias) == [units])
        {
            return self.layer(name, Op::Dense, &[x, matrix, bias]);
        }
        let product = if self.rank(matrix) == 2 && !self.graph.varies(matrix) {
            self.layer(name, Op::Dense, &[x, matrix])?
        } else {
            let transposed = self.permute(matrix, &[1, 0])?;
            self.matmul(name, x, transposed)?
        };
        bias.map_or(Ok(product), |bias| self.binary(Binary::Add, product, bias))
    }
}

/// A tensor kept in an export.
pub(crate) struct Stored {
    /// The name that its author knows it by.
    pub(crate) name: String,
    pub(crate) tensor: Tensor,
}
