//! Gradients of a loss with respect to pixels.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use cagfuzz_core::{Cotangent, Error, Matrix, Model, Result, advice};
use tch::{TchError, Tensor};

use super::Network;
use crate::backend::{OrBackend, map_chunks, tensor_to_vec};
use crate::normalization::normalized;
use crate::scores::{LEAST_NORMAL_LOG, Scores};

/// The layer outputs kept while the cotangent is worked out: 1 GiB. Later rows are run again.
pub(super) const KEPT_VALUES: usize = 1 << 28;

/// A forward pass that can be run backwards.
struct Tape {
    pixels: Tensor,
    logits: Tensor,
}

pub(super) fn of_pixels(
    network: &Network,
    pixels: &Matrix,
    cotangent: &mut Cotangent<'_>,
    kept_values: usize,
) -> Result<Matrix> {
    let (shape, classes, chunk) =
        (network.input_shape(), network.classes(), network.chunk(pixels.rows()));
    if pixels.columns() != shape.values() {
        return Err(Error::invalid(format!(
            "a {shape} image has {} values, not {}",
            shape.values(),
            pixels.columns()
        )));
    }
    let kept_rows = kept_values / network.body.values_per_image().max(1);
    let passes = map_chunks(network.device, pixels.rows(), chunk, |rows| {
        let keep = rows.end <= kept_rows;
        let tape = Tape::record(network, pixels, rows)?;
        Ok((tensor_to_vec(&tape.logits)?, Mutex::new(keep.then_some(tape))))
    })?;
    let (logits, tapes): (Vec<_>, Vec<_>) = passes.into_iter().unzip();

    let weights = cotangent(&Matrix::new(classes, logits.concat())?)?;
    if (weights.rows(), weights.columns()) != (pixels.rows(), classes) {
        return Err(Error::invalid(format!(
            "the cotangent is {} by {}, but the logits are {} by {classes}",
            weights.rows(),
            weights.columns(),
            pixels.rows()
        )));
    }

    let gradients = map_chunks(network.device, pixels.rows(), chunk, |rows| {
        let kept = tapes[rows.start / chunk].lock().unwrap_or_else(PoisonError::into_inner).take();
        let tape = kept.map_or_else(|| Tape::record(network, pixels, rows.clone()), Ok)?;
        let weights = rows_to_tensor(&weights, rows, network.device.0).or_backend()?;
        tensor_to_vec(&tch::with_grad(|| tape.backward(&weights, network.scores())).or_backend()?)
    })?;
    Matrix::new(shape.values(), gradients.concat())
}

impl Tape {
    fn record(network: &Network, pixels: &Matrix, rows: Range<usize>) -> Result<Self> {
        let shape = network.input_shape();
        let size = [rows.len(), shape.height(), shape.width(), shape.channels()];
        let pixels = rows_to_tensor(pixels, rows, network.device.0).or_backend()?;
        let pixels = pixels.f_set_requires_grad(true).or_backend()?;
        // The caller may be inside a `no_grad` of its own.
        tch::with_grad(|| {
            let images = pixels.f_view(size.map(|side| side as i64));
            let images = images
                .and_then(|x| normalized(&network.normalization, &x.f_permute([0, 3, 1, 2])?));
            let logits = network.body.logits(&images.or_backend()?)?;
            if !logits.requires_grad() {
                return Err(Error::Unsupported(
                    "the model's output has no gradient, as a thresholded decision has none".into(),
                )
                .advise(advice!("export its scores, or choose them with {}", output = "N")));
            }
            Ok(Self { pixels, logits })
        })
    }

    fn backward(self, weights: &Tensor, scores: Scores) -> Result<Tensor, TchError> {
        let loss = self.logits.f_mul(weights)?.f_sum(None)?;
        let gradient = Tensor::f_run_backward(&[loss], &[self.pixels], false, false)?.remove(0);
        if scores != Scores::LogProbabilities {
            return Ok(gradient);
        }
        // A black box's own logarithm of 0 makes NaN of a gradient that has only saturated.
        let saturated = self.logits.f_amin(1, true)?.f_lt(LEAST_NORMAL_LOG)?;
        gradient.f_nan_to_num(0.0, 0.0, 0.0)?.f_where_self(&saturated, &gradient)
    }
}

fn rows_to_tensor(
    matrix: &Matrix,
    rows: Range<usize>,
    device: tch::Device,
) -> Result<Tensor, TchError> {
    let width = matrix.columns();
    let values = Tensor::f_from_slice(&matrix.values()[rows.start * width..rows.end * width])?;
    values.f_view([-1, width as i64])?.f_to_device(device)
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::ImageShape;
    use tch::nn;

    use super::*;
    use crate::Loader;

    #[test]
    fn rows_past_the_memory_budget_get_their_gradients_too() {
        let squares = nn::func(|x| x.flatten(1, -1).square());
        let loader = Loader::new().input_shape(ImageShape::new(1, 1, 2).unwrap());
        let network = loader.module(squares, &nn::VarStore::new(tch::Device::Cpu)).unwrap();
        let pixels = Matrix::new(2, (0..300u16).map(|n| f32::from(n) / 300.0).collect()).unwrap();
        let one_chunk = network.chunk(150) * network.body.values_per_image();

        let gradient = of_pixels(&network, &pixels, &mut |logits| Ok(logits.clone()), one_chunk);

        let expected: Vec<f32> = pixels.values().iter().map(|x| 2.0 * x.powi(3)).collect();
        assert_abs_diff_eq!(gradient.unwrap().values(), &expected[..], epsilon = 1e-6);
    }
}
