use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result, Rng};
use serde::Serialize;

/// How the size of a change is measured, over all values of an image, each in `[0, 1]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Norm {
    /// The sum of absolute changes. CLEVER takes it; attacks do not.
    L1,
    /// The Euclidean length.
    L2,
    /// The largest absolute change.
    Linf,
}

impl Norm {
    pub(crate) fn of(self, values: impl IntoIterator<Item = f32>) -> f64 {
        let sizes = values.into_iter().map(|value| f64::from(value.abs()));
        match self {
            Self::L1 => sizes.sum(),
            Self::L2 => sizes.map(|size| size * size).sum::<f64>().sqrt(),
            Self::Linf => sizes.fold(0.0, f64::max),
        }
    }

    /// The norm in which a gradient gives the steepest slope under this one.
    pub(crate) fn dual(self) -> Self {
        match self {
            Self::L1 => Self::Linf,
            Self::L2 => Self::L2,
            Self::Linf => Self::L1,
        }
    }

    pub(crate) fn distance(self, from: &[f32], to: &[f32]) -> f64 {
        self.of(from.iter().zip(to).map(|(from, to)| to - from))
    }

    /// A point drawn uniformly from the ball around `centre`, which may reach outside `[0, 1]`.
    pub(crate) fn sample_around(self, centre: &[f32], radius: f32, rng: &mut Rng) -> Vec<f32> {
        let draw = |_| match self {
            Self::L1 => (1.0 - rng.unit()).ln().copysign(rng.unit() - 0.5) as f32,
            Self::L2 => rng.normal(),
            Self::Linf => rng.uniform(-1.0, 1.0),
        };
        let direction: Vec<f32> = centre.iter().map(draw).collect();
        let scale = if self == Self::Linf {
            radius
        } else {
            let length = f64::from(radius) * rng.unit().powf(1.0 / centre.len() as f64);
            (length / self.of(direction.iter().copied()).max(1e-20)) as f32
        };
        centre.iter().zip(direction).map(|(centre, step)| centre + scale * step).collect()
    }
}

impl fmt::Display for Norm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::L1 => "l1",
            Self::L2 => "l2",
            Self::Linf => "linf",
        })
    }
}

impl FromStr for Norm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "l1" | "1" => Ok(Self::L1),
            "l2" | "2" => Ok(Self::L2),
            "linf" | "inf" => Ok(Self::Linf),
            _ => Err(Error::invalid(format!("there is no norm `{name}`; use linf, l2 or l1"))),
        }
    }
}

/// Reads the size of a change, as `0.03` or `8/255`.
#[doc(hidden)]
pub fn parse_fraction(text: &str) -> Result<f32> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    match [above, below].map(|part| part.trim().parse::<f32>()) {
        [Ok(above), Ok(below)] if (above / below).is_finite() => Ok(above / below),
        _ => Err(Error::invalid("give a number such as 0.03, or a fraction such as 8/255")),
    }
}
