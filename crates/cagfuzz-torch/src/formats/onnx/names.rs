//! Recovers the name that an author gave a layer from what each exporter makes of it.

use cagfuzz_runtime::onnx::proto::Node;

/// Holds a Python list of the enclosing modules' paths, then the operator's own name.
const SCOPES: &str = "pkg.torch.onnx.name_scopes";

pub(super) fn layer(node: &Node) -> String {
    let scopes = node.metadata.iter().find(|entry| entry.key == SCOPES);
    let name = match (scopes, node.name.rsplit_once('/')) {
        (Some(scopes), _) => scopes.value.rsplit('\'').nth(3).unwrap_or_default().to_owned(),
        (None, Some((scope, _))) => scope.strip_prefix('/').map_or(scope.to_owned(), module_path),
        // tf2onnx numbers the nodes that it has merged, but their weights keep the layer's scope.
        (None, None) => weight_scope(node).unwrap_or_default().to_owned(),
    };
    let mut candidates = [&name, &node.name].into_iter().chain(&node.outputs);
    candidates.find(|name| !name.is_empty()).cloned().unwrap_or_default()
}

fn weight_scope(node: &Node) -> Option<&str> {
    Some(node.inputs.get(1)?.strip_suffix(":0")?.rsplit_once('/')?.0)
}

/// PyTorch's older exporter repeats a container's name in that of each of its items.
fn module_path(scope: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in scope.split('/') {
        let within = |last: &mut &str| part.strip_prefix(*last).is_some_and(|s| s.starts_with('.'));
        parts.pop_if(within);
        parts.push(part);
    }
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_become_the_names_in_the_source() {
        for (name, expected) in [
            ("/layer1/layer1.0/conv1/Conv", "layer1.0.conv1"),
            ("/features/features.1/conv/conv.0/conv.0.0/Conv", "features.1.conv.0.0"),
            ("sequential/conv2d_1/BiasAdd", "sequential/conv2d_1"),
            ("/Conv", "/Conv"),
            ("", "output"),
        ] {
            let node =
                Node { name: name.into(), outputs: vec!["output".into()], ..Node::default() };
            assert_eq!(layer(&node), expected);
        }
    }
}
