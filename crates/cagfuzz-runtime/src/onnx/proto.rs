//! The fields of ONNX's messages that are read or written, by the numbers that its specification gives them.

#![allow(missing_docs, reason = "the specification describes them")]

use cagfuzz_core::{Error, Result};
use cagfuzz_graph::limits;
use prost::{Message, decode_length_delimiter};

pub const FLOAT: i32 = 1;
pub const UINT8: i32 = 2;
pub const INT32: i32 = 6;
pub const INT64: i32 = 7;
pub const BOOL: i32 = 9;
pub const FLOAT16: i32 = 10;
pub const DOUBLE: i32 = 11;

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub version: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = "14")]
    pub metadata: Vec<Entry>,
}

#[derive(Message)]
pub struct Opset {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(message, repeated, tag = "9")]
    pub metadata: Vec<Entry>,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, tag = "2")]
    pub float: f32,
    #[prost(int64, tag = "3")]
    pub int: i64,
    #[prost(bytes = "vec", tag = "4")]
    pub text: Vec<u8>,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    /// Which of the fields above holds the value.
    #[prost(int32, tag = "20")]
    pub kind: i32,
}

impl Attribute {
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const TEXT: i32 = 3;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    /// Also holds narrower types, 16-bit floats among them, one to an element.
    #[prost(int32, repeated, tag = "5")]
    pub ints: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub longs: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", tag = "9")]
    pub raw: Vec<u8>,
    #[prost(double, repeated, tag = "10")]
    pub doubles: Vec<f64>,
    #[prost(message, repeated, tag = "13")]
    pub external: Vec<Entry>,
    /// 1 if the values are in the file that `external` names.
    #[prost(int32, tag = "14")]
    pub location: i32,
}

#[derive(Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    kind: Option<Type>,
}

impl ValueInfo {
    /// A tensor of floats.
    pub fn floats(name: String, sides: &[i64]) -> Self {
        let shape = Some(Shape { sides: sides.iter().map(|&fixed| Side { fixed }).collect() });
        Self { name, kind: Some(Type { tensor: Some(TensorType { element: FLOAT, shape }) }) }
    }

    /// Its element type, and its sides where they are fixed, if it is a tensor.
    pub fn tensor(&self) -> Option<(i32, Vec<Option<i64>>)> {
        let tensor = self.kind.as_ref()?.tensor.as_ref()?;
        let sides = tensor.shape.iter().flat_map(|shape| &shape.sides);
        Some((tensor.element, sides.map(|side| Some(side.fixed).filter(|&n| n > 0)).collect()))
    }
}

#[derive(Message)]
struct Type {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorType>,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    sides: Vec<Side>,
}

#[derive(Message)]
struct Side {
    #[prost(int64, tag = "1")]
    fixed: i64,
}

/// The fields of a message that are themselves messages with records in them.
struct Nesting(&'static [(usize, Nesting)]);

const TENSOR: Nesting = Nesting(&[]);
const NODE: Nesting = Nesting(&[(5, Nesting(&[(5, TENSOR)]))]);
const VALUE: Nesting = Nesting(&[(2, Nesting(&[(1, Nesting(&[(2, Nesting(&[]))]))]))]);
const MODEL: Nesting =
    Nesting(&[(7, Nesting(&[(1, NODE), (5, TENSOR), (11, VALUE), (12, VALUE)]))]);

pub fn decode(bytes: &[u8]) -> Result<Model> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::context("is a damaged or incomplete ONNX file", cause.to_string())
    };
    // A record of two bytes takes a hundred times that in memory.
    let records = count_records(bytes, &MODEL).ok_or_else(|| damaged(&"a field is cut short"))?;
    if records > limits::RECORDS {
        let limit = limits::RECORDS;
        return Err(Error::invalid(format!("is over the limit of {limit} records for a graph")));
    }
    Model::decode(bytes).map_err(|cause| damaged(&cause))
}

/// The fields of variable length in `message`, or `None` if it is not well formed.
fn count_records(mut message: &[u8], nesting: &Nesting) -> Option<usize> {
    let mut records = 0;
    while !message.is_empty() {
        let Field { number, record, .. } = Field::take(&mut message)?;
        if let Some(record) = record {
            let inner = nesting.0.iter().find(|(nested, _)| *nested == number);
            records += 1 + inner.map_or(Some(0), |(_, inner)| count_records(record, inner))?;
        }
    }
    Some(records)
}

/// One field of a message, not decoded.
pub struct Field<'a> {
    pub number: usize,
    /// Its content, if it is of variable length.
    pub record: Option<&'a [u8]>,
    /// All of its bytes, the key included.
    pub whole: &'a [u8],
}

impl<'a> Field<'a> {
    /// Takes the first field off `message`, unless it is not well formed.
    pub fn take(message: &mut &'a [u8]) -> Option<Self> {
        let start = *message;
        let key = decode_length_delimiter(&mut *message).ok()?;
        let length = match key & 7 {
            0 => message.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => decode_length_delimiter(&mut *message).ok()?,
            5 => 4,
            _ => return None,
        };
        let content = message.split_off(..length)?;
        Some(Self {
            number: key >> 3,
            record: (key & 7 == 2).then_some(content),
            whole: &start[..start.len() - message.len()],
        })
    }
}
