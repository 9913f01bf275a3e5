//! Operators that sum values up, over windows or whole axes.

use cagfuzz_core::{Error, Result};
use serde::Serialize;

use super::shape::{Shape, misfit};
use super::window::Window;

/// Two-dimensional pooling.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum Pool {
    Max(Window),
    Average {
        window: Window,
        counts_padding: bool,
    },
    /// Holds the height and width of the output.
    AdaptiveAverage([i64; 2]),
    AdaptiveMax([i64; 2]),
}

impl Pool {
    pub(super) fn shape(&self, x: &[i64]) -> Result<Shape> {
        let &[batch, channels, height, width] = x else {
            return Err(Error::Unsupported(misfit("2-D pooling", &[x]).to_string()));
        };
        let [height, width] = match self {
            Self::Average { window, .. } if window.dilation != [1, 1] => {
                return Err(Error::Unsupported("dilated average pooling is not supported".into()));
            }
            Self::Max(window) | Self::Average { window, .. } => {
                let output = window.output([height, width])?;
                if (0..2).any(|axis| window.padding[axis] > window.kernel[axis] / 2) {
                    return Err(Error::invalid("pooling cannot pad by more than half its kernel"));
                }
                output
            }
            Self::AdaptiveAverage(output) | Self::AdaptiveMax(output) => *output,
        };
        Ok(vec![batch, channels, height, width])
    }
}

/// How the values along an axis become one.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum Reduction {
    Mean,
    Sum,
    Product,
    Max,
    /// The Euclidean norm, whose gradient at zero is zero where a square root's is infinite.
    Length,
    /// The logarithm of the sum of exponentials, which does not overflow.
    LogSumExp,
}

pub(super) fn reduced_shape(x: &[i64], axes: &[usize]) -> Result<Shape> {
    let distinct = (0..x.len()).filter(|axis| axes.contains(axis)).count();
    if axes.is_empty() || distinct != axes.len() {
        return Err(misfit(&format!("a reduction over axes {axes:?}"), &[x]));
    }
    Ok((0..x.len()).map(|axis| if axes.contains(&axis) { 1 } else { x[axis] }).collect())
}
