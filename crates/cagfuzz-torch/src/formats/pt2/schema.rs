//! The parts of `torch.export`'s JSON that are read. Its unions are objects with one key.

use std::collections::HashMap;

use cagfuzz_core::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tch::Kind;

use crate::import::Arg;

/// Read before all else, so that another schema is named rather than called damaged.
#[derive(Deserialize)]
pub(super) struct Versioned {
    pub(super) schema_version: Version,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) major: i64,
    pub(super) minor: i64,
}

#[derive(Deserialize)]
pub(super) struct Exported {
    pub(super) graph_module: Module,
    #[serde(default)]
    pub(super) range_constraints: HashMap<String, Range>,
    #[serde(default)]
    pub(super) guards_code: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Range {
    pub(super) min_val: Option<i64>,
    pub(super) max_val: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct Module {
    pub(super) graph: Graph,
    pub(super) signature: Signature,
    #[serde(default)]
    pub(super) module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub(super) treespec_namedtuple_fields: HashMap<String, NamedTuple>,
}

#[derive(Deserialize)]
pub(super) struct ModuleCall {
    /// Empty for the model itself.
    pub(super) fqn: String,
    pub(super) signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub(super) struct CallSignature {
    /// How its outputs nest, as JSON of its own.
    pub(super) out_spec: String,
}

#[derive(Deserialize)]
pub(super) struct NamedTuple {
    pub(super) field_names: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Graph {
    #[serde(default)]
    pub(super) inputs: Vec<Argument>,
    #[serde(default)]
    pub(super) outputs: Vec<Argument>,
    pub(super) nodes: Vec<Node>,
    pub(super) tensor_values: HashMap<String, TensorMeta>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) target: String,
    pub(super) inputs: Vec<NamedArgument>,
    pub(super) outputs: Vec<Argument>,
    #[serde(default)]
    pub(super) metadata: Metadata,
}

#[derive(Deserialize, Default)]
pub(super) struct Metadata {
    /// The modules that the call was inside, as `key,path,class` joined by `;`.
    pub(super) nn_module_stack: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct NamedArgument {
    pub(super) name: String,
    pub(super) arg: Operand,
}

/// What a node takes, which may be a graph for it to run.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Operand {
    pub(super) value: Arg,
    pub(super) graph: Option<Box<Graph>>,
}

impl TryFrom<Value> for Operand {
    type Error = serde_json::Error;

    fn try_from(mut union: Value) -> Result<Self, Self::Error> {
        let graph = union.pointer_mut("/as_graph/graph").map(Value::take);
        Ok(Self { value: argument(&union), graph: graph.map(serde_json::from_value).transpose()? })
    }
}

#[derive(Deserialize)]
#[serde(from = "Value")]
pub(super) struct Argument(pub(super) Arg);

impl From<Value> for Argument {
    fn from(union: Value) -> Self {
        Self(argument(&union))
    }
}

fn argument(value: &Value) -> Arg {
    match value {
        Value::Bool(flag) => Arg::Int(i64::from(*flag)),
        Value::Number(number) => {
            number.as_i64().map(Arg::Int).or(number.as_f64().map(Arg::Float)).unwrap_or(Arg::Other)
        }
        Value::Array(items) => Arg::List(items.iter().map(argument).collect()),
        Value::Object(union) => match union.iter().next().map(|(tag, inner)| (tag.as_str(), inner))
        {
            Some(("as_none", _)) => Arg::None,
            Some(("name" | "as_name", Value::String(name))) => Arg::Value(name.clone()),
            Some(("as_string", Value::String(text))) => Arg::Text(text.clone()),
            // JSON has no infinity, so it comes as text.
            Some(("as_float", Value::String(text))) => text.parse().map_or(Arg::Other, Arg::Float),
            Some(("as_graph" | "as_device" | "as_custom_obj" | "as_complex", _)) | None => {
                Arg::Other
            }
            Some((_, inner)) => argument(inner),
        },
        Value::Null | Value::String(_) => Arg::Other,
    }
}

#[derive(Deserialize)]
pub(super) struct Signature {
    pub(super) input_specs: Vec<InputSpec>,
    pub(super) output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
pub(super) struct InputSpec {
    pub(super) user_input: Option<UserValue>,
    #[serde(alias = "buffer", alias = "tensor_constant")]
    pub(super) parameter: Option<StoredSpec>,
}

#[derive(Deserialize)]
pub(super) struct OutputSpec {
    pub(super) user_output: Option<UserValue>,
}

#[derive(Deserialize)]
pub(super) struct UserValue {
    pub(super) arg: Argument,
}

#[derive(Deserialize)]
pub(super) struct StoredSpec {
    pub(super) arg: Named,
    #[serde(alias = "buffer_name", alias = "tensor_constant_name")]
    pub(super) parameter_name: String,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
pub(super) struct TensorMeta {
    pub(super) dtype: i64,
    pub(super) sizes: Vec<SymInt>,
    pub(super) strides: Vec<SymInt>,
    pub(super) storage_offset: SymInt,
    #[serde(default)]
    pub(super) requires_grad: bool,
}

#[derive(Deserialize)]
pub(super) struct SymInt {
    pub(super) as_int: Option<i64>,
    pub(super) as_expr: Option<Expression>,
}

#[derive(Deserialize)]
pub(super) struct Expression {
    /// In SymPy's notation, such as `Symbol('s0', positive=True, integer=True)`.
    pub(super) expr_str: String,
    /// Its value for the example that was exported.
    pub(super) hint: Option<Box<SymInt>>,
}

/// Where each stored tensor lies.
#[derive(Deserialize)]
pub(super) struct Payloads {
    pub(super) config: HashMap<String, Payload>,
}

#[derive(Deserialize)]
pub(super) struct Payload {
    pub(super) path_name: String,
    #[serde(default)]
    pub(super) is_param: bool,
    pub(super) use_pickle: bool,
    pub(super) tensor_meta: Option<TensorMeta>,
}

/// The type that the schema gives this number. Booleans are read as bytes.
pub(super) fn kind(dtype: i64) -> Option<Kind> {
    Some(match dtype {
        BYTE | BOOL => Kind::Uint8,
        4 => Kind::Int,
        5 => Kind::Int64,
        6 => Kind::Half,
        7 => Kind::Float,
        8 => Kind::Double,
        13 => Kind::BFloat16,
        _ => return None,
    })
}

pub(super) fn is_float(dtype: i64) -> bool {
    matches!(kind(dtype), Some(Kind::Half | Kind::BFloat16 | Kind::Float | Kind::Double))
}

pub(super) fn parse<T: DeserializeOwned>(name: &str, text: &[u8]) -> Result<T> {
    serde_json::from_slice(text)
        .map_err(|cause| Error::context(format!("`{name}` is damaged"), cause))
}

pub(crate) fn too_old() -> Error {
    Error::invalid(
        "is an early form of .pt2 with pickled weights; export it with PyTorch 2.9 or later",
    )
}

pub(super) const BYTE: i64 = 1;
pub(super) const BOOL: i64 = 12;
