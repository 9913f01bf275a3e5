use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result};
use serde::{Serialize, Serializer};

use crate::Norm;

/// A way to search for adversarial examples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// `fgsm`: one gradient step as long as the budget.
    Fgsm,
    /// `pgd`: projected gradient steps from a random start.
    Pgd,
    /// `cw`: Carlini and Wagner's search for the smallest change in L2.
    CarliniWagner,
    /// `jsma`: changes two values a step as far as the budget allows, and at most a tenth of all.
    Jsma,
    /// `deepfool`: steps to the nearest boundary among the 9 likeliest other classes.
    DeepFool,
    /// `apgd-ce`: PGD on the cross-entropy, with a step that tunes itself.
    ApgdCe,
    /// `apgd-t`: the same, towards each of the 9 likeliest other classes in turn.
    ApgdTargeted,
    /// `square`: a random search with no gradients. A model that gives none is sent 8-bit images.
    Square,
    /// `auto`: the worst case for each image over `apgd-ce`, `apgd-t` and `square`.
    Auto,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] = &[
        Self::Fgsm,
        Self::Pgd,
        Self::CarliniWagner,
        Self::Jsma,
        Self::DeepFool,
        Self::ApgdCe,
        Self::ApgdTargeted,
        Self::Square,
        Self::Auto,
    ];

    /// The norm that it is usually run in: L2 for Carlini-Wagner, and else Linf.
    pub fn usual_norm(self) -> Norm {
        if self == Self::CarliniWagner { Norm::L2 } else { Norm::Linf }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Fgsm => "fgsm",
            Self::Pgd => "pgd",
            Self::CarliniWagner => "cw",
            Self::Jsma => "jsma",
            Self::DeepFool => "deepfool",
            Self::ApgdCe => "apgd-ce",
            Self::ApgdTargeted => "apgd-t",
            Self::Square => "square",
            Self::Auto => "auto",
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
