//! What a network runs on, whatever it was read from.

use std::sync::Arc;

use cagfuzz_core::{Fingerprint, ImageShape, Result};
use tch::Tensor;

use super::layered::Layered;
use crate::Scores;
use crate::backend::OrBackend;
use crate::graph::{Plan, Run};
use crate::ops::Mode;
use crate::scores::Seen;

/// Turns a batch of normalised NCHW images into rows of logits.
pub(crate) trait Body: std::fmt::Debug + Send + Sync {
    fn logits(&self, images: &Tensor) -> Result<Tensor>;

    fn input_shape(&self) -> ImageShape;

    fn classes(&self) -> usize;

    fn fingerprint(&self) -> Fingerprint;

    /// About how many values a pass computes for one image.
    fn values_per_image(&self) -> usize;

    /// Its layers, or the reason why they are out of reach.
    fn layered(&self) -> Result<&Layered>;

    /// Why it gives no gradients, if it gives none.
    fn without_gradients(&self) -> Option<&str> {
        None
    }
}

impl Body for Layered {
    fn logits(&self, images: &Tensor) -> Result<Tensor> {
        let Plan { graph, weights, .. } = &self.plan;
        graph.logits(&weights.handles(), images, Mode::Inference, &mut |_, _| Ok(())).or_backend()
    }

    fn input_shape(&self) -> ImageShape {
        self.input_shape
    }

    fn classes(&self) -> usize {
        self.graph.count(self.graph.output()) as usize
    }

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn values_per_image(&self) -> usize {
        self.plan.graph.values_per_image()
    }

    fn layered(&self) -> Result<&Layered> {
        Ok(self)
    }
}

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
    pub(super) warnings: Vec<String>,
    /// The model and what probes showed of it, while real images could still change the verdict.
    pub(super) open: Option<(Arc<dyn Source>, Seen)>,
}

impl Reading {
    pub(super) const LOGITS: Self =
        Self { scores: Scores::Logits, warnings: Vec::new(), open: None };
}
