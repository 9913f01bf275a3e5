//! The element type of each value, which the graph forgets and `CastLike` needs.

use std::collections::HashMap;

use super::proto::{Attribute, Node, Tensor};
use super::weights::{BOOL, FLOAT, INT64};

pub(super) type Tensors = HashMap<String, Tensor>;

/// Gives each `CastLike` the attribute `to` that a `Cast` has.
pub(super) fn settle_casts(nodes: &mut [Node], stored: &Tensors) {
    let mut types: HashMap<String, i32> =
        stored.iter().map(|(name, tensor)| (name.clone(), tensor.data_type)).collect();
    for node in nodes {
        let input = |at: usize| node.inputs.get(at).and_then(|name| types.get(name)).copied();
        let attribute = |name: &str| node.attributes.iter().find(|found| found.name == name);
        let element = match node.op_type.as_str() {
            "Equal" | "Greater" | "Less" | "IsNaN" => Some(BOOL),
            "Shape" => Some(INT64),
            "Cast" => attribute("to").and_then(|to| to.int.try_into().ok()),
            "CastLike" | "Where" => input(1),
            "Constant" if attribute("value_int").or(attribute("value_ints")).is_some() => {
                Some(INT64)
            }
            "Constant" | "ConstantOfShape" => {
                attribute("value").and_then(|value| Some(value.tensor.as_ref()?.data_type))
            }
            _ => input(0),
        };
        // The image is of floats, as is a constant that does not say.
        let element = element.unwrap_or(FLOAT);
        if node.op_type == "CastLike" {
            let (name, kind, int) = ("to".into(), Attribute::INT, element.into());
            node.attributes.push(Attribute { name, kind, int, ..Attribute::default() });
        }
        types.extend(node.outputs.iter().map(|name| (name.clone(), element)));
    }
}
