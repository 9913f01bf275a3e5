//! The crate as its users meet it, on models whose right answers are known in closed form.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod attacks;
mod clever;
mod correlation;
mod metrics;
mod models;
mod not_finite;
