//! Tests of the public API, on files that are made here byte by byte or with other crates.

#![allow(clippy::unwrap_used)]

mod activations;
mod altered;
mod binary;
mod class_names;
mod decoding;
mod folders;
mod manifests;
mod npz;
#[cfg(feature = "parquet")]
mod parquet;
mod resizing;
mod saved_forms;
mod support;
mod tables;
