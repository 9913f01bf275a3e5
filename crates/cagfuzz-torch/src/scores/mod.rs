//! What a model's outputs mean, and how they become logits.

mod inverse;
mod kind;
pub(crate) mod probes;
mod recovery;
mod seen;
mod tail;

pub(crate) use inverse::{LEAST_NORMAL_LOG, inverted};
pub use kind::Scores;
pub(crate) use recovery::recovered;
pub(crate) use seen::Seen;
pub(crate) use tail::Tail;
