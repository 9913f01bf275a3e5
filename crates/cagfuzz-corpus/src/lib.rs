//! Seeds, the mutants kept from them, and the schedulers that choose the next parents.
//!
//! ```
//! use cagfuzz_core::{ImageShape, RngKey, Scheduler};
//! use cagfuzz_corpus::{Corpus, Seed, Uniform};
//!
//! let shape = ImageShape::new(1, 1, 2)?;
//! let mut corpus = Corpus::new(shape, &[Seed::new(40, 3, &[10, 20], 2.5)])?;
//! let key = RngKey::new(0);
//! let picks = Uniform::default().pick(corpus.queue(), 4, &mut key.rng());
//! let parents = corpus.visit(&picks, key)?;
//! assert_eq!(parents.images().len(), 4);
//! assert_eq!(corpus.queue()[0].visits, 4);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod corpus;
mod schedulers;
mod seed;

pub use corpus::{Ancestor, Corpus, Offspring};
pub use schedulers::{LeastVisited, LowMargin, Recency, Uniform};
pub use seed::Seed;
