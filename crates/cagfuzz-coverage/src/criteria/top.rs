use cagfuzz_core::{Activations, CellSet, Coverage, Criterion, Error, Layout, Result};
use fearless_simd::Level;

use crate::checks::locate_fault;
use crate::kernels;

/// Top-k neuron coverage (TKNC): one cell a neuron, hit when it is among its layer's `k` largest.
///
/// Ties go to the lower index. A layer of `k` neurons or fewer is covered by any input.
#[derive(Debug, Clone)]
pub struct TopCoverage {
    layout: Layout,
    k: usize,
}

impl TopCoverage {
    /// `k` is at least 1.
    pub fn new(layout: &Layout, k: usize) -> Result<Self> {
        if k == 0 {
            return Err(Error::invalid("k must be at least 1"));
        }
        Ok(Self { layout: layout.clone(), k })
    }
}

impl Criterion for TopCoverage {
    fn name(&self) -> String {
        format!("tknc:k={}", self.k)
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn cells(&self) -> usize {
        self.layout.neurons()
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        locate_fault(kernels::mark_top(Level::new(), activations, self.k, hits), activations)
    }

    fn checks_finite(&self) -> bool {
        true
    }

    fn definition(&self) -> String {
        format!(
            "neurons that were among their layer's {} largest; ties go to the lower index",
            self.k
        )
    }

    fn layer_coverage(&self, layer: usize, covered: &CellSet) -> Option<Coverage> {
        super::layer_part(&self.layout, layer, 1, covered)
    }
}
