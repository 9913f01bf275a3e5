use cagfuzz_core::Error;

/// The sides of a tensor, for one image.
pub type Shape = Vec<i64>;

pub(super) fn misfit(what: &str, shapes: &[&[i64]]) -> Error {
    Error::invalid(format!("{what} cannot take inputs of shapes {shapes:?}"))
}
