use cagfuzz_graph::ops::Norm;
use tch::Tensor;

use super::batch::{Computed, merged, weight};

pub(super) fn norm(norm: &Norm, inputs: &[&Tensor], training: bool) -> Computed {
    let (scale, shift) = (weight(inputs, 1)?, weight(inputs, 2)?);
    match *norm {
        Norm::Batch { epsilon, momentum } => {
            let (mean, variance) = (weight(inputs, 3)?, weight(inputs, 4)?);
            merged(inputs[0], |x| {
                x.f_batch_norm(scale, shift, mean, variance, training, momentum, epsilon, true)
            })
        }
        Norm::Layer { epsilon } => {
            inputs[0].f_layer_norm(&inputs[1].size()[1..], scale, shift, epsilon, true)
        }
        Norm::Group { epsilon, groups } => {
            // libtorch's channels-last kernel loses precision in the variance.
            let planes = inputs[0].f_contiguous()?;
            merged(&planes, |x| x.f_group_norm(groups, scale, shift, epsilon, true))
        }
    }
}
