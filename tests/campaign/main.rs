//! The campaign, run on parts simple enough that the right answers can be worked out by hand.

mod budget;
mod oracles;
mod own_parts;
mod parts;
#[cfg(feature = "store")]
mod regression;
#[cfg(feature = "store")]
mod resume;
#[cfg(feature = "store")]
mod run_folder;
mod search;
mod seeds;
mod shrinking;
mod steering;
mod verdicts;
