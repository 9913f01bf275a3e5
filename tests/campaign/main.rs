//! The campaign, run on parts simple enough that the right answers can be worked out by hand.

mod own_parts;
mod parts;
mod run_folder;
mod search;
mod seeds;
