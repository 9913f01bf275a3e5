use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What the numbers that a model gives are. Opening a model turns any of them into logits.
///
/// ```
/// # use cagfuzz_core::Scores;
/// assert_eq!("log-probabilities".parse::<Scores>()?, Scores::LogProbabilities);
/// # Ok::<(), cagfuzz_core::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scores {
    /// `logits`: a logit for each class, or one for class 1 against 0 for class 0.
    Logits,
    /// `probabilities`: a row that sums to 1, or the one probability of class 1.
    Probabilities,
    /// `log-probabilities`: their logarithms, which may be minus infinity.
    LogProbabilities,
    /// `sigmoids`: for each class, the sigmoid of its logit.
    Sigmoids,
}

impl Scores {
    /// Every choice.
    pub const ALL: &[Self] =
        &[Self::Logits, Self::Probabilities, Self::LogProbabilities, Self::Sigmoids];
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Logits => "logits",
            Self::Probabilities => "probabilities",
            Self::LogProbabilities => "log-probabilities",
            Self::Sigmoids => "sigmoids",
        })
    }
}

impl FromStr for Scores {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named = |scores: &Self| scores.to_string().eq_ignore_ascii_case(name.trim());
        Self::ALL.iter().copied().find(named).ok_or_else(|| {
            let all = Vec::from_iter(Self::ALL.iter().map(Self::to_string)).join(", ");
            Error::invalid(format!("scores cannot be `{name}`; use one of {all}"))
        })
    }
}
