//! The criteria whose cells belong to neurons.

mod boundary;
mod multisection;
mod neuron;
mod top;

use cagfuzz_core::{CellSet, Coverage, Layout};

pub use boundary::BoundaryCoverage;
pub(crate) use boundary::check_margin;
pub use multisection::MultisectionCoverage;
pub(crate) use multisection::check_sections;
pub(crate) use neuron::check_threshold;
pub use neuron::{NeuronCoverage, Scale};
pub use top::TopCoverage;

/// A layer's part of `covered`, where each neuron in turn has `each` cells.
fn layer_part(layout: &Layout, layer: usize, each: usize, covered: &CellSet) -> Option<Coverage> {
    let neurons = layout.layers().get(layer)?.neurons();
    let cells = neurons.start * each..neurons.end * each;
    Some(Coverage::cells(covered.count_in(cells.clone()), cells.len()))
}
