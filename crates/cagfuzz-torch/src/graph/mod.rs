//! What libtorch does with the model graph.

mod plan;
mod rebatch;
mod run;

pub(crate) use cagfuzz_graph::graph::{Graph, Id, Node};
pub(crate) use cagfuzz_graph::taps::Tap;

pub(crate) use plan::Plan;
pub(crate) use rebatch::for_one_image;
pub(crate) use run::{Run, by_position, compute};
