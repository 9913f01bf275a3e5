//! ONNX files.

mod black_box;
mod layers;
mod names;
mod operators;
mod resize;
mod rewrite;
mod tensors;
mod types;
mod weights;

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::Path;

use cagfuzz_core::{Error, Result};

use crate::export::Export;
use crate::import::{self, Arg, Effect, Program, Step, Stored};
use crate::network::Output;
use crate::{Loader, Network};
use cagfuzz_runtime::onnx::proto::{self, Attribute, Graph, Model, Node, ValueInfo};

pub(super) use rewrite::rewrite;

/// The opsets whose meaning for the supported operators is known.
const OPSETS: RangeInclusive<i64> = 7..=29;

use self::types::Tensors;

pub(super) fn read(bytes: &[u8], folder: Option<&Path>, loader: &Loader) -> Result<Network> {
    match imported(bytes, folder, loader) {
        Err(refusal) if matches!(refusal.root(), Error::Unsupported(_)) => {
            black_box::open(bytes, folder, loader, &refusal).map_err(|cause| match cause.root() {
                Error::Backend(_) => {
                    Error::context(format!("{refusal}. Nor does it run as a black box"), cause)
                }
                _ => cause,
            })
        }
        network => network,
    }
}

fn imported(bytes: &[u8], folder: Option<&Path>, loader: &Loader) -> Result<Network> {
    let Model { graph, opsets, .. } = proto::decode(bytes)?;
    let opset = opsets.iter().find(|opset| is_standard(&opset.domain));
    let (Some(graph), Some(opset)) = (graph, opset.map(|opset| opset.version)) else {
        return Err(Error::invalid("is a damaged or incomplete ONNX file (no graph or opset)"));
    };
    if !OPSETS.contains(&opset) {
        return Err(Error::Unsupported(format!(
            "uses ONNX opset {opset}, and the importer reads {} to {}",
            OPSETS.start(),
            OPSETS.end()
        )));
    }
    let initializers = graph.initializers.iter().map(|tensor| tensor.name.clone()).collect();
    let (program, mut tensors) = program(graph, opset)?;
    let mut store = |name: &str| {
        let named = |cause| Error::context(format!("weight `{name}`"), cause);
        let tensor = tensors.remove(name).map(|stored| weights::load(stored, folder));
        Ok(tensor.transpose().map_err(named)?.map(|tensor| Stored { name: name.into(), tensor }))
    };
    Ok(import::import(program, &mut store, loader)?.exported_as(Export::Onnx { initializers }))
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The name and sides of its one input, and whether that is of bytes.
fn image_input(graph: &Graph) -> Result<(String, Vec<Option<i64>>, bool)> {
    // Older files list their weights as inputs too.
    let weights = HashSet::<_>::from_iter(graph.initializers.iter().map(|tensor| &tensor.name));
    let inputs = Vec::from_iter(graph.inputs.iter().filter(|input| !weights.contains(&input.name)));
    let [input] = inputs[..] else {
        let count = inputs.len();
        return Err(Error::invalid(format!(
            "takes {count} tensors, where a classifier takes one; a detector needs data with boxes"
        )));
    };
    match input.tensor() {
        Some((element, sides)) if element == proto::UINT8 || weights::is_float(element) => {
            Ok((input.name.clone(), sides, element == proto::UINT8))
        }
        _ => Err(Error::invalid("takes neither floats nor bytes; export it with a float input")),
    }
}

fn program(graph: Graph, opset: i64) -> Result<(Program, Tensors)> {
    let (input, sides, bytes) = image_input(&graph)?;
    let Graph { mut nodes, initializers, outputs, .. } = graph;
    let mut tensors: Tensors = initializers.into_iter().map(|t| (t.name.clone(), t)).collect();
    types::settle(&mut nodes, &tensors, bytes.then_some(&input));
    let program = Program {
        input,
        sides,
        bytes,
        steps: nodes.into_iter().map(|node| step(node, &mut tensors)).collect(),
        outputs: outputs.iter().map(output).collect(),
        opset,
        warnings: Vec::new(),
    };
    Ok((program, tensors))
}

fn output(value: &ValueInfo) -> Output {
    let (element, shape) = value.tensor().unwrap_or_default();
    Output::named(value.name.clone(), weights::is_float(element), shape)
}

/// Names a node's inputs, so that a setting reads alike in opsets that have it as an attribute.
fn step(node: Node, tensors: &mut Tensors) -> Step {
    let layer = names::layer(&node);
    let Node { inputs, outputs, op_type, attributes, domain, .. } = node;
    let operator = if is_standard(&domain) { op_type } else { format!("{domain}.{op_type}") };
    let (names, lower) = operators::find(&operator).unzip();

    let value = |name: String| if name.is_empty() { Arg::None } else { Arg::Value(name) };
    let inputs = inputs.into_iter().map(value);
    let mut args: Vec<(String, Arg)> = match names.unwrap_or_default() {
        operators::ANY_NUMBER => vec![("inputs".into(), Arg::List(inputs.collect()))],
        names => {
            let name = |at: usize| names.get(at).map_or(format!("input {at}"), |&name| name.into());
            inputs.enumerate().map(|(at, input)| (name(at), input)).collect()
        }
    };
    for attribute in attributes {
        let (name, key) = (attribute.name.clone(), format!("constant #{}", tensors.len()));
        args.push((name, argument(attribute, key, tensors)));
    }
    Step { operator, lower, args, outputs, layer, effect: Effect::None }
}

/// An attribute's value. A tensor joins `tensors`, under `key`.
fn argument(attribute: Attribute, key: String, tensors: &mut Tensors) -> Arg {
    let float = |value: f32| Arg::Float(value.into());
    match (attribute.kind, attribute.tensor) {
        (_, Some(tensor)) => {
            tensors.insert(key.clone(), *tensor);
            Arg::Value(key)
        }
        (Attribute::FLOAT, _) => float(attribute.float),
        (Attribute::INT, _) => Arg::Int(attribute.int),
        (Attribute::TEXT, _) => Arg::Text(String::from_utf8_lossy(&attribute.text).into_owned()),
        (Attribute::FLOATS, _) => Arg::List(attribute.floats.into_iter().map(float).collect()),
        (Attribute::INTS, _) => Arg::List(attribute.ints.into_iter().map(Arg::Int).collect()),
        _ => Arg::Other,
    }
}
