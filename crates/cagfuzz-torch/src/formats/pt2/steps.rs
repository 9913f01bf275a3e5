//! A graph's nodes as one list of steps, with those under `torch.no_grad()` in their place.

use std::collections::HashMap;

use cagfuzz_core::{Error, Result};

use super::schema::{BOOL, Graph, Node, SymInt, TensorMeta};
use super::{operators, tensors};
use crate::import::{Arg, Effect, Step, common};
use crate::limits;

/// Takes whether to record gradients, a graph, and that graph's inputs.
const GRAD_MODE: &str = "torch.ops.higher_order.wrap_with_set_grad_enabled";
/// Stands between a block's number and the name of a value in it. Python's names cannot hold it.
const SEPARATOR: char = '/';
/// Arguments that say where or how a tensor is kept, and not what it holds.
const PLACEMENT: &[&str] = &[
    "memory_format",
    "device",
    "layout",
    "pin_memory",
    "non_blocking",
    "copy",
    "implicit",
    "cudnn_enable",
    "cudnn_enabled",
];

/// The steps of `graph`, in order.
pub(super) fn of(graph: Graph) -> Result<Vec<Step>> {
    let mut inliner = Inliner::default();
    inliner.add(graph, &mut Scope::default())?;
    Ok(inliner.steps)
}

#[derive(Default)]
struct Inliner {
    steps: Vec<Step>,
    blocks: usize,
}

/// The names of one graph, which another may use for other values.
#[derive(Default)]
struct Scope {
    /// 0 for the outermost graph, whose names stay as they are.
    block: usize,
    depth: usize,
    values: HashMap<String, Arg>,
}

impl Inliner {
    fn add(&mut self, graph: Graph, scope: &mut Scope) -> Result<()> {
        for node in graph.nodes {
            if node.target == GRAD_MODE {
                self.inline(node, scope)?;
                continue;
            }
            let mut step = step(node);
            allow_same_strides(&mut step, &graph.tensor_values);
            mark_boolean_mask(&mut step, &graph.tensor_values);
            step.args.iter_mut().try_for_each(|(_, arg)| scope.resolve(arg))?;
            step.outputs.iter_mut().try_for_each(|name| scope.define(name))?;
            self.steps.push(step);
        }
        Ok(())
    }

    /// Adds a block's steps. Its mode is dropped, as a test needs gradients through frozen layers too.
    fn inline(&mut self, node: Node, outer: &mut Scope) -> Result<()> {
        if outer.depth >= limits::NESTING {
            let limit = limits::NESTING;
            return Err(Error::invalid(format!(
                "the model is over the limit of {limit} nested `no_grad` blocks"
            )));
        }
        let mut operands = node.inputs.into_iter().skip(1).map(|input| input.arg);
        let mut graph = operands.next().and_then(|operand| operand.graph).ok_or_else(damaged)?;
        let (inputs, results) =
            (std::mem::take(&mut graph.inputs), std::mem::take(&mut graph.outputs));
        let results: Vec<&Arg> = results.iter().flat_map(|result| result.0.items()).collect();
        let outputs: Vec<&Arg> = node.outputs.iter().flat_map(|output| output.0.items()).collect();
        // A block whose results are not read has no outputs.
        let unread = outputs.iter().all(|output| matches!(output, Arg::None));
        if inputs.len() != operands.len() || !(unread || results.len() == outputs.len()) {
            return Err(damaged());
        }

        self.blocks += 1;
        let mut inner =
            Scope { block: self.blocks, depth: outer.depth + 1, values: HashMap::new() };
        for (input, mut operand) in inputs.into_iter().zip(operands) {
            // A constant input is spelled out again wherever it is used.
            let Arg::Value(name) = input.0 else { continue };
            // Each use gets a copy, so nothing of unbounded size may pass.
            if matches!(operand.value, Arg::List(_) | Arg::Text(_)) {
                return Err(damaged());
            }
            outer.resolve(&mut operand.value)?;
            inner.values.insert(name, operand.value);
        }
        self.add(*graph, &mut inner)?;
        for (result, output) in results.into_iter().zip(outputs) {
            let Arg::Value(layer) = output else { continue };
            let (mut result, mut name) = (result.clone(), layer.clone());
            inner.resolve(&mut result)?;
            outer.define(&mut name)?;
            self.steps.push(Step {
                operator: "aten.alias".into(),
                lower: Some(common::identity),
                args: vec![("self".into(), result)],
                outputs: vec![name],
                layer: layer.clone(),
                effect: Effect::Views,
            });
        }
        Ok(())
    }
}

impl Scope {
    /// Makes `arg` refer to values by the names that they have among all steps.
    fn resolve(&self, arg: &mut Arg) -> Result<()> {
        match arg {
            Arg::List(items) => items.iter_mut().try_for_each(|item| self.resolve(item))?,
            Arg::Value(name) if self.block == 0 => check(name)?,
            Arg::Value(name) => *arg = self.values.get(name).cloned().ok_or_else(damaged)?,
            _ => {}
        }
        Ok(())
    }

    /// Makes the `name` of a new value one that no other graph has.
    fn define(&mut self, name: &mut String) -> Result<()> {
        check(name)?;
        if self.block > 0 {
            let unique = format!("{}{SEPARATOR}{name}", self.block);
            self.values.insert(std::mem::replace(name, unique.clone()), Arg::Value(unique));
        }
        Ok(())
    }
}

fn check(name: &str) -> Result<()> {
    if name.contains(SEPARATOR) || name.len() > limits::NAME_BYTES {
        return Err(Error::invalid(format!("is damaged (`{name:.80}` cannot name a value)")));
    }
    Ok(())
}

fn damaged() -> Error {
    Error::invalid("is damaged (a `no_grad` block does not fit its inputs and outputs)")
}

fn step(node: Node) -> Step {
    let (operator, lower, effect) = operators::find(&node.target);
    let inputs = node.inputs.into_iter().filter(|input| !PLACEMENT.contains(&input.name.as_str()));
    // Python's arithmetic on sizes, and some layers, have other names for aten's usual arguments.
    let args = inputs.map(|input| match input.name.as_str() {
        "a" | "input" => ("self".into(), input.arg.value),
        "b" => ("other".into(), input.arg.value),
        _ => (input.name, input.arg.value),
    });
    let outputs = node.outputs.iter().flat_map(|output| output.0.names()).map(String::from);
    let outputs: Vec<_> = outputs.collect();
    let stack = node.metadata.nn_module_stack.unwrap_or_default();
    let module = stack.rsplit(';').next().and_then(|innermost| innermost.split(',').nth(1));
    let layer = module.filter(|path| !path.is_empty()).or(outputs.first().map(String::as_str));
    let layer = layer.unwrap_or_default().to_owned();
    Step { operator, lower, args: args.collect(), outputs, layer, effect }
}

/// A mask of booleans says what to keep, and one of floats what to add. The graph has only floats.
fn mark_boolean_mask(step: &mut Step, tensors: &HashMap<String, TensorMeta>) {
    let masks =
        step.args.iter().filter(|(key, _)| key == "attn_mask").flat_map(|(_, arg)| arg.names());
    if masks.filter_map(|name| tensors.get(name)).any(|meta| meta.dtype == BOOL) {
        step.args.push(("boolean_mask".into(), Arg::Int(1)));
    }
}

/// Supports an `as_strided` that finds each value where the export says that it already lies.
///
/// The graph has no notion of memory, so any other stays an unsupported operator.
fn allow_same_strides(step: &mut Step, tensors: &HashMap<String, TensorMeta>) {
    if !matches!(step.operator.as_str(), "aten.as_strided" | "aten.as_strided_") {
        return;
    }
    let arg = |name: &str| step.args.iter().find(|(key, _)| key == name).map(|(_, arg)| arg);
    let (Some(Arg::Value(x)), Some(Arg::List(strides))) = (arg("self"), arg("stride")) else {
        return;
    };
    let Some(meta) = tensors.get(x) else { return };
    let same = |new: &Arg, old: &SymInt| matches!(new, Arg::Int(new) if old.as_int == Some(*new));
    let same_start = arg("storage_offset")
        .is_none_or(|new| matches!(new, Arg::None) || same(new, &meta.storage_offset));
    let same_rank = [meta.sizes.len(), meta.strides.len()] == [strides.len(); 2];
    // No step is ever taken along an axis of length 1.
    let mut axes = meta.sizes.iter().zip(strides.iter().zip(&meta.strides));
    if same_start
        && same_rank
        && axes.all(|(side, (new, old))| side.as_int == Some(1) || same(new, old))
    {
        step.lower = Some(tensors::restride);
    }
}
