//! Each operator of our graph, in ONNX's.

use cagfuzz_graph::ops::{
    Binary, Conv, Norm, Op, Pad, PadMode, Pool, Reduction, Slice, Unary, Window,
};

use super::proto::{BOOL, FLOAT};
use super::writer::Setting::{Float, Int, Ints, Text};
use super::writer::{Setting, Value, Writer};

impl Writer {
    /// Adds `op`, on `inputs` of these `shapes`, for an `output` of that shape.
    pub(super) fn lower(
        &mut self,
        op: &Op,
        inputs: &[&str],
        shapes: &[&[i64]],
        output: &[i64],
    ) -> Value {
        let (x, shape) = (inputs[0], shapes[0]);
        let axis = |axis: &usize| [("axis", Int(*axis as i64))];
        match op {
            Op::Input(_) | Op::Weight(..) | Op::Fill(..) | Op::Dropout(_) => x.into(),
            Op::Conv(Conv { window, groups }) => {
                self.sliding("Conv", inputs, window, ("group", Int(*groups)))
            }
            Op::Dense => {
                let rows = self.with_ints("Reshape", x, &[-1, shape[shape.len() - 1]]);
                let product =
                    self.node("Gemm", &[&[&*rows], &inputs[1..]].concat(), &[("transB", Int(1))]);
                self.with_ints("Reshape", &product, output)
            }
            Op::MatMul => self.node("MatMul", inputs, &[]),
            Op::Attention(scale) => {
                let keys = self.swapped(inputs[1], shape.len(), shape.len() - 2);
                let scores = self.node("MatMul", &[x, &keys], &[]);
                let scores = self.with_float("Mul", &scores, *scale);
                let shares = self.node("Softmax", &[&scores], &[]);
                self.node("MatMul", &[&shares, inputs[2]], &[])
            }
            Op::Norm(norm) => self.norm(*norm, inputs, shapes),
            Op::Unary(unary) => self.unary(*unary, x),
            Op::Binary(binary) => self.binary(*binary, x, inputs[1]),
            Op::Where => {
                let condition = self.node("Cast", &[x], &[("to", Int(BOOL.into()))]);
                self.node("Where", &[&condition, inputs[1], inputs[2]], &[])
            }
            Op::Pool(pool) => self.pool(pool, x, shape),
            Op::Reduce(how, axes) => self.reduce(*how, x, shape, axes),
            Op::Softmax(at) => self.node("Softmax", inputs, &axis(at)),
            Op::LogSoftmax(at) => self.node("LogSoftmax", inputs, &axis(at)),
            Op::Reshape(_) => self.with_ints("Reshape", x, output),
            Op::Permute(order) => {
                self.permute(x, &Vec::from_iter(order.iter().map(|&axis| axis as i64)))
            }
            Op::Expand(_) => self.with_ints("Expand", x, output),
            Op::Slice(slice) => self.slice(x, *slice),
            Op::Gather(at, indices) => {
                let indices = self.ints(indices);
                self.node("Gather", &[x, &indices], &axis(at))
            }
            Op::Concat(at) => self.node("Concat", inputs, &axis(at)),
            Op::Pad(pad) => self.pad(pad, x),
            Op::Resize(resize) => {
                let from = shape[resize.axis];
                let (x, matrix) = (
                    self.swapped(x, shape.len(), resize.axis),
                    self.floats(&[from, resize.size], &resize.matrix(from)),
                );
                let resized = self.node("MatMul", &[&x, &matrix], &[]);
                self.swapped(&resized, shape.len(), resize.axis)
            }
        }
    }

    /// Swaps `axis` with the last of `rank`.
    fn swapped(&mut self, x: &str, rank: usize, axis: usize) -> Value {
        let mut order = Vec::from_iter(0..rank as i64);
        order.swap(axis, rank - 1);
        self.permute(x, &order)
    }

    fn sliding(
        &mut self,
        operator: &str,
        inputs: &[&str],
        window: &Window,
        own: (&str, Setting<'_>),
    ) -> Value {
        let pads = window.padding.repeat(2);
        let mut settings = vec![
            ("kernel_shape", Ints(&window.kernel)),
            ("strides", Ints(&window.stride)),
            ("pads", Ints(&pads)),
            own,
        ];
        settings
            .extend((window.dilation != [1, 1]).then_some(("dilations", Ints(&window.dilation))));
        settings.extend(window.ceil.then_some(("ceil_mode", Int(1))));
        self.node(operator, inputs, &settings)
    }

    fn slice(&mut self, x: &str, Slice { axis, start, end, step }: Slice) -> Value {
        let [start, end, axis, step] =
            [start, end, axis as i64, step].map(|number| self.ints(&[number]));
        self.node("Slice", &[x, &start, &end, &axis, &step], &[])
    }

    fn pad(&mut self, Pad { amounts, mode }: &Pad, x: &str) -> Value {
        let sides = [0, 1].map(|side| Vec::from_iter(amounts.iter().map(|amount| amount[side])));
        let (name, value) = match *mode {
            PadMode::Constant(value) => ("constant", value),
            PadMode::Reflect => ("reflect", 0.0),
            PadMode::Replicate => ("edge", 0.0),
            PadMode::Circular => ("wrap", 0.0),
        };
        let (pads, value) = (self.ints(&sides.concat()), self.float(value));
        self.node("Pad", &[x, &pads, &value], &[("mode", Text(name))])
    }

    fn norm(&mut self, norm: Norm, inputs: &[&str], shapes: &[&[i64]]) -> Value {
        let shape = shapes[0];
        match norm {
            Norm::Batch { epsilon, .. } => {
                self.node("BatchNormalization", inputs, &[("epsilon", Float(epsilon))])
            }
            Norm::Layer { epsilon } => self.node(
                "LayerNormalization",
                inputs,
                &[("epsilon", Float(epsilon)), ("axis", Int(-(shapes[1].len() as i64)))],
            ),
            Norm::Group { epsilon, groups } => {
                let grouped = self.with_ints("Reshape", inputs[0], &[shape[0], groups, -1]);
                let [ones, zeros] =
                    [1.0, 0.0].map(|value| self.floats(&[groups], &vec![value; groups as usize]));
                let plain = self.node(
                    "InstanceNormalization",
                    &[&grouped, &ones, &zeros],
                    &[("epsilon", Float(epsilon))],
                );
                let per_channel = [&[-1], &vec![1; shape.len() - 2][..]].concat();
                let [scale, shift] =
                    [1, 2].map(|input| self.with_ints("Reshape", inputs[input], &per_channel));
                let plain = self.with_ints("Reshape", &plain, shape);
                let scaled = self.node("Mul", &[&plain, &scale], &[]);
                self.node("Add", &[&scaled, &shift], &[])
            }
        }
    }

    fn unary(&mut self, unary: Unary, x: &str) -> Value {
        let (operator, settings) = match unary {
            Unary::LeakyRelu(slope) => ("LeakyRelu", vec![("alpha", Float(slope))]),
            Unary::Elu(depth) => ("Elu", vec![("alpha", Float(depth))]),
            Unary::HardSigmoid { slope, offset } => {
                ("HardSigmoid", vec![("alpha", Float(slope)), ("beta", Float(offset))])
            }
            Unary::GeluByTanh => ("Gelu", vec![("approximate", Text("tanh"))]),
            Unary::Clamp(low, high) => {
                let [low, high] = [low, high].map(|bound| self.float(bound));
                return self.node("Clip", &[x, &low, &high], &[]);
            }
            Unary::Silu => {
                let gate = self.node("Sigmoid", &[x], &[]);
                return self.node("Mul", &[x, &gate], &[]);
            }
            Unary::Truncate => {
                let [size, sign] = ["Abs", "Sign"].map(|operator| self.node(operator, &[x], &[]));
                let whole = self.node("Floor", &[&size], &[]);
                return self.node("Mul", &[&whole, &sign], &[]);
            }
            Unary::Power(0.5) => ("Sqrt", Vec::new()),
            Unary::Power(exponent) => return self.with_float("Pow", x, exponent),
            // ONNX has the same names for these.
            Unary::Relu
            | Unary::Sigmoid
            | Unary::HardSwish
            | Unary::Mish
            | Unary::Softplus
            | Unary::Gelu
            | Unary::Tanh
            | Unary::Erf
            | Unary::Exp
            | Unary::Log
            | Unary::Abs
            | Unary::Neg
            | Unary::Floor
            | Unary::Ceil => {
                return self.node(&format!("{unary:?}"), &[x], &[]);
            }
        };
        self.node(operator, &[x], &settings)
    }

    fn binary(&mut self, binary: Binary, a: &str, b: &str) -> Value {
        match binary {
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Max | Binary::Min => {
                self.node(&format!("{binary:?}"), &[a, b], &[])
            }
            Binary::Prelu => self.node("PRelu", &[a, b], &[]),
            Binary::Power => self.node("Pow", &[a, b], &[]),
            Binary::Remainder => {
                let quotient = self.node("Div", &[a, b], &[]);
                let whole = self.node("Floor", &[&quotient], &[]);
                let multiple = self.node("Mul", &[&whole, b], &[]);
                self.node("Sub", &[a, &multiple], &[])
            }
            Binary::Equal | Binary::Greater => {
                let truth = self.node(&format!("{binary:?}"), &[a, b], &[]);
                self.node("Cast", &[&truth], &[("to", Int(FLOAT.into()))])
            }
        }
    }

    fn pool(&mut self, pool: &Pool, x: &str, shape: &[i64]) -> Value {
        let (how, size) = match *pool {
            Pool::Max(window) => {
                return self.sliding("MaxPool", &[x], &window, ("storage_order", Int(0)));
            }
            Pool::Average { window, counts_padding } => {
                return self.sliding(
                    "AveragePool",
                    &[x],
                    &window,
                    ("count_include_pad", Int(counts_padding.into())),
                );
            }
            Pool::AdaptiveAverage(size) => (Reduction::Mean, size),
            Pool::AdaptiveMax(size) => (Reduction::Max, size),
        };
        if size == [1, 1] {
            return self.reduce(how, x, shape, &[2, 3]);
        }
        let mut x = x.to_owned();
        for (axis, size) in (2..).zip(size).filter(|&(axis, size)| shape[axis] != size) {
            let part = |at: i64| {
                let (start, end) =
                    (at * shape[axis] / size, ((at + 1) * shape[axis] + size - 1) / size);
                let window = self.slice(&x, Slice { axis, start, end, step: 1 });
                self.along(how, &window, &[axis])
            };
            let parts = Vec::from_iter((0..size).map(part));
            x = self.node(
                "Concat",
                &Vec::from_iter(parts.iter().map(String::as_str)),
                &[("axis", Int(axis as i64))],
            );
        }
        x
    }

    /// The usual means each have a far quicker way than ONNX Runtime's reduction.
    pub(super) fn reduce(
        &mut self,
        how: Reduction,
        x: &str,
        shape: &[i64],
        axes: &[usize],
    ) -> Value {
        let (last, rows) = (shape.len() - 1, shape[..shape.len() - 1].iter().product::<i64>());
        match how {
            Reduction::Mean if last == 3 && matches!(axes, [2, 3] | [3, 2]) => {
                self.node("GlobalAveragePool", &[x], &[])
            }
            Reduction::Mean
                if (0..=last)
                    .all(|axis| shape[axis] == 1 || axes.contains(&axis) == (axis < last)) =>
            {
                let (ones, matrix) = (
                    self.floats(&[1, rows], &vec![1.0; rows as usize]),
                    self.with_ints("Reshape", x, &[rows, -1]),
                );
                let sums =
                    self.node("Gemm", &[&ones, &matrix], &[("alpha", Float(1.0 / rows as f64))]);
                self.with_ints("Reshape", &sums, &[&vec![1; last][..], &[-1]].concat())
            }
            _ => self.along(how, x, axes),
        }
    }

    fn along(&mut self, how: Reduction, x: &str, axes: &[usize]) -> Value {
        let operator = match how {
            Reduction::Mean => "ReduceMean",
            Reduction::Sum => "ReduceSum",
            Reduction::Product => "ReduceProd",
            Reduction::Max => "ReduceMax",
            Reduction::Length => "ReduceL2",
            Reduction::LogSumExp => "ReduceLogSumExp",
        };
        self.with_ints(operator, x, &Vec::from_iter(axes.iter().map(|&axis| axis as i64)))
    }
}
