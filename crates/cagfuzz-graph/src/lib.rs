//! The model graph that CAGFuzz's runtimes share, and its built-in architectures. It holds no weights, and runs nothing.
//!
//! ```
//! # use cagfuzz_graph::Architecture;
//! assert_eq!("resnet18".parse::<Architecture>()?, Architecture::ResNet18);
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod architecture;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod ops;
#[doc(hidden)]
pub mod taps;

pub use architecture::{Architecture, Transformer};
#[doc(hidden)]
pub use architecture::{Blueprint, Slot, Start};
