use std::collections::HashMap;

use cagfuzz_core::{
    Activations, CellSet, Coverage, Criterion, Error, Fingerprint, Layout, OnCells, Result,
};

use super::{Surprise, SurpriseKind};
use crate::Profile;
use crate::checks::find_layer;

/// One in this many of each class's training inputs is held out to find the bounds.
const HOLD_OUT_EVERY: usize = 10;
const MAX_BUCKETS: usize = 1 << 24;

/// Surprise coverage (LSC, DSC, MDSC): equal buckets of a [`Surprise`] score between two bounds.
///
/// Buckets are closed below, and the last at both ends. A score outside the bounds hits none.
#[derive(Debug)]
pub struct SurpriseCoverage {
    surprise: Surprise,
    buckets: usize,
    bounds: [f64; 2],
    held_out: usize,
}

impl SurpriseCoverage {
    /// Takes the bounds from the training data. Every tenth input of each class is held out of the
    /// reference set, and the bounds are the least and greatest finite scores of those.
    pub fn new(profile: &Profile, kind: SurpriseKind, layer: &str, buckets: usize) -> Result<Self> {
        check_buckets(buckets, None)?;
        let layer = find_layer(profile.layout(), Some(layer))?;
        let mut seen = HashMap::new();
        let (held_out, references): (Vec<_>, Vec<_>) =
            profile.kept(layer)?.partition(|&(class, _)| {
                let count: &mut usize = seen.entry(class).or_default();
                *count += 1;
                count.is_multiple_of(HOLD_OUT_EVERY)
            });
        let surprise = Surprise::fit(profile.layout(), kind, layer, references)?;
        let scores = surprise.score(&held_out)?.into_iter().filter(|score| score.is_finite());
        let bounds = scores.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], score| {
            [low.min(score), high.max(score)]
        });
        if bounds[0] >= bounds[1] {
            return Err(Error::invalid(format!(
                "{} takes its bounds from every tenth training input of each class, and those {} give no range; use more training data, or set `low` and `high`",
                kind.criterion(),
                held_out.len()
            )));
        }
        Ok(Self { surprise, buckets, bounds, held_out: held_out.len() })
    }

    /// Cuts the scores from `low` to `high` into `buckets`.
    pub fn with_bounds(surprise: Surprise, buckets: usize, low: f64, high: f64) -> Result<Self> {
        check_buckets(buckets, Some([low, high]))?;
        Ok(Self { surprise, buckets, bounds: [low, high], held_out: 0 })
    }

    /// The least and the greatest score that has a bucket.
    pub fn bounds(&self) -> [f64; 2] {
        self.bounds
    }

    fn bucket(&self, score: f64) -> Option<usize> {
        let [low, high] = self.bounds;
        let bucket = ((score - low) * self.buckets as f64 / (high - low)) as usize;
        (low..=high).contains(&score).then_some(bucket.min(self.buckets - 1))
    }
}

pub(crate) fn check_buckets(buckets: usize, bounds: Option<[f64; 2]>) -> Result<()> {
    if !(1..=MAX_BUCKETS).contains(&buckets) {
        return Err(Error::invalid(format!(
            "buckets must be from 1 to {MAX_BUCKETS}, not {buckets}"
        )));
    }
    match bounds {
        Some([low, high]) if !(low < high && ((high - low) * buckets as f64).is_finite()) => {
            Err(Error::invalid(format!(
                "low and high must be finite and rising, not {low:?} and {high:?}"
            )))
        }
        _ => Ok(()),
    }
}

impl Criterion for SurpriseCoverage {
    fn name(&self) -> String {
        let (name, layer) = (self.surprise.kind.criterion(), self.surprise.tap().name());
        let [low, high] = self.bounds;
        let bounds =
            if self.held_out > 0 { String::new() } else { format!(",low={low},high={high}") };
        format!("{name}:buckets={},layer={layer}{bounds}", self.buckets)
    }

    fn layout(&self) -> &Layout {
        &self.surprise.layout
    }

    fn cells(&self) -> usize {
        self.buckets
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        self.hit_each(activations, &mut |cells| {
            cells.iter().for_each(|&(cell, _)| hits.insert(cell))
        })
    }

    fn hit_each(&self, activations: &Activations<'_>, visit: &mut OnCells<'_>) -> Result<()> {
        for score in self.surprise.scores(activations)? {
            visit(self.bucket(score).map(|bucket| (bucket, 1)).as_slice());
        }
        Ok(())
    }

    fn checks_finite(&self) -> bool {
        true
    }

    fn definition(&self) -> String {
        let score = match self.surprise.kind {
            SurpriseKind::Likelihood => "likelihood surprise (LSA)",
            SurpriseKind::Distance => "distance surprise (DSA)",
            SurpriseKind::Mahalanobis => "Mahalanobis surprise (MDSA)",
        };
        let [low, high] = self.bounds.map(Coverage::score);
        let origin = match self.held_out {
            0 => String::new(),
            count => format!("; the bounds are the range of {count} others"),
        };
        let references = self.surprise.references;
        format!(
            "equal buckets of {score} from {low} to {high}, against {references} training inputs{origin}"
        )
    }

    fn profile_fingerprint(&self) -> Option<Fingerprint> {
        // Bounds that come from logarithms may differ in their last bits between platforms.
        let [low, high] = self.bounds;
        Some(self.surprise.fingerprint.and(format!("{low:.9e} {high:.9e}")))
    }

    fn layer_coverage(&self, layer: usize, covered: &CellSet) -> Option<Coverage> {
        (layer == self.surprise.layer).then(|| covered.coverage())
    }
}
