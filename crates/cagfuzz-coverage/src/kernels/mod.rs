//! The inner loops, compiled for each SIMD level. `tests` holds a naive twin of each.
//!
//! A kernel that marks cells also returns whether every value was finite, since a separate pass
//! for that would cost as much as the kernel. If one was not, the marks mean nothing.

mod lanes;
mod neighbours;
mod scaled;
mod sections;
#[cfg(test)]
mod tests;
mod thresholds;
mod top;

pub(crate) use lanes::{all_finite, set_bits};
pub(crate) use neighbours::{Nearest, Points};
pub(crate) use scaled::mark_scaled;
pub(crate) use sections::Sections;
pub(crate) use thresholds::{mark_above, mark_outside};
pub(crate) use top::mark_top;
