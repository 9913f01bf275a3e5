use std::collections::BTreeMap;

/// An input's predicted class, and its values in the layer.
pub(super) type Input<'a> = (usize, &'a [f32]);

/// The reference inputs of each class.
pub(super) type Classes<'a> = BTreeMap<usize, Vec<&'a [f32]>>;
