use cagfuzz_core::{Activations, CellSet, Criterion, Error, Layout, Result};
use fearless_simd::Level;

use crate::Profile;
use crate::kernels::Sections;

/// K-multisection neuron coverage (KMNC): each neuron's training range, cut into `k` equal cells.
///
/// Sections are closed below, and the last at both ends. A value outside the range hits none, and
/// neither does a neuron that was constant in training. Cell `neuron * k + section`.
#[derive(Debug, Clone)]
pub struct MultisectionCoverage {
    layout: Layout,
    k: usize,
    sections: Sections,
}

impl MultisectionCoverage {
    /// The most cells, `k` times the neurons: a table of 256 MiB.
    pub const MAX_CELLS: usize = 1 << 31;

    /// Cuts the ranges in `profile` into `k` sections each.
    pub fn new(profile: &Profile, k: usize) -> Result<Self> {
        let layout = profile.layout().clone();
        let most = Self::MAX_CELLS / layout.neurons();
        if !(1..=most).contains(&k) {
            return Err(Error::invalid(format!(
                "with {} neurons, k must be from 1 to {most}, not {k}: the limit is {} cells",
                layout.neurons(),
                Self::MAX_CELLS
            )));
        }
        let (low, high) = profile.ranges()?;
        Ok(Self { layout, k, sections: Sections::new(k, low, high) })
    }
}

impl Criterion for MultisectionCoverage {
    fn name(&self) -> String {
        format!("kmnc:k={}", self.k)
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn cells(&self) -> usize {
        self.k * self.layout.neurons()
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        let level = Level::new();
        for values in activations.iter() {
            self.sections.mark(level, values, hits);
        }
        Ok(())
    }
}
