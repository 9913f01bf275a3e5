use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Activations, CellSet, Coverage, Criterion, Error, Layout, Result};
use fearless_simd::Level;

use crate::checks::locate_fault;
use crate::kernels;

/// How [`NeuronCoverage`] scales a layer's values, for each input, before comparing them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scale {
    /// To `[0, 1]` by the extremes of the layer's whole output, as DeepXplore and CAGFuzz do.
    /// Needs [`Activations::with_extremes`].
    Layer,
    /// To `[0, 1]` by the extremes of the layer's neurons, after averaging over positions.
    Pooled,
    /// Not at all.
    Raw,
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Layer => "layer",
            Self::Pooled => "pooled",
            Self::Raw => "raw",
        })
    }
}

impl FromStr for Scale {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = [Self::Layer, Self::Pooled, Self::Raw]
            .into_iter()
            .find(|scale| scale.to_string() == text);
        named.ok_or_else(|| Error::invalid("the scales are layer, pooled and raw"))
    }
}

/// Neuron coverage (NC): one cell a neuron, hit when its scaled value is above a threshold.
///
/// A constant layer scales to 0. The threshold is mapped back to the layer's own range and rounded
/// to the nearest `f32`, so 7 in a range of 0 to 10 is not above 0.7.
#[derive(Debug, Clone)]
pub struct NeuronCoverage {
    layout: Layout,
    threshold: f64,
    scale: Scale,
}

impl NeuronCoverage {
    /// The threshold must be finite and, unless the scale is [`Scale::Raw`], in `[0, 1)`.
    pub fn new(layout: &Layout, threshold: f64, scale: Scale) -> Result<Self> {
        check_threshold(threshold, scale)?;
        Ok(Self { layout: layout.clone(), threshold, scale })
    }
}

pub(crate) fn check_threshold(threshold: f64, scale: Scale) -> Result<()> {
    let (sound, needed) = match scale {
        Scale::Raw => (threshold.is_finite(), "finite"),
        Scale::Layer | Scale::Pooled => ((0.0..1.0).contains(&threshold), "at least 0 and below 1"),
    };
    if sound {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "with scale={scale} the threshold must be {needed}, not {threshold}"
    )))
}

impl Criterion for NeuronCoverage {
    fn name(&self) -> String {
        format!("nc:threshold={},scale={}", self.threshold, self.scale)
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn cells(&self) -> usize {
        self.layout.neurons()
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        let level = Level::new();
        let finite = match (self.scale, activations.extremes()) {
            (Scale::Raw, _) => kernels::mark_above(level, activations, self.threshold as f32, hits),
            (Scale::Pooled, _) => {
                kernels::mark_scaled(level, activations, None, self.threshold, hits)
            }
            (Scale::Layer, extremes @ Some(_)) => {
                kernels::mark_scaled(level, activations, extremes, self.threshold, hits)
            }
            (Scale::Layer, None) => {
                return Err(Error::invalid(
                    "scale=layer needs each layer's unpooled output, or its extremes; supply that, or use scale=pooled",
                ));
            }
        };
        locate_fault(finite, activations)
    }

    fn checks_finite(&self) -> bool {
        true
    }

    fn definition(&self) -> String {
        let scaling = match self.scale {
            Scale::Layer => "with each layer's whole output scaled to [0, 1] for each input",
            Scale::Pooled => "with each layer's neurons scaled to [0, 1] for each input",
            Scale::Raw => "unscaled",
        };
        format!("neurons that went above {}, {scaling}", self.threshold)
    }

    fn layer_coverage(&self, layer: usize, covered: &CellSet) -> Option<Coverage> {
        super::layer_part(&self.layout, layer, 1, covered)
    }
}
