//! Every metric over many models, and how the metrics go together.
//!
//! ```no_run
//! use cagfuzz_study::Study;
//!
//! let results = Study::open("studies/small.toml")?.run("runs/study", &mut |_| {})?;
//! for pair in results.pairs.iter().filter(|pair| pair.x == "nc" && pair.y == "mr") {
//!     println!("{}: {:?}", pair.dataset, pair.correlation.kendall);
//! }
//! # Ok::<(), cagfuzz::Error>(())
//! ```

mod design;
mod family;
mod folder;
mod metrics;
mod page;
mod results;
mod row;
mod study;

pub use results::{Pair, StudyResults};
pub use row::Row;
pub use study::Study;
