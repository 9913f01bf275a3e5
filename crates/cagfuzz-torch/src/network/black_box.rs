//! Models that can be run, but not looked into.

use std::fmt;
use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, ImageShape, Result, advice};
use tch::{Kind, TchError, Tensor};

use super::body::{Body, Decoded, Source};
use super::candidates::{Candidates, Output};
use super::layered::Layered;
use crate::backend::{OrBackend, all_finite, tensor_to_vec, use_threads};
use crate::graph::{Graph, Run};
use crate::ops::Mode;
use crate::scores::{Seen, inverted, probes};
use crate::{Device, Scores};

/// The layer outputs assumed for each input value, about as in a ResNet.
const VALUES_PER_INPUT: usize = 64;
/// How far an image's scores may move with its batch, as a share of the largest.
const BATCH_TOLERANCE: f64 = 1e-2;

/// Runs a batch, and returns every tensor that the model gives, with the keys that lead to it.
pub(crate) type Forward = dyn Fn(&Tensor) -> Result<Vec<(Vec<String>, Tensor)>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct BlackBox {
    forward: Arc<Forward>,
    input_shape: ImageShape,
    fingerprint: Fingerprint,
    /// Which of the model's outputs holds the scores, and how many an image has.
    output: usize,
    scores: i64,
    one_at_a_time: bool,
    /// Whether its scores look like probabilities at first sight.
    like_probabilities: bool,
    device: Device,
    /// Why it runs on ONNX Runtime, and what that loses, if it does.
    pub(super) on_onnx: Option<String>,
}

/// A black box, and the steps that make logits of its scores.
#[derive(Debug)]
struct Inverted {
    model: BlackBox,
    steps: Graph,
    fingerprint: Fingerprint,
}

impl BlackBox {
    /// Learns what it can by trying the model out. Returns warnings too.
    pub(crate) fn probe(
        forward: Arc<Forward>,
        input_shape: ImageShape,
        fingerprint: Fingerprint,
        asked: Option<usize>,
        device: Device,
    ) -> Result<(Self, Vec<String>)> {
        use_threads(1);
        let _no_grad = tch::no_grad_guard();
        let noise = |count: usize| {
            let loudness = Vec::from_iter((0..count).map(|at| if at == 0 { 1.0 } else { 1000.0 }));
            probes::noise(input_shape, &loudness).and_then(|x| x.f_to_device(device.0)).or_backend()
        };
        let outputs = forward(&noise(1)?).map_err(|cause| {
            Error::context(format!("fails on a {input_shape} image"), cause)
                .advise(advice!("check {}", input_shape))
        })?;
        let mut warnings = Vec::new();
        let output = choose(&outputs, asked, &mut warnings)?;
        let mut fingerprint = fingerprint.and(input_shape.to_string());
        if outputs.len() > 1 {
            fingerprint = fingerprint.and(format!("output {output}"));
        }
        let scores = outputs[output].1.numel() as i64;
        let mut model = Self {
            forward,
            input_shape,
            fingerprint,
            output,
            scores,
            one_at_a_time: true,
            like_probabilities: false,
            on_onnx: None,
            device,
        };

        // One score has no sum to give a sigmoid away, so it takes more evidence.
        let images = noise(if scores == 1 { 16 } else { 3 })?;
        let alone = model.scores(&images)?;
        let together = model.batch_scores(&images);
        model.one_at_a_time = together.is_err();
        if model.one_at_a_time {
            warnings.push("The model takes only one image at a time, which is slow.".into());
        }
        let again = together.or_else(|_| model.scores(&images))?;
        if all_finite(&alone).or_backend()? && !agree(&alone, &again).or_backend()? {
            return Err(Error::invalid(
                "gives one image different scores from run to run, or from batch to batch; \
                 call `model.eval()` before tracing it",
            ));
        }
        let mut seen = Seen::nothing(scores as usize);
        seen.add(&tensor_to_vec(&alone)?);
        model.like_probabilities = seen.form() == Scores::Probabilities;
        Ok((model, warnings))
    }

    fn batch_scores(&self, images: &Tensor) -> Result<Tensor> {
        // The model's own code may `view` what it assumes to lie in NCHW order, or write to it.
        let own = images.f_reshape([-1]).and_then(|flat| flat.f_mul_scalar(1.0)?.f_view_as(images));
        let outputs = (self.forward)(&own.or_backend()?)?;
        let gone = || Error::Backend("the model's outputs have changed".into());
        let (_, scores) = outputs.get(self.output).ok_or_else(gone)?;
        let rows = scores.f_reshape([images.size()[0], self.scores]);
        rows.and_then(|rows| rows.f_to_kind(Kind::Float)).or_backend()
    }
}

impl Source for BlackBox {
    fn input_shape(&self) -> Result<ImageShape> {
        Ok(self.input_shape)
    }

    fn width(&self) -> usize {
        self.scores as usize
    }

    fn is_hidden(&self) -> bool {
        true
    }

    fn scores(&self, images: &Tensor) -> Result<Tensor> {
        let images = images.f_to_device(self.device.0).or_backend()?;
        if !self.one_at_a_time {
            return self.batch_scores(&images);
        }
        let each = images.f_split(1, 0).or_backend()?;
        let rows = each.iter().map(|image| self.batch_scores(image)).collect::<Result<Vec<_>>>()?;
        Tensor::f_cat(&rows, 0).or_backend()
    }

    fn always_gives(&self) -> Result<Option<Scores>> {
        Ok(None)
    }

    fn decoded(&self, scores: Scores) -> Result<Decoded> {
        let mut steps = Graph::with_input(vec![1, self.scores])?;
        let logits = inverted(&mut steps, Graph::INPUT, scores)?;
        if self.scores == 1 {
            steps.against_zero(logits)?;
        }
        // The file implies the reading that first sight gives, so only another is part of the fingerprint.
        let implied = match scores {
            Scores::Probabilities => self.like_probabilities,
            Scores::Logits => !self.like_probabilities,
            Scores::LogProbabilities => !self.like_probabilities && self.scores > 1,
            Scores::Sigmoids => false,
        };
        let fingerprint =
            if implied { self.fingerprint } else { self.fingerprint.and(scores.to_string()) };
        let body = Inverted { model: self.clone(), steps, fingerprint };
        Ok(Decoded { body: Arc::new(body), exact: scores == Scores::Logits })
    }
}

/// Among one image's `outputs`, the logits. Only their names and shapes can tell.
fn choose(
    outputs: &[(Vec<String>, Tensor)],
    asked: Option<usize>,
    warnings: &mut Vec<String>,
) -> Result<usize> {
    let described = outputs.iter().map(|(keys, tensor)| Output {
        value: String::new(),
        keys: keys.clone(),
        float: tensor.f_is_floating_point().unwrap_or(false),
        // A squeezed score has no axes, which must not pass for an unknown shape.
        shape: if tensor.dim() == 0 {
            vec![Some(1)]
        } else {
            tensor.size().into_iter().map(Some).collect()
        },
    });
    let candidates = Candidates { all: &described.collect::<Vec<_>>(), batch: Some(1) };
    candidates.choose(asked, |_| false, |_| false, warnings)
}

fn agree(a: &Tensor, b: &Tensor) -> Result<bool, TchError> {
    let slack = a.f_abs()?.f_amax(1, true)?.f_mul_scalar(BATCH_TOLERANCE)?.f_add_scalar(1e-4)?;
    Ok(a.f_sub(b)?.f_abs()?.f_le_tensor(&slack)?.f_all()?.f_int64_value(&[])? != 0)
}

impl Body for Inverted {
    fn logits(&self, images: &Tensor) -> Result<Tensor> {
        let scores = self.model.scores(images)?;
        self.steps.logits(&[], &scores, Mode::Inference, &mut |_, _| Ok(())).or_backend()
    }

    fn input_shape(&self) -> ImageShape {
        self.model.input_shape
    }

    fn classes(&self) -> usize {
        self.model.scores.max(2) as usize
    }

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn values_per_image(&self) -> usize {
        self.model.input_shape.values() * VALUES_PER_INPUT
    }

    fn layered(&self) -> Result<&Layered> {
        Err(Error::Unsupported(self.model.on_onnx.clone().unwrap_or(format!(
            "TorchScript and tch modules hide their layers, so they have no coverage or features. {}",
            super::warning::HOW_TO_EXPORT
        ))))
    }

    fn without_gradients(&self) -> Option<&str> {
        self.model.on_onnx.as_deref()
    }
}

impl fmt::Debug for BlackBox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlackBox({} to {} scores)", self.input_shape, self.scores)
    }
}
