//! Surprise from each class's covariance: a kernel density (LSA) or one Gaussian (MDSA).

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::inputs::{Classes, Input};
use super::whitening::{Singular, Whitening, dot};

const RIDGE: f64 = 1e-6;
/// The most entries in the covariances of all classes together: 1 GiB.
const MAX_ENTRIES: usize = 1 << 27;
/// The widest layer. Factoring a covariance takes cubic time.
const MAX_WIDTH: usize = 4096;
/// Kernel centres that lie side by side, coordinate by coordinate.
const PANEL: usize = 32;

pub(super) struct Gaussians(BTreeMap<usize, Class>);

struct Class {
    whitening: Whitening,
    density: Option<Density>,
}

/// A unit Gaussian on each whitened reference input.
struct Density {
    centres: usize,
    panels: Vec<[f64; PANEL]>,
    log_normaliser: f64,
}

impl Gaussians {
    /// For the Mahalanobis distance.
    pub(super) fn single(width: usize, classes: &Classes<'_>) -> Result<Self, String> {
        Self::fit(width, classes, |rows| {
            let whitening = Whitening::new(rows, rows.len() as f64, Singular::Ridge(RIDGE));
            Some(Class { whitening, density: None })
        })
    }

    /// For the kernel density.
    pub(super) fn densities(width: usize, classes: &Classes<'_>) -> Result<Self, String> {
        Self::fit(width, classes, |rows| {
            (rows.len() > 1).then(|| {
                let whitening = Whitening::new(rows, (rows.len() - 1) as f64, Singular::LeaveOut);
                Class { density: Some(Density::new(&whitening, rows)), whitening }
            })
        })
    }

    fn fit(
        width: usize,
        classes: &Classes<'_>,
        fit: impl Fn(&[&[f32]]) -> Option<Class> + Sync,
    ) -> Result<Self, String> {
        if width > MAX_WIDTH || classes.len() * width * (width + 1) / 2 > MAX_ENTRIES {
            return Err(format!(
                "would need {} covariances of {width} neurons, and the limits are {MAX_WIDTH} neurons and {MAX_ENTRIES} entries in all; choose a narrower layer, or dsc",
                classes.len()
            ));
        }
        Ok(Self(
            classes.par_iter().filter_map(|(&class, rows)| Some((class, fit(rows)?))).collect(),
        ))
    }

    pub(super) fn scores(&self, inputs: &[Input<'_>]) -> Vec<f64> {
        let mut scores = vec![f64::INFINITY; inputs.len()];
        let (mut whitened, mut distances) = (Vec::new(), Vec::new());
        // A class at a time, so that its centres stay in cache.
        let mut order: Vec<_> = (0..inputs.len()).collect();
        order.sort_unstable_by_key(|&row| inputs[row].0);
        dispatch!(Level::new(), _ => {
            for &row in &order {
                let Some(class) = self.0.get(&inputs[row].0) else { continue };
                class.whitening.apply(inputs[row].1, &mut whitened);
                scores[row] = match &class.density {
                    Some(density) => density.surprise(&whitened, &mut distances),
                    None => dot(&whitened, &whitened).sqrt(),
                };
            }
        });
        scores
    }
}

impl Density {
    fn new(whitening: &Whitening, rows: &[&[f32]]) -> Self {
        let (centres, rank) = (rows.len(), whitening.rank());
        let mut panels = vec![[0.0; PANEL]; centres.div_ceil(PANEL) * rank];
        let mut whitened = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            whitening.apply(row, &mut whitened);
            for (lanes, &value) in panels[index / PANEL * rank..].iter_mut().zip(&whitened) {
                lanes[index % PANEL] = value;
            }
        }
        let kernel_volume = rank as f64 / 2.0 * (TAU * squared_bandwidth(centres, rank)).ln();
        let log_normaliser = (centres as f64).ln() + kernel_volume + whitening.log_volume();
        Self { centres, panels, log_normaliser }
    }

    /// Minus the log of the density, summed relative to the nearest centre so that nothing underflows.
    #[inline(always)]
    fn surprise(&self, whitened: &[f64], distances: &mut Vec<f64>) -> f64 {
        /// A term this far below the largest, in logs, is lost in rounding.
        const NEGLIGIBLE: f64 = 45.0;
        distances.clear();
        for panel in 0..self.centres.div_ceil(PANEL) {
            let mut sums = [0.0; PANEL];
            for (lanes, value) in self.panels[panel * whitened.len()..].iter().zip(whitened) {
                for lane in 0..PANEL {
                    sums[lane] += (lanes[lane] - value) * (lanes[lane] - value);
                }
            }
            distances.extend_from_slice(&sums);
        }
        distances.truncate(self.centres);
        let scale = 0.5 / squared_bandwidth(self.centres, whitened.len());
        let nearest = distances.iter().copied().fold(f64::INFINITY, f64::min);
        let falls = distances.iter().map(|distance| (distance - nearest) * scale);
        let sum: f64 = falls.filter(|&fall| fall < NEGLIGIBLE).map(|fall| (-fall).exp()).sum();
        self.log_normaliser + nearest * scale - sum.ln()
    }
}

/// Scott's rule.
fn squared_bandwidth(centres: usize, rank: usize) -> f64 {
    (centres as f64).powf(-2.0 / (rank + 4) as f64)
}
