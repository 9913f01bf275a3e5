use std::path::Path;

use crate::device::Device;
use cagfuzz_core::{Dataset, Error, Result, advice};
use serde_json::Value;

use super::companion::Companion;
use super::fields::Parse;
use super::host::Host;
use crate::Witness;

/// Who is asked whether findings keep their labels. A spec gives `auto`, `none`, or a model.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum WitnessSpec {
    /// One is made from the training data, if there is any.
    #[default]
    Auto,
    /// No one.
    None,
    /// A stronger model.
    Model(Box<Companion>),
}

impl Parse for WitnessSpec {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        match value.as_str() {
            Some("auto") => Ok(Self::Auto),
            Some("none") => Ok(Self::None),
            _ => Companion::parse(value, folder).map(|own| Self::Model(own.into())),
        }
    }

    fn value(&self) -> Value {
        match self {
            Self::Auto => "auto".into(),
            Self::None => "none".into(),
            Self::Model(own) => own.value(),
        }
    }
}

impl WitnessSpec {
    pub(super) fn model(&self) -> Option<&Companion> {
        if let Self::Model(own) = self { Some(own) } else { None }
    }

    /// The witness, unless it is to be a [model](Self::model).
    pub(super) fn make(
        &self,
        train: Option<&dyn Dataset>,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Witness> {
        let absent = |advice: cagfuzz_core::Advice, host: &Host<'_>| {
            Witness::absent(advice.worded(&host.word))
        };
        let train = match (self, train) {
            (Self::Auto, Some(train)) => train,
            // Made from the seeds themselves, it would know them by heart.
            (Self::Auto, None) => {
                return Ok(absent(
                    advice!(
                        "give other images than the tested ones as {} to make one from, or a stronger model as {}",
                        train,
                        witness
                    ),
                    host,
                ));
            }
            _ => return Ok(Witness::absent("none was wanted")),
        };
        let nowhere = || {
            advice!("there is nowhere to cache a witness: set HOME, or give {}", witness = "none")
                .error()
        };
        let cache = dirs::cache_dir().ok_or_else(nowhere)?.join("cagfuzz/witness");
        // A campaign is worth running without one, and its results say what is missing.
        Witness::made_from(train, &cache, device, host.on_event).or_else(|cause| {
            match cause.root() {
                Error::Download(_) | Error::Invalid(_) => {
                    Ok(Witness::absent(format!("one could not be made ({cause})")))
                }
                _ => Err(Error::context("the witness cannot be made", cause)
                    .advise(advice!("give {}", witness = "none"))),
            }
        })
    }
}
