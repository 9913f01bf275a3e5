use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// What one part of a campaign remembers, as bytes for a checkpoint. The default is nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State(Vec<u8>);

impl State {
    /// `value` in postcard's format, which is exact for floats and does not name its fields.
    pub fn of(value: &impl Serialize) -> Result<Self> {
        let bytes = postcard::to_stdvec(value);
        bytes.map(Self).map_err(|cause| Error::context("a state cannot be saved", cause))
    }

    /// The value that [`of`](Self::of) was given.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        match postcard::take_from_bytes(&self.0) {
            Ok((value, [])) => Ok(value),
            _ => {
                Err(Error::invalid("a saved state is damaged, or belongs to another kind of part"))
            }
        }
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Takes bytes in a format of your own.
impl From<Vec<u8>> for State {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_back_whole_or_not_at_all() {
        let state = State::of(&(300usize, vec![0.1f32, -0.0])).unwrap();
        let (count, floats): (usize, Vec<f32>) = state.read().unwrap();
        assert_eq!(
            (count, floats[0].to_bits(), floats[1].to_bits()),
            (300, 0.1f32.to_bits(), 1 << 31)
        );
        assert!(state.read::<usize>().is_err());
        assert!(State::from(state.bytes()[..5].to_vec()).read::<(usize, Vec<f32>)>().is_err());
    }
}
