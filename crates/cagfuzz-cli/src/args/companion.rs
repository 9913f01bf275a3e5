use std::fmt;
use std::path::Path;
use std::str::FromStr;

use cagfuzz::torch::{Device, Network};
use cagfuzz::{Error, ImageShape, Model, Result};

use super::{ModelArgs, NormalizationArgs, parse_words};
use crate::ui::Ui;

/// A second model, as one argument: its file, and then any flags of its own, as in `'b.onnx --mean 0.5 --std 0.5'`.
#[derive(Clone)]
pub(crate) struct Companion {
    text: String,
    pub(crate) args: ModelArgs,
}

impl FromStr for Companion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (file, flags) = match text.find(" --") {
            Some(flags) if !Path::new(text).exists() => text.split_at(flags),
            _ => (text, ""),
        };
        let mut words = vec![format!("--model={}", file.trim_end())];
        words.extend(super::split_words(flags)?);
        Ok(Self { text: file.into(), args: parse_words(words)? })
    }
}

/// Writes its file.
impl fmt::Display for Companion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl Companion {
    /// Opens it for images of `shape`. With no normalisation of its own, in flags or in its file, it takes `usual`.
    pub(crate) fn open(
        &self,
        shape: ImageShape,
        usual: &NormalizationArgs,
        device: Device,
        ui: &mut Ui,
    ) -> Result<Network> {
        let opened = self.args.open(Some(self.args.input_shape.unwrap_or(shape)), device, ui);
        let (network, _) = opened.map_err(|cause| match self.args.open(None, device, ui) {
            Ok((own, _)) => Error::file(
                &self.text,
                format!("takes {} images, and the model under test {shape}", own.input_shape()),
            ),
            Err(_) => cause,
        })?;
        if self.args.normalization.is_given()
            || !usual.is_given()
            || *network.normalization() != Default::default()
        {
            return Ok(network);
        }
        ui.warn(format_args!("{self} is given the same --mean, --std and --bgr as the model under test, having none of its own."));
        network.with_normalization(usual.over(network.normalization())?)
    }
}
