use cagfuzz_core::Result;
use serde::Serialize;
use tch::Tensor;

use super::batch::{Computed, Shape, merged, misfit, weight};

/// A normalisation layer. Each takes the input, a scale and a shift.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) enum Norm {
    /// Over all axes but 1. Also takes the running mean and variance.
    Batch { epsilon: f64, momentum: f64 },
    /// Over the last axes, as many as the scale has.
    Layer { epsilon: f64 },
    /// Over positions and groups of channels.
    Group { epsilon: f64, groups: i64 },
}

impl Norm {
    pub(super) fn shape(&self, x: &[i64], weights: &[&[i64]]) -> Result<Shape> {
        let per_channel = x.len() > 1 && weights.iter().all(|weight| *weight == &x[1..2]);
        let fits = match (*self, weights) {
            (Self::Batch { .. }, [_, _, _, _]) => per_channel,
            (Self::Layer { .. }, [scale, shift]) => {
                scale == shift && !scale.is_empty() && x.ends_with(scale)
            }
            (Self::Group { groups, .. }, [_, _]) => per_channel && groups > 0 && x[1] % groups == 0,
            _ => false,
        };
        if !fits {
            return Err(misfit("a normalisation layer", &[&[x], weights].concat()));
        }
        Ok(x.to_vec())
    }

    pub(super) fn run(&self, inputs: &[&Tensor], training: bool) -> Computed {
        let (scale, shift) = (weight(inputs, 1)?, weight(inputs, 2)?);
        match *self {
            Self::Batch { epsilon, momentum } => {
                let (mean, variance) = (weight(inputs, 3)?, weight(inputs, 4)?);
                merged(inputs[0], |x| {
                    x.f_batch_norm(scale, shift, mean, variance, training, momentum, epsilon, true)
                })
            }
            Self::Layer { epsilon } => {
                inputs[0].f_layer_norm(&inputs[1].size()[1..], scale, shift, epsilon, true)
            }
            Self::Group { epsilon, groups } => {
                // libtorch's channels-last kernel loses precision in the variance.
                let planes = inputs[0].f_contiguous()?;
                merged(&planes, |x| x.f_group_norm(groups, scale, shift, epsilon, true))
            }
        }
    }
}
