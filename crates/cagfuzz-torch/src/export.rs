//! The export that a network came from, which saving it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use tch::Tensor;

use crate::Loader;

/// New values for stored tensors, by the names that their author knows them by.
pub(crate) type Changes<'a> = BTreeMap<&'a str, &'a Tensor>;

/// A format that holds layers, with what it says of its weights.
#[derive(Debug, Clone)]
pub(crate) enum Export {
    Pt2 { parameters: BTreeSet<String> },
    Onnx { initializers: BTreeSet<String> },
}

/// The export that a network came from.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) export: Export,
    /// Its file and how that was opened, unless it came from memory.
    pub(crate) file: Option<(PathBuf, Loader)>,
}
