//! Made-up inputs that drive logits out of the range of a probability.
//!
//! They are the same in every run and go in behind the normalisation, so they always show the same.

use cagfuzz_core::{ImageShape, Result, RngKey};
use tch::{TchError, Tensor};

use super::{Scores, Seen};
use crate::backend::{OrBackend, tensor_to_vec, uniform};

/// Runs normalised images, and returns the model's own row of scores for each.
pub(crate) type Run<'a> = dyn Fn(&Tensor) -> Result<Tensor> + 'a;

/// The first is as an image. The faint ones keep a confident model from saturating.
const LOUDNESS: [f32; 12] = [0.5, 0.01, 0.1, 0.1, 1.0, 1.0, 3.0, 10.0, 100.0, 1e3, 1e3, 1e3];
/// From a fraction of a grey level for a model of `[0, 1]`, to all of the range for one of 0 to 255.
const STEPS: [f64; 9] = [0.002, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 30.0, 300.0];

/// Lopsided noise, an image for each `loudness`.
pub(crate) fn noise(shape: ImageShape, loudness: &[f32]) -> Result<Tensor, TchError> {
    let [channels, height, width] = <[usize; 3]>::from(shape).map(|side| side as i64);
    let mut rng = RngKey::new(0).purpose("probe").rng();
    let image = |&loudness: &f32| {
        let tint = uniform(&[channels, 1, 1], loudness, &mut rng)?;
        uniform(&[channels, height, width], loudness, &mut rng)?.f_add(&tint)
    };
    Tensor::f_stack(&loudness.iter().map(image).collect::<Result<Vec<_>, _>>()?, 0)
}

/// What the model's `width` scores do on probes. It stops once they have proved to be logits.
pub(crate) fn observe(run: &Run<'_>, shape: ImageShape, width: usize) -> Result<Seen> {
    let _no_grad = tch::no_grad_guard();
    let (mut seen, mut rows) = (Seen::nothing(width), Vec::new());
    let probes = noise(shape, &LOUDNESS).and_then(|all| all.f_split(1, 0)).or_backend()?;
    for (index, probe) in probes.into_iter().enumerate() {
        // Half have no negative values, whose root or logarithm would be NaN.
        let probe = if index % 2 == 0 { probe.f_abs().or_backend()? } else { probe };
        rows.extend(tensor_to_vec(&run(&probe)?)?);
        seen = Seen::nothing(width);
        seen.add(&rows);
        if seen.proves_logits() {
            return Ok(seen);
        }
    }
    // Confident sigmoids sum to 1 too, so only an unsure row vouches for a sum.
    let is_unsure = |row: &[f32]| row.iter().all(|&score| score < 0.9);
    let summed = width > 1 && seen.form() != Scores::Sigmoids;
    if !(summed && rows.chunks(width).any(is_unsure) && seen.moves()) {
        seen.add(&tch::with_grad(|| pushed(run, shape))?);
    }
    Ok(seen)
}

/// The scores along two paths that follow the gradient: one to raise them, and one to lower them.
fn pushed(run: &Run<'_>, shape: ImageShape) -> Result<Vec<f32>> {
    let start = noise(shape, &[0.1]).and_then(|faint| faint.f_abs()?.f_repeat([2, 1, 1, 1]));
    let (mut images, mut rows) = (start.or_backend()?, Vec::new());
    for step in STEPS {
        images = images.f_detach().and_then(|x| x.f_set_requires_grad(true)).or_backend()?;
        let scores = run(&images)?;
        rows.extend(tensor_to_vec(&scores)?);
        // A model without gradients has nothing more to show here.
        let Some(Ok(next)) = scores.requires_grad().then(|| stepped(&images, &scores, step)) else {
            break;
        };
        images = next;
    }
    Ok(rows)
}

fn stepped(images: &Tensor, scores: &Tensor, step: f64) -> Result<Tensor, TchError> {
    let apart = scores.f_get(0)?.f_sub(&scores.f_get(1)?)?.f_sum(None)?;
    let slopes = Tensor::f_run_backward(&[apart], &[images], false, false)?.remove(0);
    images.f_add(&slopes.f_sign()?.f_mul_scalar(step)?)
}
