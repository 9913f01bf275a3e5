use std::fmt;

use cagfuzz_core::{ImageShape, Model};
use cagfuzz_data::Resize;
use serde::{Deserialize, Serialize};

/// What is done to an image before a model sees it. Accuracy cannot show that this is as in
/// training, so every result states it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preprocessing {
    /// What the model takes.
    pub input_shape: ImageShape,
    /// How images of another size are brought to that. Stored images need none.
    pub resize: Option<String>,
    /// What is subtracted from pixels in `[0, 1]`: one value, or one a channel.
    pub mean: Vec<f32>,
    /// What they are then divided by.
    pub std: Vec<f32>,
    /// Whether the model is given blue, green and red, in that order.
    pub bgr: bool,
}

impl Preprocessing {
    /// That of `model`, behind `resize`.
    pub fn of(model: &dyn Model, resize: Option<Resize>) -> Self {
        let normalization = model.pixels();
        Self {
            input_shape: model.input_shape(),
            resize: resize.map(|resize| resize.to_string()),
            mean: normalization.mean().into(),
            std: normalization.std().into(),
            bgr: normalization.is_bgr(),
        }
    }
}

impl fmt::Display for Preprocessing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input_shape, resize, mean, std, bgr } = self;
        let colours = if input_shape.channels() == 1 {
            "grey"
        } else if *bgr {
            "BGR"
        } else {
            "RGB"
        };
        write!(f, "{input_shape} {colours}")?;
        resize.iter().try_for_each(|resize| write!(f, ", resized by {resize}"))?;
        match (list(mean), list(std)) {
            (mean, std) if mean == "0" && std == "1" => {
                write!(f, "; pixels from 0 to 1, with no normalisation outside the model")
            }
            (mean, std) => write!(f, "; pixels from 0 to 1, less mean {mean}, over std {std}"),
        }
    }
}

pub(crate) fn list(values: &[f32]) -> String {
    Vec::from_iter(values.iter().map(f32::to_string)).join(",")
}
