use cagfuzz_core::{Activations, CellSet, Criterion, Layout, Result};
use fearless_simd::Level;

use crate::{Profile, kernels};

/// Coverage of values strictly outside each neuron's training range, which training data never hits.
///
/// With N neurons, cell `i` is neuron `i` above its range, and cell `N + i` is the same neuron below it.
#[derive(Debug, Clone)]
pub struct BoundaryCoverage {
    layout: Layout,
    low: Option<Vec<f32>>,
    high: Vec<f32>,
}

impl BoundaryCoverage {
    /// Neuron boundary coverage (NBC): both sides of the range.
    pub fn new(profile: &Profile) -> Result<Self> {
        let (low, high) = profile.ranges()?;
        Ok(Self { layout: profile.layout().clone(), low: Some(low.to_vec()), high: high.to_vec() })
    }

    /// Strong neuron activation coverage (SNAC): the upper side alone.
    pub fn upper(profile: &Profile) -> Result<Self> {
        Ok(Self { low: None, ..Self::new(profile)? })
    }
}

impl Criterion for BoundaryCoverage {
    fn name(&self) -> String {
        if self.low.is_some() { "nbc" } else { "snac" }.into()
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn cells(&self) -> usize {
        self.high.len() + self.low.as_ref().map_or(0, Vec::len)
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        let level = Level::new();
        for values in activations.iter() {
            kernels::mark_greater(level, values, &self.high, 0, hits);
            if let Some(low) = &self.low {
                kernels::mark_greater(level, low, values, values.len(), hits);
            }
        }
        Ok(())
    }
}
