//! The usual ways in which models want their pixels.

use cagfuzz_core::{Model, Normalization, Result};

use super::change::{Change, setting};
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

/// `model` behind each of them, in both channel orders if it takes colour.
pub(crate) fn candidates(model: &dyn Model) -> Result<Vec<Change<Box<dyn Model>>>> {
    let (channels, mut changes) = (model.input_shape().channels(), Vec::new());
    for (cause, mean, std) in USUAL.into_iter().filter(|(_, mean, _)| mean.len() <= channels) {
        for bgr in [false, true].into_iter().filter(|&bgr| !bgr || channels == 3) {
            let (mut cause, normalization) = (cause.to_owned(), Normalization::new(mean, std)?);
            let mut settings = vec![setting("mean", list(mean)), setting("std", list(std))];
            if bgr || model.pixels().is_bgr() {
                cause += if bgr { " in BGR order" } else { " in RGB order" };
                settings.push(setting("bgr", bgr));
            }
            let value = model.with_pixels(if bgr { normalization.bgr() } else { normalization });
            changes.extend(value.map(|value| Change { cause, settings, value }));
        }
    }
    Ok(changes)
}
