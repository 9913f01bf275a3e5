use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Activations, CellSet, Criterion, Error, Layout, Result};
use fearless_simd::Level;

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
        let layers = self.layout.layers();
        let unpooled = match self.scale {
            Scale::Raw => {
                for values in activations.iter() {
                    kernels::mark_above(level, values, self.threshold as f32, 0, hits);
                }
                return Ok(());
            }
            Scale::Pooled => None,
            Scale::Layer => Some(activations.extremes().ok_or_else(|| {
                Error::invalid("scale=layer needs each layer's extremes before averaging; supply them, or use scale=pooled")
            })?),
        };
        for (row, values) in activations.iter().enumerate() {
            for (index, layer) in layers.iter().enumerate() {
                let values = &values[layer.neurons()];
                let extremes = match unpooled {
                    Some(all) => all[row * layers.len() + index],
                    None => kernels::extremes(level, values),
                };
                let [low, high] = extremes.map(f64::from);
                if low < high {
                    let cutoff = (low + self.threshold * (high - low)) as f32;
                    kernels::mark_above(level, values, cutoff, layer.neurons().start, hits);
                }
            }
        }
        Ok(())
    }
}
