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
    Exposure,
    /// An amount added to pixels in `[0, 1]`.
    Brightness,
    /// The share of one 3x3 binomial pass that is mixed in.
    Blur,
    /// Uniform noise of up to this amount, on pixels in `[0, 1]`.
    Noise,
    /// Points of JPEG quality below 100.
    Jpeg,
    /// An exponent on pixels in `[0, 1]`, between `1 + limit` and its inverse.
    Gamma,
    /// An amount added to each of red, green and blue, on pixels in `[0, 1]`.
    Colour,
    /// A tilt about each axis: the share by which the far edge is drawn smaller than the centre.
    Perspective,
    /// A grey square anywhere, whose side is a share of the image's shorter one.
    Occlusion,
    /// Gain on each value's distance from its channel's mean.
    Contrast,
}

struct Facts {
    name: &'static str,
    default_limit: f32,
    greatest_limit: f32,
    /// Genes that say how much.
    amounts: usize,
    /// Genes after those, which say where and in what shade.
    settings: usize,
}

impl Transform {
    /// The seven of [`Transforms::standard`](crate::Transforms::standard) come first.
    const ALL: [Self; 14] = [
        Self::Rotate,
        Self::Shift,
        Self::Scale,
        Self::Shear,
        Self::Exposure,
        Self::Brightness,
        Self::Blur,
        Self::Noise,
        Self::Jpeg,
        Self::Gamma,
        Self::Colour,
        Self::Perspective,
        Self::Occlusion,
        Self::Contrast,
    ];

    /// A limit mild enough to leave the class of most images alone.
    pub fn default_limit(self) -> f32 {
        self.facts().default_limit
    }

    /// It answers to the name of its condition too.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = if name == "color" { "colour" } else { name };
        Self::ALL.into_iter().find(|own| own.facts().name == name || own.condition() == Some(name))
    }

    /// The condition that makes the same change, at a severity.
    pub(crate) fn condition(self) -> Option<&'static str> {
        match self {
            Self::Rotate => Some("rotation"),
            Self::Scale => Some("zoom"),
            Self::Jpeg => Some("jpeg_compression"),
            Self::Exposure | Self::Blur | Self::Noise | Self::Gamma | Self::Colour => None,
            _ => Some(self.facts().name),
        }
    }

    pub(crate) fn standard() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|&transform| transform <= Self::Blur)
    }

    pub(crate) fn greatest_limit(self) -> f32 {
        self.facts().greatest_limit
    }

    pub(crate) fn amounts(self) -> usize {
        self.facts().amounts
    }

    pub(crate) fn genes(self) -> usize {
        self.facts().amounts + self.facts().settings
    }

    /// The least value of each of its genes; the greatest is 1. There is no negative amount of blur.
    pub(crate) fn floors(self) -> impl Iterator<Item = f32> {
        let one_sided = matches!(self, Self::Blur | Self::Noise | Self::Jpeg | Self::Occlusion);
        (0..self.genes()).map(move |gene| if one_sided && gene == 0 { 0.0 } else { -1.0 })
    }

    fn facts(self) -> Facts {
        let (name, default_limit, greatest_limit, amounts, settings) = match self {
            Self::Rotate => ("rotate", 10.0, 180.0, 1, 0),
            Self::Shift => ("shift", 2.0 / 28.0, 0.5, 2, 0),
            Self::Scale => ("scale", 0.1, 0.9, 1, 0),
            Self::Shear => ("shear", 0.15, 1.0, 1, 0),
            Self::Exposure => ("exposure", 0.3, 1.0, 1, 0),
            Self::Brightness => ("brightness", 0.1, 1.0, 1, 0),
            Self::Blur => ("blur", 1.0, 1.0, 1, 0),
            Self::Noise => ("noise", 0.05, 1.0, 1, 0),
            Self::Jpeg => ("jpeg", 50.0, 99.0, 1, 0),
            Self::Gamma => ("gamma", 0.3, 9.0, 1, 0),
            Self::Colour => ("colour", 0.05, 1.0, 3, 0),
            Self::Perspective => ("perspective", 0.1, 0.5, 2, 0),
            Self::Occlusion => ("occlusion", 0.15, 1.0, 1, 3),
            Self::Contrast => ("contrast", 0.3, 1.0, 1, 0),
        };
        Facts { name, default_limit, greatest_limit, amounts, settings }
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().name)
    }
}

impl FromStr for Transform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::named(text).ok_or_else(|| {
            let names = Self::ALL.map(|transform| transform.facts().name).join(", ");
            Error::invalid(format!(
                "`{text}` is not a transform: use {names}, or standard for the first seven"
            ))
        })
    }
}
