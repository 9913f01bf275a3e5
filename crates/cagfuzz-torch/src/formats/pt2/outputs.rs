//! What a program returns, under the names that its dicts, named tuples and data classes give.

use cagfuzz_core::{Result, advice};
use serde::Deserialize;
use serde_json::Value;

use super::schema::{self, Module};
use crate::limits;
use crate::network::Output;

/// PyTorch's `TreeSpec`: how the flat outputs nest.
#[derive(Deserialize)]
struct Tree {
    /// `None` for a leaf.
    #[serde(rename = "type")]
    container: Option<String>,
    context: Value,
    children_spec: Vec<Tree>,
}

/// The tensors that `module` returns, in order. Unless one is `chosen`, names that cannot be read are an error.
pub(super) fn of(module: &Module, chosen: bool) -> Result<Vec<Output>> {
    let specs = module.signature.output_specs.iter().filter_map(|spec| spec.user_output.as_ref());
    // A `None` or a number that is returned has its leaf too.
    let returned = Vec::from_iter(specs.map(|output| &output.arg.0));
    let root = module.module_call_graph.iter().find(|call| call.fqn.is_empty());
    let mut paths = Vec::new();
    if let Some(signature) = root.and_then(|call| call.signature.as_ref()) {
        if let Ok((_protocol, tree)) = serde_json::from_str::<(i64, Tree)>(&signature.out_spec) {
            tree.leaves(module, &mut Vec::new(), &mut paths);
        }
        if paths.len() != returned.len() {
            paths.clear();
            if returned.len() > 1 && !chosen {
                return Err(advice!(
                    "has several outputs whose names cannot be read; choose one with {}",
                    output = "N"
                )
                .error());
            }
        }
    }
    paths.resize(returned.len(), Vec::new());
    let values = returned.into_iter().zip(&paths);
    let values = values.flat_map(|(arg, keys)| arg.names().map(move |value| (value, keys)));
    let outputs = values.filter_map(|(value, keys)| {
        let meta = module.graph.tensor_values.get(value)?;
        Some(Output {
            value: value.into(),
            keys: keys.clone(),
            float: schema::is_float(meta.dtype),
            shape: meta.sizes.iter().map(|side| side.as_int).collect(),
        })
    });
    Ok(outputs.collect())
}

impl Tree {
    /// Adds the keys that lead to each leaf to `paths`.
    fn leaves(&self, module: &Module, path: &mut Vec<String>, paths: &mut Vec<Vec<String>>) {
        if self.container.is_none() {
            paths.push(path[path.len().saturating_sub(limits::NESTING)..].to_vec());
        }
        let (keys, depth) = (self.keys(module), path.len());
        for (index, child) in self.children_spec.iter().enumerate() {
            // Each leaf gets a copy, so a key is cut short.
            path.extend(keys.get(index).and_then(Value::as_str).map(|key| format!("{key:.64}")));
            child.leaves(module, path, paths);
            path.truncate(depth);
        }
    }

    /// The names of its children. A list or tuple has none.
    fn keys(&self, module: &Module) -> Value {
        let Value::String(context) = &self.context else {
            // A `defaultdict`.
            return self.context["dict_context"].clone();
        };
        if let Some(tuple) = module.treespec_namedtuple_fields.get(context) {
            return tuple.field_names.iter().take(self.children_spec.len()).cloned().collect();
        }
        match serde_json::from_str(context).unwrap_or_default() {
            // A data class lists the fields that it holds, and then those that are `None`.
            Value::Array(mut both) if both.first().is_some_and(Value::is_array) => both.remove(0),
            // A dict, or a `ModelOutput` of Hugging Face's.
            keys => keys,
        }
    }
}
