use std::fmt::Display;
use std::num::NonZeroUsize;
use std::str::FromStr;

use cagfuzz_core::{Criterion, Error, Result};

use crate::neuron::check_threshold;
use crate::{BoundaryCoverage, MultisectionCoverage, NeuronCoverage, Profile, Scale};

/// A criterion named in text, as on the command line.
///
/// The forms, with their defaults, are `nc:threshold=0.1,scale=layer`, `kmnc:k=1000`, `nbc` and `snac`.
#[derive(Debug, Clone, PartialEq)]
pub struct CriterionSpec(Kind);

#[derive(Debug, Clone, PartialEq)]
enum Kind {
    Neuron { threshold: f64, scale: Scale },
    Multisection { k: NonZeroUsize },
    Boundary,
    UpperBoundary,
}

impl CriterionSpec {
    /// Whether [`build`](Self::build) needs a profile that has seen training data.
    pub fn needs_training_data(&self) -> bool {
        !matches!(self.0, Kind::Neuron { .. })
    }

    /// The criterion, for the layers of `profile`.
    pub fn build(&self, profile: &Profile) -> Result<Box<dyn Criterion>> {
        Ok(match self.0 {
            Kind::Neuron { threshold, scale } => {
                Box::new(NeuronCoverage::new(profile.layout(), threshold, scale)?)
            }
            Kind::Multisection { k } => Box::new(MultisectionCoverage::new(profile, k.get())?),
            Kind::Boundary => Box::new(BoundaryCoverage::new(profile)?),
            Kind::UpperBoundary => Box::new(BoundaryCoverage::upper(profile)?),
        })
    }
}

impl FromStr for CriterionSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, settings) = text.split_once(':').unwrap_or((text, ""));
        let mut settings = Settings(settings.split(',').filter(|s| !s.trim().is_empty()).collect());
        let kind = match name.trim() {
            "nc" => {
                let (threshold, scale) =
                    (settings.take("threshold", "0.1")?, settings.take("scale", "layer")?);
                check_threshold(threshold, scale)?;
                Kind::Neuron { threshold, scale }
            }
            "kmnc" => Kind::Multisection { k: settings.take("k", "1000")? },
            "nbc" => Kind::Boundary,
            "snac" => Kind::UpperBoundary,
            _ => {
                return Err(Error::invalid(format!(
                    "`{name}` is not a criterion: use nc, kmnc, nbc or snac"
                )));
            }
        };
        match settings.0.first() {
            Some(extra) => Err(Error::invalid(format!(
                "`{extra}` is not a setting of {name}, or is given twice"
            ))),
            None => Ok(Self(kind)),
        }
    }
}

/// The `key=value` pairs that have not been used yet.
struct Settings<'a>(Vec<&'a str>);

impl Settings<'_> {
    fn take<T: FromStr<Err: Display>>(&mut self, key: &str, default: &str) -> Result<T> {
        let given = self.0.iter().enumerate().find_map(|(position, pair)| {
            let (name, value) = pair.split_once('=')?;
            (name.trim() == key).then_some((position, value.trim()))
        });
        let value = given.map_or(default, |(position, value)| {
            self.0.remove(position);
            value
        });
        value
            .parse()
            .map_err(|cause| Error::invalid(format!("`{key}={value}` cannot be used: {cause}")))
    }
}
