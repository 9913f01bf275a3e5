//! The crate as its users meet it.
#![allow(clippy::unwrap_used)]

mod network;
mod support;
mod training;
mod weights;
