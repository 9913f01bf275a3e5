//! Models that can be run and differentiated, but not looked into.

use std::fmt;

use cagfuzz_core::{Error, Fingerprint, ImageShape, Result, RngKey};
use tch::{Kind, TchError, Tensor};

use super::{Body, Candidates, Layered, Output, warning};
use crate::Device;
use crate::backend::{OrBackend, all_finite, uniform, use_threads};

/// The layer outputs assumed for each input value, about as in a ResNet.
const VALUES_PER_INPUT: usize = 64;
/// How far an image's scores may move with its batch, as a share of the largest.
const BATCH_TOLERANCE: f64 = 1e-2;

/// Runs a batch, and returns every tensor that the model gives, with its name if it has one.
pub(crate) type Forward = dyn Fn(&Tensor) -> Result<Vec<(Option<String>, Tensor)>> + Send + Sync;

pub(crate) struct BlackBox {
    forward: Box<Forward>,
    input_shape: ImageShape,
    fingerprint: Fingerprint,
    /// Which of the model's outputs holds the scores, and how many an image has.
    output: usize,
    scores: i64,
    one_at_a_time: bool,
    probabilities: bool,
}

impl BlackBox {
    /// Learns what it can by trying the model out. Returns warnings too.
    pub(crate) fn probe(
        forward: Box<Forward>,
        input_shape: ImageShape,
        fingerprint: Fingerprint,
        asked: Option<usize>,
        device: Device,
    ) -> Result<(Self, Vec<String>)> {
        use_threads(1);
        let _no_grad = tch::no_grad_guard();
        let outputs = forward(&probes(input_shape, 1, device).or_backend()?).map_err(|cause| {
            Error::invalid(format!("fails on a {input_shape} image ({cause}); check --input-shape"))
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
            probabilities: false,
        };

        // One score has no sum to give a sigmoid away, so it takes more evidence.
        let images = probes(input_shape, if scores == 1 { 16 } else { 3 }, device).or_backend()?;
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
        model.probabilities = are_probabilities(&alone).or_backend()?;
        if model.probabilities {
            warnings.push(warning::probabilities(if scores == 1 { "sigmoid" } else { "softmax" }));
        }
        if scores == 1 {
            warnings.push(warning::ONE_LOGIT.into());
        }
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

    fn scores(&self, images: &Tensor) -> Result<Tensor> {
        if !self.one_at_a_time {
            return self.batch_scores(images);
        }
        let each = images.f_split(1, 0).or_backend()?;
        let rows = each.iter().map(|image| self.batch_scores(image)).collect::<Result<Vec<_>>>()?;
        Tensor::f_cat(&rows, 0).or_backend()
    }

    fn as_logits(&self, scores: Tensor) -> Result<Tensor, TchError> {
        let logits = match (self.probabilities, self.scores) {
            (false, _) => scores,
            (true, 1) => scores.f_logit(f64::from(f32::EPSILON))?,
            (true, _) => scores.f_clamp_min(f64::from(f32::MIN_POSITIVE))?.f_log()?,
        };
        if self.scores == 1 { logits.f_constant_pad_nd([1, 0]) } else { Ok(logits) }
    }
}

/// Noise, then noise so loud and lopsided that only a squashed score stays within `[0, 1]`.
fn probes(shape: ImageShape, count: usize, device: Device) -> Result<Tensor, TchError> {
    let [channels, height, width] = <[usize; 3]>::from(shape).map(|side| side as i64);
    let mut rng = RngKey::new(0).purpose("probe").rng();
    let probe = |index| {
        let loudness = if index == 0 { 1.0 } else { 1000.0 };
        let tint = uniform(&[channels, 1, 1], loudness, &mut rng)?;
        uniform(&[channels, height, width], loudness, &mut rng)?.f_add(&tint)
    };
    let images = (0..count).map(probe).collect::<Result<Vec<_>, _>>()?;
    Tensor::f_stack(&images, 0)?.f_to_device(device.0)
}

/// Among one image's `outputs`, the logits. Only their names and shapes can tell.
fn choose(
    outputs: &[(Option<String>, Tensor)],
    asked: Option<usize>,
    warnings: &mut Vec<String>,
) -> Result<usize> {
    let described = outputs.iter().map(|(name, tensor)| Output {
        name: name.clone().unwrap_or_default(),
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

fn are_probabilities(scores: &Tensor) -> Result<bool, TchError> {
    let [least, most] =
        [scores.f_min()?.f_double_value(&[])?, scores.f_max()?.f_double_value(&[])?];
    let sums = scores.f_sum_dim_intlist(1, false, None)?;
    let whole = scores.size()[1] == 1 || sums.f_allclose(&sums.f_ones_like()?, 1e-4, 0.0, false)?;
    Ok(least >= 0.0 && most <= 1.0 && whole)
}

impl Body for BlackBox {
    fn logits(&self, images: &Tensor) -> Result<Tensor> {
        self.as_logits(self.scores(images)?).or_backend()
    }

    fn input_shape(&self) -> ImageShape {
        self.input_shape
    }

    fn classes(&self) -> usize {
        self.scores.max(2) as usize
    }

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn values_per_image(&self) -> usize {
        self.input_shape.values() * VALUES_PER_INPUT
    }

    fn layered(&self) -> Result<&Layered> {
        Err(Error::Unsupported(format!(
            "TorchScript and tch modules hide their layers, so they have no coverage or features. {}",
            crate::formats::HOW_TO_EXPORT
        )))
    }
}

impl fmt::Debug for BlackBox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlackBox({} to {} classes)", self.input_shape, self.classes())
    }
}
