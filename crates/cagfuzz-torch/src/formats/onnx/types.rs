//! The element type of each value, which the graph forgets and some operators need.

use std::collections::HashMap;

use cagfuzz_runtime::onnx::proto::{Attribute, BOOL, FLOAT, INT64, Node, Tensor, UINT8};

/// Stored tensors by the name that nodes know them by.
pub(super) type Tensors = HashMap<String, Tensor>;

/// States as an attribute any type that changes what a node does. `bytes` names the input, if it is of bytes.
pub(super) fn settle(nodes: &mut [Node], stored: &Tensors, bytes: Option<&String>) {
    let mut types: HashMap<String, i32> =
        stored.iter().map(|(name, tensor)| (name.clone(), tensor.data_type)).collect();
    types.extend(bytes.map(|name| (name.clone(), UINT8)));
    for node in nodes {
        let input = |at: usize| node.inputs.get(at).and_then(|name| types.get(name)).copied();
        let attribute = |name: &str| node.attributes.iter().find(|found| found.name == name);
        let element = match node.op_type.as_str() {
            "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "IsNaN" => Some(BOOL),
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
        let stated = match node.op_type.as_str() {
            "CastLike" => Some(("to", element)),
            "Attention" if input(3) == Some(BOOL) => Some(("boolean_mask", 1)),
            // It would round to bytes again, which no operator of ours does, so this is refused.
            "Resize" if element == UINT8 => Some(("uint8", 1)),
            _ => None,
        };
        if let Some((name, value)) = stated {
            let (name, kind, int) = (name.into(), Attribute::INT, value.into());
            node.attributes.push(Attribute { name, kind, int, ..Attribute::default() });
        }
        types.extend(node.outputs.iter().map(|name| (name.clone(), element)));
    }
}
