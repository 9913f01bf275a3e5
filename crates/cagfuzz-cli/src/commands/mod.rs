//! One module a command.

pub(crate) mod aeg;
pub(crate) mod attack;
mod campaign;
pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod correlate;
pub(crate) mod coverage;
mod coverage_report;
pub(crate) mod demo;
pub(crate) mod fuzz;
pub(crate) mod harden;
mod harden_files;
mod method;
pub(crate) mod metrics;
pub(crate) mod replay;
pub(crate) mod robustness;
pub(crate) mod slurm;
pub(crate) mod stored;
pub(crate) mod study;
mod task;
mod tested;
pub(crate) mod train;
pub(crate) mod transfer;
