//! Tests of the public API, on files that are made here byte by byte or with other crates.

#![allow(clippy::unwrap_used)]

mod activations;
mod altered;
mod binary;
mod bit_depth;
mod boxes;
mod class_names;
mod columns;
mod decoding;
mod folders;
mod identity;
mod limit;
mod locating;
mod manifests;
mod npz;
mod numbering;
#[cfg(feature = "parquet")]
mod parquet;
mod resizing;
mod saved_forms;
mod support;
mod tables;
