//! The usual ways in which models want their pixels.

use cagfuzz_core::{Model, Result};
use cagfuzz_torch::{Network, Normalization};

use super::remedies::Change;
use crate::preprocessing::list;

/// What it is called, its mean and its standard deviation, on pixels in `[0, 1]`.
const USUAL: [(&str, &[f32], &[f32]); 7] = [
    ("pixels from 0 to 1", &[0.0], &[1.0]),
    ("ImageNet's normalisation", &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225]),
    ("CIFAR-10's normalisation", &[0.4914, 0.4822, 0.4465], &[0.247, 0.2435, 0.2616]),
    ("MNIST's normalisation", &[0.1307], &[0.3081]),
    ("pixels from -1 to 1", &[0.5], &[0.5]),
    ("pixels from 0 to 255", &[0.0], &[0.00392157]),
    ("pixels from 0 to 255 less ImageNet's mean", &[0.4076, 0.458, 0.485], &[0.00392157]),
];

/// `network` behind each of them, in both channel orders if it takes colour.
pub(super) fn candidates(network: &Network) -> Result<Vec<Change<Network>>> {
    let channels = network.input_shape().channels();
    let rgb = if network.normalization().is_bgr() { [" in RGB order", " --rgb"] } else { [""; 2] };
    let mut changes = Vec::new();
    for (cause, mean, std) in USUAL.into_iter().filter(|(_, mean, _)| mean.len() <= channels) {
        let normalization = Normalization::new(mean, std)?;
        let flags = format!("--mean {} --std {}", list(mean), list(std));
        let value = network.with_normalization(normalization.clone())?;
        changes.push(Change {
            cause: format!("{cause}{}", rgb[0]),
            flags: format!("{flags}{}", rgb[1]),
            value,
        });
        if channels == 3 {
            let value = network.with_normalization(normalization.bgr())?;
            changes.push(Change {
                cause: format!("{cause} in BGR order"),
                flags: format!("{flags} --bgr"),
                value,
            });
        }
    }
    Ok(changes)
}
