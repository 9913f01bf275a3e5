//! How many bits of a 16-bit value are in use.

use std::ops::RangeInclusive;

use cagfuzz_core::{Error, Result, advice};

pub(crate) const DEPTHS: RangeInclusive<u8> = 8..=FULL;
pub(crate) const FULL: u8 = 16;

/// The value that is white at this depth.
pub(crate) fn white(bits: u8) -> u32 {
    (1 << bits) - 1
}

/// What some 16-bit values show about their depth.
#[derive(Clone, Copy, Default)]
pub(crate) struct Values {
    peak: u32,
    /// Bytes that were widened to 16 bits are all multiples of 257, however dark they are.
    is_finer_than_bytes: bool,
}

impl Values {
    pub(crate) fn of(value: u32) -> Self {
        Self { peak: value, is_finer_than_bytes: !value.is_multiple_of(257) }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let is_finer_than_bytes = self.is_finer_than_bytes || other.is_finer_than_bytes;
        Self { peak: self.peak.max(other.peak), is_finer_than_bytes }
    }

    /// The least of the usual depths that holds them.
    pub(crate) fn depth(self) -> u8 {
        [8, 10, 12, 14].into_iter().find(|&bits| self.peak <= white(bits)).unwrap_or(FULL)
    }

    /// Checks the values of a data set against the stated depth, or against the lack of one.
    pub(crate) fn check(self, stated: Option<u8>) -> Result<()> {
        let (peak, depth) = (self.peak, self.depth());
        match stated {
            Some(bits) if peak > white(bits) => Err(Error::invalid(format!(
                "has the value {peak}, which is more than {bits} bits hold"
            ))
            .advise(advice!("give {}", bit_depth = depth))),
            None if depth < FULL && self.is_finer_than_bytes => Err(Error::invalid(format!(
                "has 16-bit values that reach only {peak}, so its bit depth looks like {depth} and \
                 it would come out dark"
            ))
            .advise(advice!(
                "give {}, or {} if it is that dark",
                bit_depth = depth,
                bit_depth = FULL
            ))),
            _ => Ok(()),
        }
    }
}
