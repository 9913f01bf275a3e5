use cagfuzz_core::RngKey;

use super::ball::Ball;

/// Logits move in their last bits with the batch, so a search goes on until it is past a tie.
pub(super) const CLEAR_MARGIN: f32 = 1e-4;

/// An image that the model gets right.
#[derive(Clone, Copy)]
pub(super) struct Victim<'a> {
    pub(super) original: &'a [f32],
    pub(super) bytes: &'a [u8],
    pub(super) label: usize,
    pub(super) logits: &'a [f32],
    pub(super) key: RngKey,
    pub(super) ball: Ball,
}
