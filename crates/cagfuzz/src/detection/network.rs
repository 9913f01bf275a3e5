//! A detector's network on any runtime, before it has met any data.

use std::sync::Arc;

use cagfuzz_core::{Fingerprint, ImageShape, Result};

use super::Layout;
use crate::ModelConfig;

/// Runs one image. Several threads may call it at once.
pub trait Network: Send + Sync {
    /// Every output for these normalised pixels, which are ordered by channel, row and column.
    fn run(&self, shape: ImageShape, planes: &[f32]) -> Result<Vec<Output>>;
}

/// One tensor, with no axis for the batch.
#[derive(Debug, Clone)]
pub struct Output {
    /// What the model calls it.
    pub name: String,
    /// Its sides.
    pub shape: Vec<usize>,
    /// Its values, with the last axis running fastest.
    pub values: Vec<f32>,
}

/// A network, and all that its files say of it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Description {
    /// What runs it.
    pub network: Arc<dyn Network>,
    /// Identifies its computation and weights.
    pub identity: Fingerprint,
    /// What its outputs are.
    pub layout: Layout,
    /// How many classes it has, if that is known.
    pub classes: Option<usize>,
    /// The only images that it takes, if there are such.
    pub fixed_shape: Option<ImageShape>,
    /// Whether it is known to take any size. It is then given no bars.
    pub takes_any_size: bool,
    /// Its preprocessing and class names, as far as they are stated.
    pub config: ModelConfig,
}

impl Description {
    /// One of which nothing else is known.
    pub fn new(network: Arc<dyn Network>, identity: Fingerprint, layout: Layout) -> Self {
        Self {
            network,
            identity,
            layout,
            classes: None,
            fixed_shape: None,
            takes_any_size: false,
            config: ModelConfig::default(),
        }
    }
}
