//! Settles what a model's scores are, in the same way for graphs and black boxes.

use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, ImageBatch, ImageShape, Result, advice};
use tch::Tensor;

use super::body::{Decoded, Source};
use super::{BlackBox, Forward, Network, warning};
use crate::backend::{tensor_to_vec, use_threads};
use crate::scores::{Seen, probes};
use crate::{Device, Loader, Scores};

impl Loader {
    pub(crate) fn black_box(&self, forward: Arc<Forward>, of: Fingerprint) -> Result<Network> {
        let Some(shape) = self.input_shape else {
            return Err(Error::UnknownInputShape("does not record its input size".into())
                .advise(advice!("give {}", input_shape = "CxHxW")));
        };
        let (model, mut warnings) = BlackBox::probe(forward, shape, of, self.output, self.device)?;
        if self.device != Device::CPU
            && std::env::var_os("NVIDIA_TF32_OVERRIDE").is_none_or(|value| value != "0")
        {
            warnings.push("On a GPU, this model's own convolutions may round to TF32, so findings near the boundary may not fail elsewhere. Set NVIDIA_TF32_OVERRIDE=0 to prevent that.".into());
        }
        Network::reading(Arc::new(model), self, warnings)
    }

    /// A model that ONNX Runtime runs, since the importer gave this `refusal`.
    pub(crate) fn on_onnx(
        &self,
        forward: Arc<Forward>,
        shape: ImageShape,
        of: Fingerprint,
        refusal: &Error,
    ) -> Result<Network> {
        let (mut model, warnings) = BlackBox::probe(forward, shape, of, self.output, self.device)?;
        let why = format!(
            "runs on ONNX Runtime as a black box, with no coverage, features, gradients or hardening ({refusal})"
        );
        model.on_onnx = Some(format!("the model {why}"));
        Network::reading(
            Arc::new(model),
            self,
            [vec![format!("The model {why}.")], warnings].concat(),
        )
    }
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
                seen.check_not_percentages(false)?;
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
                 or probabilities",
                seen.least(),
                seen.most()
            ))
            .advise(advice!(
                "say which with {} or {}",
                scores = "logits",
                scores = seen.form()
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
