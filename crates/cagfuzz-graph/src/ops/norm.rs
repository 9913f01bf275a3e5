use cagfuzz_core::Result;
use serde::Serialize;

use super::shape::{Shape, misfit};

/// A normalisation layer. Each takes the input, a scale and a shift.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum Norm {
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
}
