//! What every way to run a graph is given, and gives.

use cagfuzz_core::Result;
use cagfuzz_graph::graph::Id;
use cagfuzz_graph::taps::Tap;

/// Gives the values of the weight with a number, in the order of its indices.
pub(crate) type Weights = dyn Fn(usize) -> Result<Vec<f32>> + Send + Sync;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// The node whose values are wanted whole, if any.
    pub(crate) output: Option<Id>,
    pub(crate) taps: Vec<Tap>,
}

impl Request {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Id> {
        self.taps.iter().map(|tap| tap.node).chain(self.output)
    }
}

/// What a pass gives for some images, row after row.
#[derive(Debug, Default)]
pub struct Results {
    /// The graph's output.
    pub logits: Vec<f32>,
    /// The mean of each channel of each tap.
    pub neurons: Vec<f32>,
    /// The least and the greatest value of each tap.
    pub extremes: Vec<f32>,
}
