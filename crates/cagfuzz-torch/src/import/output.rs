//! Finds the logits among what an export gives.

use std::collections::HashSet;

use cagfuzz_core::{Error, Result};

use super::{Builder, Step};
use crate::graph::{Graph, Id};
use crate::network::warning;
use crate::ops::{Op, Unary};

/// More outputs than this are not searched for features.
const MAX_COMPARED: usize = 16;

/// One of an export's results, as the export describes it.
#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) float: bool,
    /// The sides after the batch, as far as they are stated.
    pub(crate) sides: Vec<i64>,
}

impl Output {
    fn is_vector(&self) -> bool {
        self.float && self.sides.iter().filter(|&&side| side > 1).count() <= 1
    }
}

/// The output named for logits; else the first vector that is not the features behind another.
pub(super) fn choose<'a>(
    steps: &[Step],
    outputs: &'a [Output],
    warnings: &mut Vec<String>,
) -> Result<&'a str> {
    if let [only @ Output { float: true, .. }] = outputs {
        return Ok(&only.name);
    }
    let vectors = outputs.iter().enumerate().filter(|(_, output)| output.is_vector());
    let vectors: Vec<_> = vectors.take(MAX_COMPARED).collect();
    let sources: Vec<_> = vectors.iter().map(|(_, output)| sources(steps, &output.name)).collect();
    let is_features = |output: &Output| {
        let mut others = vectors.iter().zip(&sources);
        others.any(|((_, other), from)| other.sides != output.sides && from.contains(&*output.name))
    };
    let named = vectors.iter().find(|(_, output)| output.name.eq_ignore_ascii_case("logits"));
    let Some((index, chosen)) = named.or_else(|| vectors.iter().find(|(_, x)| !is_features(x)))
    else {
        return Err(Error::invalid("has no output that is one row of scores an image"));
    };
    warnings.push(warning::several_outputs(outputs.len(), *index, Some(&chosen.name)));
    Ok(&chosen.name)
}

/// The names of all values that `output` is computed from.
fn sources<'a>(steps: &'a [Step], output: &'a str) -> HashSet<&'a str> {
    let mut sources = HashSet::from([output]);
    for step in steps.iter().rev() {
        if step.outputs.iter().any(|name| sources.contains(name.as_str())) {
            sources.extend(step.reads());
        }
    }
    sources
}

/// The graph for one image that ends in two or more logits, given the export's `output`.
pub(super) fn finish(net: &mut Builder, output: Id) -> Result<Graph> {
    if !net.graph.varies(output) {
        return Err(Error::invalid("has an output that does not depend on the image"));
    }
    net.graph = net.graph.ending_at(output)?;
    if net.graph.shape(Graph::INPUT)[0] > 1 {
        net.graph = net.graph.for_one_image(&net.weights)?;
    }
    let graph = &mut net.graph;
    let mut scores = graph.output();
    let classes: i64 = graph.shape(scores).iter().product();
    if classes > 1 && !graph.shape(scores).contains(&classes) {
        return Err(Error::invalid(format!(
            "gives an output of shape {:?}, where a classifier gives one row of scores",
            graph.shape(scores)
        )));
    }

    while let Op::Reshape(_) | Op::Dropout(_) = graph.nodes()[scores].op {
        scores = graph.nodes()[scores].inputs[0];
    }
    let last = &graph.nodes()[scores];
    let squashed = match last.op {
        Op::Softmax(axis) if classes > 1 && last.shape[axis] == classes => Some("softmax"),
        Op::Unary(Unary::Sigmoid) if classes == 1 => Some("sigmoid"),
        _ => None,
    };
    if let Some(function) = squashed {
        net.warnings.push(warning::probabilities(function));
        scores = last.inputs[0];
    }
    let mut logits = graph.add(Op::Reshape(vec![1, classes]), &[scores])?;
    if classes == 1 {
        net.warnings.push(warning::ONE_LOGIT.into());
        logits = graph.against_zero(logits)?;
    }
    graph.ending_at(logits)
}
