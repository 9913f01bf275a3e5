//! Runs a search. It knows its parts by their traits alone, and only the oracle says what a failure is.
//! The loop's body is `step`.

mod budget;
mod examiner;
mod feedbacks;
mod limits;
mod pace;
mod parts;
mod review;
mod rounds;
mod seeds;
mod shrink;
mod step;
mod turn;

pub(crate) use examiner::{Examined, Examiner};
pub(crate) use limits::{Limits, ROUND_QUERIES, Screen};
pub(crate) use parts::Parts;
pub(crate) use rounds::Search;
pub(crate) use step::{Keeper, step};
