//! The `cagfuzz` binary, run as a user runs it. The gate's weights come from `cargo xtask setup`.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod browser;
mod check;
mod cluster;
mod compat;
mod conditions;
mod config;
mod coverage;
mod files;
mod fuzz;
mod harden;
mod learned;
mod models;
mod real_data;
mod real_robustness;
mod retest;
mod robustness;
mod sandbox;
mod setups;
mod sources;
mod spec;
mod study;
mod survival;
mod sweep;
mod training;
mod witness;
