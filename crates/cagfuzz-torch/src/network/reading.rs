//! Settles what a model's scores are, in the same way for graphs and black boxes.

use std::sync::Arc;

use cagfuzz_core::{Error, ImageBatch, ImageShape, Result};
use tch::Tensor;

use super::{Body, Network, warning};
use crate::backend::{tensor_to_vec, use_threads};
use crate::scores::{Seen, probes};
use crate::{Loader, Scores};

/// A model that gives its own scores, whatever they are.
pub(crate) trait Source: std::fmt::Debug + Send + Sync {
    fn input_shape(&self) -> Result<ImageShape>;

    /// How many scores an image has.
    fn width(&self) -> usize;

    /// Whether its layers are out of reach.
    fn is_hidden(&self) -> bool;

    /// A row for each of a batch of normalised NCHW images.
    fn scores(&self, images: &Tensor) -> Result<Tensor>;

    /// What it gives whatever its last layers do, if that is not logits.
    fn always_gives(&self) -> Result<Option<Scores>>;

    /// The model that gives logits, if these are its `scores`.
    fn decoded(&self, scores: Scores) -> Result<Decoded>;
}

pub(crate) struct Decoded {
    pub(crate) body: Arc<dyn Body>,
    /// Whether its logits have never been probabilities, and so cannot saturate.
    pub(crate) exact: bool,
}

/// How a network's scores are read.
#[derive(Debug, Clone)]
pub(super) struct Reading {
    pub(super) scores: Scores,
    /// Those of the network's warnings that say so.
    warnings: Vec<String>,
    /// The model and what probes showed of it, while real images could still change the verdict.
    pub(super) open: Option<(Arc<dyn Source>, Seen)>,
}

impl Reading {
    pub(super) const LOGITS: Self =
        Self { scores: Scores::Logits, warnings: Vec::new(), open: None };
}

impl Network {
    /// The network of `source`, with its scores read as `loader` says, or else as probes show them to be.
    pub(crate) fn reading(
        source: Arc<dyn Source>,
        loader: &Loader,
        warnings: Vec<String>,
    ) -> Result<Self> {
        use_threads(1);
        let known = match loader.scores {
            Some(Scores::Sigmoids) if source.width() == 1 => Some(Scores::Probabilities),
            None => source.always_gives()?,
            chosen => chosen,
        };
        let (scores, seen) = match known {
            Some(scores) => (scores, None),
            None => {
                let run = |images: &Tensor| source.scores(images);
                let seen = probes::observe(&run, source.input_shape()?, source.width())?;
                (seen.verdict(source.is_hidden()), Some(seen).filter(|seen| !seen.proves_logits()))
            }
        };
        let Decoded { body, exact } = source.decoded(scores)?;
        let normalization = loader.normalization.clone().unwrap_or_default();
        let mut network = Self::of(body, normalization, loader.device, warnings)?;
        network.describe(&*source, scores, exact, seen.as_ref());
        network.reading.open = seen.map(|seen| (source, seen));
        Ok(network)
    }

    /// What the model's own outputs are taken to be. [`Model::logits`](cagfuzz_core::Model::logits) gives logits in any case.
    pub fn scores(&self) -> Scores {
        self.reading.scores
    }

    /// The same network, with its outputs on real `images` weighed beside those on probes.
    ///
    /// Nothing is run if [`Loader::scores`] chose, or if loading left no doubt. It is an error if a
    /// black box's scores could still be either logits or probabilities.
    pub fn with_scores_read_from(&self, images: &ImageBatch) -> Result<Self> {
        let Some((source, probed)) = &self.reading.open else { return Ok(self.clone()) };
        let mut seen = probed.clone();
        seen.add(&self.map_images(images, |x| tensor_to_vec(&source.scores(x)?))?.concat());
        let scores = seen.verdict(source.is_hidden());
        if is_in_doubt(&**source, &seen) && !seen.is_constant() {
            return Err(Error::invalid(format!(
                "the model's scores stay between {} and {} on every image, so they could be logits \
                 or probabilities; say which with --scores logits or --scores {}",
                seen.least(),
                seen.most(),
                seen.form()
            )));
        }
        let Decoded { body, exact } = source.decoded(scores)?;
        let mut network = Self { body, ..self.clone() };
        network.describe(&**source, scores, exact, Some(&seen));
        Ok(network)
    }

    /// Records `scores`, and replaces the warnings about them.
    fn describe(&mut self, source: &dyn Source, scores: Scores, exact: bool, seen: Option<&Seen>) {
        self.warnings.retain(|earlier| !self.reading.warnings.contains(earlier));
        let exact = exact || seen.is_some_and(Seen::are_exact_logs);
        let mut warnings = Vec::from_iter(warning::scores(scores, source.width(), exact));
        if seen.is_some_and(|seen| is_in_doubt(source, seen)) {
            warnings.push(warning::SMALL_LOGITS.into());
        }
        self.warnings.extend_from_slice(&warnings);
        (self.reading.scores, self.reading.warnings) = (scores, warnings);
    }
}

/// Whether a black box has stayed in `[0, 1]` without showing that it must.
fn is_in_doubt(source: &dyn Source, seen: &Seen) -> bool {
    source.is_hidden()
        && matches!(seen.form(), Scores::Probabilities | Scores::Sigmoids)
        && seen.verdict(true) == Scores::Logits
}
