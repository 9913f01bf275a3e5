//! One module a command.

pub(crate) mod aeg;
mod campaign;
pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod coverage;
mod coverage_report;
pub(crate) mod demo;
pub(crate) mod fuzz;
mod parts;
pub(crate) mod replay;
pub(crate) mod slurm;
pub(crate) mod stored;
pub(crate) mod train;
pub(crate) mod transfer;
