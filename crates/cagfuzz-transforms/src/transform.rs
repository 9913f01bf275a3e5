use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result};

/// One kind of change. Geometry is about the image's centre, and what it uncovers is black.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Transform {
    /// Degrees, clockwise.
    Rotate,
    /// Right and down, each as a share of that side.
    Shift,
    /// Growth, as a share of the size.
    Scale,
    /// Pixels to the right for each pixel down.
    Shear,
    /// Gain, as a share of each value.
    Contrast,
    /// An amount added to pixels in `[0, 1]`.
    Brightness,
    /// The share of one 3x3 binomial pass that is mixed in.
    Blur,
}

impl Transform {
    pub(crate) const ALL: [Self; 7] = [
        Self::Rotate,
        Self::Shift,
        Self::Scale,
        Self::Shear,
        Self::Contrast,
        Self::Brightness,
        Self::Blur,
    ];

    /// A limit mild enough to leave the class of most images alone.
    pub fn standard_limit(self) -> f32 {
        self.facts().1
    }

    pub(crate) fn greatest_limit(self) -> f32 {
        self.facts().2
    }

    /// The name, the standard limit and the greatest limit.
    fn facts(self) -> (&'static str, f32, f32) {
        match self {
            Self::Rotate => ("rotate", 10.0, 180.0),
            Self::Shift => ("shift", 2.0 / 28.0, 0.5),
            Self::Scale => ("scale", 0.1, 0.9),
            Self::Shear => ("shear", 0.15, 1.0),
            Self::Contrast => ("contrast", 0.3, 1.0),
            Self::Brightness => ("brightness", 0.1, 1.0),
            Self::Blur => ("blur", 1.0, 1.0),
        }
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().0)
    }
}

impl FromStr for Transform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|transform| transform.facts().0 == text).ok_or_else(|| {
            let names = Self::ALL.map(|transform| transform.facts().0).join(", ");
            Error::invalid(format!("`{text}` is not a transform: use {names}"))
        })
    }
}
