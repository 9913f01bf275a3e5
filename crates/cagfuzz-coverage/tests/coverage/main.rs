//! The crate as a user meets it: against cases worked by hand, naive twins and a peer's results.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod criteria;
mod reference;
mod specs;
mod state;
mod suite;
mod support;
mod surprise;
