use cagfuzz_core::{
    Activations, CellSet, Coverage, Criterion, Error, Fingerprint, Layout, OnCells, Result,
};
use fearless_simd::Level;

use crate::Profile;
use crate::checks::locate_fault;
use crate::kernels::Sections;
use crate::stored::fingerprint_with;

/// K-multisection neuron coverage (KMNC): each neuron's training range, cut into `k` equal cells.
///
/// Sections are closed below, and the last at both ends. A value outside the range hits none, and
/// neither does a neuron that was constant in training. Cell `neuron * k + section`.
#[derive(Debug, Clone)]
pub struct MultisectionCoverage {
    layout: Layout,
    k: usize,
    sections: Sections,
    constant_neurons: usize,
    ranges: Fingerprint,
}

impl MultisectionCoverage {
    /// The most cells, `k` times the neurons: a table of 256 MiB.
    const MAX_CELLS: usize = 1 << 31;

    /// Cuts the ranges in `profile` into `k` sections each. `k` is at most 2^24.
    pub fn new(profile: &Profile, k: usize) -> Result<Self> {
        let layout = profile.layout().clone();
        check_sections(&layout, k)?;
        let (low, high) = profile.ranges()?;
        let ranges = fingerprint_with(fingerprint_with(Fingerprint::of("ranges"), low), high);
        let (sections, constant_neurons) =
            (Sections::new(k, low, high), profile.constant_neurons());
        Ok(Self { layout, k, sections, constant_neurons, ranges })
    }
}

pub(crate) fn check_sections(layout: &Layout, k: usize) -> Result<()> {
    let (neurons, limit) = (layout.neurons(), MultisectionCoverage::MAX_CELLS);
    let most = (limit / neurons).min(1 << 24);
    if (1..=most).contains(&k) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "with {neurons} neurons, k must be from 1 to {most}, not {k}: the limit is {limit} cells, and 2^24 for one neuron"
    )))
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
        locate_fault(self.sections.mark(Level::new(), activations, hits), activations)
    }

    fn hit_each(&self, activations: &Activations<'_>, visit: &mut OnCells<'_>) -> Result<()> {
        locate_fault(self.sections.list(Level::new(), activations, visit), activations)
    }

    fn checks_finite(&self) -> bool {
        true
    }

    fn definition(&self) -> String {
        format!(
            "sections that a value fell in, of {} equal ones in each neuron's training range; neurons constant in training ({}) cover none",
            self.k, self.constant_neurons
        )
    }

    fn profile_fingerprint(&self) -> Option<Fingerprint> {
        Some(self.ranges)
    }

    fn layer_coverage(&self, layer: usize, covered: &CellSet) -> Option<Coverage> {
        super::layer_part(&self.layout, layer, self.k, covered)
    }
}
