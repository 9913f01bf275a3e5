//! The crate as its users meet it.
#![allow(clippy::unwrap_used)]

mod black_box;
#[path = "../peer/compare.rs"]
mod compare;
mod damaged;
mod exports;
mod lipschitz;
mod network;
mod onnx;
mod pt2;
mod scores;
mod shared_data;
mod support;
mod training;
mod tuning;
mod weights;
mod writers;
