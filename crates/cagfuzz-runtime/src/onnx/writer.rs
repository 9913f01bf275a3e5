//! Builds an ONNX file, a node at a time.

use prost::Message;

use super::proto::{self, Attribute, FLOAT, INT64, Node, Opset, Tensor, ValueInfo};

/// The first with Gelu, and the format that goes with it.
const OPSET: i64 = 20;
const FORMAT: i64 = 9;

/// The name of a tensor.
pub(super) type Value = String;

pub(super) enum Setting<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Float(f64),
    Text(&'a str),
}

#[derive(Default)]
pub(super) struct Writer(proto::Graph);

impl Writer {
    pub(super) fn input(&mut self, shape: &[i64]) -> Value {
        self.0.inputs.push(ValueInfo::floats("image".into(), shape));
        "image".into()
    }

    pub(super) fn output(&mut self, value: &str, shape: &[i64]) {
        // Two outputs may be one tensor, and each needs a name.
        let name = self.node("Identity", &[value], &[]);
        self.0.outputs.push(ValueInfo::floats(name, shape));
    }

    pub(super) fn floats(&mut self, shape: &[i64], values: &[f32]) -> Value {
        self.tensor(FLOAT, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub(super) fn float(&mut self, value: f64) -> Value {
        self.floats(&[], &[value as f32])
    }

    pub(super) fn ints(&mut self, values: &[i64]) -> Value {
        self.tensor(
            INT64,
            &[values.len() as i64],
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    fn tensor(&mut self, data_type: i32, shape: &[i64], raw: Vec<u8>) -> Value {
        let name = format!("w{}", self.0.initializers.len());
        self.0.initializers.push(Tensor {
            name: name.clone(),
            data_type,
            dims: shape.into(),
            raw,
            ..Tensor::default()
        });
        name
    }

    pub(super) fn node(
        &mut self,
        operator: &str,
        inputs: &[&str],
        settings: &[(&str, Setting<'_>)],
    ) -> Value {
        let attribute = |(name, setting): &(&str, Setting<'_>)| {
            let named = Attribute { name: (*name).into(), ..Attribute::default() };
            match *setting {
                Setting::Int(int) => Attribute { kind: Attribute::INT, int, ..named },
                Setting::Ints(ints) => {
                    Attribute { kind: Attribute::INTS, ints: ints.into(), ..named }
                }
                Setting::Float(float) => {
                    Attribute { kind: Attribute::FLOAT, float: float as f32, ..named }
                }
                Setting::Text(text) => {
                    Attribute { kind: Attribute::TEXT, text: text.into(), ..named }
                }
            }
        };
        let name = format!("v{}", self.0.nodes.len());
        self.0.nodes.push(Node {
            op_type: operator.into(),
            inputs: inputs.iter().map(|&input| input.into()).collect(),
            outputs: vec![name.clone()],
            attributes: settings.iter().map(attribute).collect(),
            ..Node::default()
        });
        name
    }

    /// An operator on `x` and a list of whole numbers.
    pub(super) fn with_ints(&mut self, operator: &str, x: &str, ints: &[i64]) -> Value {
        let ints = self.ints(ints);
        self.node(operator, &[x, &ints], &[])
    }

    /// An operator on `x` and a number.
    pub(super) fn with_float(&mut self, operator: &str, x: &str, float: f64) -> Value {
        let float = self.float(float);
        self.node(operator, &[x, &float], &[])
    }

    pub(super) fn permute(&mut self, x: &str, order: &[i64]) -> Value {
        self.node("Transpose", &[x], &[("perm", Setting::Ints(order))])
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.0.name = "model".into();
        let opsets = vec![Opset { domain: String::new(), version: OPSET }];
        proto::Model { version: FORMAT, graph: Some(self.0), opsets, metadata: Vec::new() }
            .encode_to_vec()
    }
}
