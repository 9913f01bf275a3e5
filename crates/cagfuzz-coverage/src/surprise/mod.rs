//! Surprise adequacy: how unlike the training inputs of its predicted class an input is.

mod buckets;
mod distance;
mod gaussian;
mod inputs;
mod whitening;

use std::fmt;

use cagfuzz_core::{Activations, Error, Fingerprint, Layer, Layout, Result};

pub use buckets::SurpriseCoverage;
pub(crate) use buckets::check_buckets;

use crate::Profile;
use crate::checks::{check_batch, find_layer, predicted};
use crate::parallel::in_parts;
use crate::stored::fingerprint_with;
use distance::Distances;
use gaussian::Gaussians;
use inputs::{Classes, Input};

/// A way to measure [`Surprise`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SurpriseKind {
    /// LSA: minus the log of a Gaussian kernel density, with full covariance and Scott's bandwidth.
    ///
    /// A neuron that is constant within a class, or that others determine, is left out for that class.
    Likelihood,
    /// DSA: the distance to the nearest input of the class, over the distance from that one to its
    /// nearest input of another class. Neighbours are exact, and ties go to the earlier input.
    Distance,
    /// MDSA: the Mahalanobis distance, by the population covariance with a ridge of 1e-6.
    Mahalanobis,
}

impl SurpriseKind {
    /// The name of its coverage criterion.
    pub(crate) fn criterion(self) -> &'static str {
        match self {
            Self::Likelihood => "lsc",
            Self::Distance => "dsc",
            Self::Mahalanobis => "mdsc",
        }
    }
}

/// Scores inputs by how unlike the training inputs of their predicted class they are, in one layer.
///
/// The score is infinite for a class with no training input, or with one only for LSA.
///
/// ```
/// use cagfuzz_coverage::{Activations, Layout, Profile, Surprise, SurpriseKind};
///
/// let layout = Layout::new([("last", 1)])?;
/// let mut profile = Profile::new(&layout).keeping("last")?;
/// profile.add(&Activations::new(&layout, vec![0.0, 1.0, 5.0])?.with_predicted(vec![0, 0, 1])?)?;
/// let surprise = Surprise::new(&profile, SurpriseKind::Distance, "last")?;
/// // 3 is 2 away from 1, which is 4 away from the other class.
/// let test = Activations::new(&layout, vec![3.0])?.with_predicted(vec![0])?;
/// assert_eq!(surprise.scores(&test)?, [0.5]);
/// # Ok::<(), cagfuzz_coverage::Error>(())
/// ```
pub struct Surprise {
    layout: Layout,
    layer: usize,
    kind: SurpriseKind,
    references: usize,
    fingerprint: Fingerprint,
    scorer: Scorer,
}

enum Scorer {
    Distances(Distances),
    Gaussians(Gaussians),
}

impl Surprise {
    /// Compares with all inputs in `profile`, which must have [kept](Profile::keeping) `layer`.
    pub fn new(profile: &Profile, kind: SurpriseKind, layer: &str) -> Result<Self> {
        let layer = find_layer(profile.layout(), Some(layer))?;
        Self::fit(profile.layout(), kind, layer, profile.kept(layer)?)
    }

    fn fit<'a>(
        layout: &Layout,
        kind: SurpriseKind,
        layer: usize,
        references: impl IntoIterator<Item = Input<'a>>,
    ) -> Result<Self> {
        let (mut classes, mut fingerprint) = (Classes::new(), Fingerprint::of("references"));
        for (class, values) in references {
            classes.entry(class).or_default().push(values);
        }
        for (&class, rows) in &classes {
            fingerprint = fingerprint_with(fingerprint.and(class.to_string()), &rows.concat());
        }
        let tap = &layout.layers()[layer];
        let width = tap.neurons().len();
        let scorer = match kind {
            SurpriseKind::Distance => Distances::new(width, &classes).map(Scorer::Distances),
            SurpriseKind::Likelihood => {
                Gaussians::densities(width, &classes).map(Scorer::Gaussians)
            }
            SurpriseKind::Mahalanobis => Gaussians::single(width, &classes).map(Scorer::Gaussians),
        };
        let scorer = scorer.map_err(|cause| {
            Error::invalid(format!("surprise in layer `{}` {cause}", tap.name()))
        })?;
        let references = classes.values().map(Vec::len).sum();
        Ok(Self { layout: layout.clone(), layer, kind, references, fingerprint, scorer })
    }

    /// One score a row. The rows need their [predicted classes](Activations::with_predicted).
    pub fn scores(&self, activations: &Activations<'_>) -> Result<Vec<f64>> {
        check_batch(&self.layout, activations)?;
        let values = activations.iter().map(|row| &row[self.tap().neurons()]);
        self.score(&predicted(activations)?.iter().copied().zip(values).collect::<Vec<_>>())
    }

    fn score(&self, inputs: &[Input<'_>]) -> Result<Vec<f64>> {
        let width = self.tap().neurons().len();
        let compared =
            if self.kind == SurpriseKind::Mahalanobis { width } else { self.references / 4 };
        let parts = in_parts(inputs.len(), width * compared, |rows| {
            Ok(match &self.scorer {
                Scorer::Distances(distances) => distances.scores(&inputs[rows]),
                Scorer::Gaussians(gaussians) => gaussians.scores(&inputs[rows]),
            })
        })?;
        Ok(parts.concat())
    }

    fn tap(&self) -> &Layer {
        &self.layout.layers()[self.layer]
    }
}

impl fmt::Debug for Surprise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Surprise({:?}, {}, {} inputs)", self.kind, self.tap().name(), self.references)
    }
}
