use cagfuzz_core::{Activations, CellSet, Coverage, Criterion, Error, Fingerprint, Layout, Result};
use fearless_simd::Level;

use crate::checks::locate_fault;
use crate::stored::fingerprint_with;
use crate::{Profile, kernels};

/// Coverage of values strictly outside each neuron's training range, which training data never hits.
///
/// With N neurons, cell `i` is neuron `i` above its range, and cell `N + i` is the same neuron below it.
#[derive(Debug, Clone)]
pub struct BoundaryCoverage {
    layout: Layout,
    margin: f64,
    low: Option<Vec<f32>>,
    high: Vec<f32>,
}

impl BoundaryCoverage {
    /// Neuron boundary coverage (NBC): both sides of the range, each moved out by `margin` of the
    /// neuron's standard deviations. The usual margin is 0.
    pub fn new(profile: &Profile, margin: f64) -> Result<Self> {
        check_margin(margin)?;
        let (low, high) = profile.ranges()?;
        let moved = |ends: &[f32], by: f64| {
            let ends = ends.iter().zip(profile.deviations());
            ends.map(|(&end, deviation)| (f64::from(end) + by * deviation) as f32).collect()
        };
        let (low, high) = (Some(moved(low, -margin)), moved(high, margin));
        Ok(Self { layout: profile.layout().clone(), margin, low, high })
    }

    /// Strong neuron activation coverage (SNAC): the upper side alone.
    pub fn upper(profile: &Profile, margin: f64) -> Result<Self> {
        Ok(Self { low: None, ..Self::new(profile, margin)? })
    }

    fn sides(&self) -> usize {
        1 + usize::from(self.low.is_some())
    }
}

pub(crate) fn check_margin(margin: f64) -> Result<()> {
    if margin.is_finite() && margin >= 0.0 {
        return Ok(());
    }
    Err(Error::invalid(format!("the margin must be finite and at least 0, not {margin}")))
}

impl Criterion for BoundaryCoverage {
    fn name(&self) -> String {
        let name = if self.low.is_some() { "nbc" } else { "snac" };
        if self.margin > 0.0 { format!("{name}:margin={}", self.margin) } else { name.into() }
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn cells(&self) -> usize {
        self.sides() * self.layout.neurons()
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        let (low, high) = (self.low.as_deref(), &self.high);
        locate_fault(kernels::mark_outside(Level::new(), activations, low, high, hits), activations)
    }

    fn checks_finite(&self) -> bool {
        true
    }

    fn definition(&self) -> String {
        let cells = match self.low {
            Some(_) => "ends of the neurons' training ranges that a value went strictly beyond",
            None => "neurons that went strictly above their training range",
        };
        if self.margin > 0.0 {
            return format!("{cells}, by more than {} standard deviations", self.margin);
        }
        cells.into()
    }

    fn profile_fingerprint(&self) -> Option<Fingerprint> {
        let ends = self.low.iter().chain([&self.high]);
        Some(ends.fold(Fingerprint::of("ends"), |all, ends| fingerprint_with(all, ends)))
    }

    fn layer_coverage(&self, layer: usize, covered: &CellSet) -> Option<Coverage> {
        let neurons = self.layout.layers().get(layer)?.neurons();
        let sides = (0..self.sides()).map(|side| side * self.layout.neurons());
        let count = sides.map(|first| covered.count_in(first + neurons.start..first + neurons.end));
        Some(Coverage::cells(count.sum(), self.sides() * neurons.len()))
    }
}
