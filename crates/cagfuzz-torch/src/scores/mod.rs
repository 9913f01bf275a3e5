//! What a model's outputs mean, and how they become logits.

mod inverse;
pub(crate) mod probes;
mod recovery;
mod seen;
mod tail;

pub use cagfuzz_core::Scores;
pub(crate) use inverse::{LEAST_NORMAL_LOG, inverted};
pub(crate) use recovery::recovered;
pub(crate) use seen::Seen;
pub(crate) use tail::Tail;
