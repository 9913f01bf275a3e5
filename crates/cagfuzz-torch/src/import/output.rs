//! Finds the logits among what an export gives.

use std::collections::HashSet;

use cagfuzz_core::{Error, Result};
use tch::Tensor;

use super::call::Step;
use crate::graph::{Graph, Id, for_one_image};
use crate::network::{Candidates, Output};

/// Convolutions and dense layers, in aten's names and ONNX's.
const LAYERS: &str = "conv2d convolution linear addmm matmul mm bmm Conv Gemm MatMul";
/// Operators that reshape, squash or pool their first input, so that scores stay scores.
const CARRYING: &str = "view _unsafe_view reshape flatten squeeze unsqueeze permute transpose \
    as_strided contiguous clone alias detach to _to_copy dropout softmax _softmax log_softmax \
    _log_softmax sigmoid mean amax avg_pool2d max_pool2d max_pool2d_with_indices \
    adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool2d Reshape Flatten Squeeze Unsqueeze \
    Transpose Identity Cast Dropout Softmax LogSoftmax Sigmoid ReduceMean ReduceMax AveragePool \
    MaxPool GlobalAveragePool GlobalMaxPool";
/// Operators that do so too if their other input is a constant, such as a bias or a temperature.
const ARITHMETIC: &str = "add sub mul div Add Sub Mul Div";

/// The name of the output `asked` for, or else of the one that the steps show to be the logits.
pub(super) fn choose<'a>(
    input: &str,
    steps: &[Step],
    candidates: Candidates<'a>,
    asked: Option<usize>,
    warnings: &mut Vec<String>,
) -> Result<&'a str> {
    if let ([only @ Output { float: true, .. }], None) = (candidates.all, asked) {
        return Ok(&only.value);
    }
    let rows = candidates.rows().map(|index| candidates.all[index].value.as_str());
    let (features, scores) = (behind_layers(steps, rows.collect()), from_layers(input, steps));
    let is_features = |output: &Output| features.contains(output.value.as_str());
    let is_from_layer = |output: &Output| scores.contains(output.value.as_str());
    let index = candidates.choose(asked, is_features, is_from_layer, warnings)?;
    Ok(&candidates.all[index].value)
}

fn is_among(operators: &str, step: &Step) -> bool {
    let name = step.operator.trim_start_matches("aten.").trim_end_matches('_');
    operators.split(' ').any(|operator| operator == name)
}

/// The names of all values that reach one of those `wanted` by way of a layer.
fn behind_layers<'a>(steps: &'a [Step], mut wanted: HashSet<&'a str>) -> HashSet<&'a str> {
    let mut behind = HashSet::new();
    for step in steps.iter().rev() {
        let gives =
            |names: &HashSet<&str>| step.outputs.iter().any(|name| names.contains(name.as_str()));
        if gives(&wanted) {
            if gives(&behind) || is_among(LAYERS, step) {
                behind.extend(step.reads());
            }
            wanted.extend(step.reads());
        }
    }
    behind
}

/// The names of all values that come straight from a layer.
fn from_layers<'a>(input: &'a str, steps: &'a [Step]) -> HashSet<&'a str> {
    let (mut varying, mut straight) = (HashSet::from([input]), HashSet::new());
    for step in steps {
        let reads: Vec<&str> = step.reads().filter(|name| varying.contains(name)).collect();
        let Some(first) = reads.first() else { continue };
        let alone = reads.len() == 1;
        let carries = is_among(CARRYING, step) || (alone && is_among(ARITHMETIC, step));
        if (alone && is_among(LAYERS, step)) || (carries && straight.contains(first)) {
            straight.extend(step.outputs.first().map(String::as_str));
        }
        varying.extend(step.outputs.iter().map(String::as_str));
    }
    straight
}

/// The graph for one image that ends in the export's `output`, which must be a row of scores.
pub(super) fn finish(graph: &Graph, weights: &[Tensor], output: Id) -> Result<Graph> {
    if !graph.varies(output) {
        return Err(Error::invalid("has an output that does not depend on the image"));
    }
    let mut graph = graph.ending_at(output)?;
    if graph.shape(Graph::INPUT)[0] > 1 {
        graph = for_one_image(&graph, weights)?;
    }
    let (scores, classes) = (graph.output(), graph.count(graph.output()));
    if classes > 1 && !graph.shape(scores).contains(&classes) {
        return Err(Error::invalid(format!(
            "gives an output of shape {:?}, where a classifier gives one row of scores; a detector needs data with boxes",
            graph.shape(scores)
        )));
    }
    Ok(graph)
}
