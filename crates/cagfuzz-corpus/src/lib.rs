//! Seeds, the mutants kept from them, and the schedulers that choose the next parents.
//!
//! ```
//! use cagfuzz_core::{Candidate, RngKey, Scheduler};
//! use cagfuzz_corpus::Uniform;
//!
//! // Images 40 and 41, as seeds with margins of 2.5 and 0.1.
//! let queue = [Candidate::new(40, 0, 2.5), Candidate::new(41, 0, 0.1)];
//! let picks = Uniform::default().pick(&queue, 4, &mut RngKey::new(0).rng());
//! assert!(picks.len() == 4 && picks.iter().all(|&pick| pick < queue.len()));
//! ```

mod corpus;
mod schedulers;
mod seed;

pub use corpus::{Ancestor, Corpus, Offspring};
pub use schedulers::{LeastVisited, LowMargin, Recency, Uniform};
pub use seed::Seed;
