use serde::{Deserialize, Serialize};

use crate::{Error, ImageShape, Result, advice};

/// What a model expects done to pixels in `[0, 1]`: `(pixel - mean) / std`. The default is nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Normalization {
    mean: Vec<f32>,
    std: Vec<f32>,
    bgr: bool,
}

#[derive(Deserialize)]
struct Unchecked {
    mean: Vec<f32>,
    std: Vec<f32>,
    bgr: bool,
}

impl Normalization {
    /// Takes one value for all channels, or one a channel, for each of `mean` and `std`.
    pub fn new(mean: &[f32], std: &[f32]) -> Result<Self> {
        let checked = |name: &str, values: &[f32]| match *values {
            [one] => Ok(vec![one]),
            // One spelling for one meaning, so that fingerprints agree.
            [red, green, blue] if [green, blue] == [red; 2] => Ok(vec![red]),
            [_, _, _] => Ok(values.to_vec()),
            _ => Err(Error::invalid(format!(
                "`{name}` takes one value, or one for each of 3 channels, not {}",
                values.len()
            ))),
        };
        if !mean.iter().all(|mean| mean.is_finite())
            || !std.iter().all(|std| std.is_normal() && *std > 0.0)
        {
            return Err(Error::invalid(format!(
                "`mean` must be finite and `std` above 0, not {mean:?} and {std:?}"
            )));
        }
        Ok(Self { mean: checked("mean", mean)?, std: checked("std", std)?, bgr: false })
    }

    /// The mean and standard deviation that torchvision's ImageNet models are trained with.
    pub fn imagenet() -> Self {
        Self { mean: vec![0.485, 0.456, 0.406], std: vec![0.229, 0.224, 0.225], bgr: false }
    }

    /// Swaps red and blue first, so that `mean` and `std` are in the order blue, green, red.
    #[must_use]
    pub fn bgr(self) -> Self {
        Self { bgr: true, ..self }
    }

    /// What is subtracted: one value, or one a channel.
    pub fn mean(&self) -> &[f32] {
        &self.mean
    }

    /// What pixels are then divided by.
    pub fn std(&self) -> &[f32] {
        &self.std
    }

    /// Whether red and blue are swapped first.
    pub fn is_bgr(&self) -> bool {
        self.bgr
    }

    /// Refuses images that it does not suit.
    pub fn check(&self, shape: ImageShape) -> Result<()> {
        if shape.channels() == 1 && (self.bgr || self.mean.len() > 1 || self.std.len() > 1) {
            return Err(advice!(
                "the model takes grey images: give {} and {} one value each, and no {}",
                mean,
                std,
                bgr
            )
            .error());
        }
        Ok(())
    }

    /// Its part in a model's fingerprint.
    pub fn to_bytes(&self) -> Vec<u8> {
        let values = self.mean.iter().chain(&self.std).flat_map(|value| value.to_le_bytes());
        values.chain([self.mean.len() as u8, u8::from(self.bgr)]).collect()
    }
}

impl Default for Normalization {
    fn default() -> Self {
        Self { mean: vec![0.0], std: vec![1.0], bgr: false }
    }
}

impl TryFrom<Unchecked> for Normalization {
    type Error = Error;

    fn try_from(Unchecked { mean, std, bgr }: Unchecked) -> Result<Self> {
        Ok(Self { bgr, ..Self::new(&mean, &std)? })
    }
}
