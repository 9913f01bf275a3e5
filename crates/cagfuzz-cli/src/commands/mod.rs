//! One module a command.

pub(crate) mod aeg;
mod campaign;
pub(crate) mod check;
pub(crate) mod coverage;
mod coverage_report;
pub(crate) mod demo;
pub(crate) mod fuzz;
pub(crate) mod train;
