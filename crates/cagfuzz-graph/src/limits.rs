//! How large a model may be. Each limit is checked before the memory or time is spent.

use cagfuzz_core::{Error, Result};

/// Values in one tensor: a weight, or one image's share of a layer's output.
pub const TENSOR_VALUES: i64 = 1 << 28;
/// Axes of one tensor.
pub const RANK: usize = 8;
/// Operators and weights in one graph.
pub const NODES: usize = 100_000;
/// Values in all weights together, and in all of one image's layer outputs together.
pub const TOTAL_VALUES: i64 = 1 << 30;
/// Multiplications for one image.
pub const PRODUCTS: f64 = 2e12;
/// Any kernel side, stride, dilation or padding.
pub const WINDOW: i64 = 1 << 14;
/// Bytes in a model's file.
pub const FILE_BYTES: u64 = 4 << 30;

/// Bytes in the text of a `.pt2` archive's graph.
pub const GRAPH_BYTES: u64 = 128 << 20;
/// Graphs within one another in a `.pt2` archive.
pub const NESTING: usize = 8;
/// Bytes in the name of a value in a `.pt2` archive.
pub const NAME_BYTES: usize = 1024;
/// Names, attributes and other records in an ONNX graph.
pub const RECORDS: usize = 2_000_000;
/// Values in a constant that says how to run an operator, such as a shape or a list of indices.
pub const SETTING_VALUES: i64 = 1 << 16;
/// How many times its own size an archive may unpack to, once past [`FREE_EXPANSION`] bytes.
pub const EXPANSION: u64 = 100;
pub const FREE_EXPANSION: u64 = 64 << 20;

/// The number of values in a tensor of `shape`, which must be within the limits and not empty.
pub fn count(shape: &[i64]) -> Result<i64> {
    if shape.len() > RANK {
        let rank = shape.len();
        return Err(Error::invalid(format!("a tensor of {rank} axes is over the limit of {RANK}")));
    }
    if shape.iter().any(|&side| side < 1) {
        return Err(Error::invalid(format!("a tensor of shape {shape:?} holds no values")));
    }
    let count = shape.iter().fold(1i64, |count, &side| count.saturating_mul(side));
    if count > TENSOR_VALUES {
        return Err(Error::invalid(format!(
            "a tensor of shape {shape:?} is over the limit of {TENSOR_VALUES} values"
        )));
    }
    Ok(count)
}
