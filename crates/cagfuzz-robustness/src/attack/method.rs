use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result};
use serde::{Serialize, Serializer};

/// A way to search for adversarial examples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// `fgsm`: one gradient step as long as the budget.
    Fgsm,
    /// `pgd`: projected gradient steps from a random start.
    Pgd,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] = &[Self::Fgsm, Self::Pgd];

    fn name(self) -> &'static str {
        match self {
            Self::Fgsm => "fgsm",
            Self::Pgd => "pgd",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Method {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|method| method.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|method| method.name()).collect();
            Error::invalid(format!("there is no attack `{name}`; use one of {}", names.join(", ")))
        })
    }
}
