use std::any::Any;

use cagfuzz_core::{Activations, Coverage, Fingerprint, Layout, Result};

use crate::checks::check_batch;
use crate::stored::{Reader, Writer};

/// What a [`Tracker`](super::Tracker) remembers for one kind of criterion. No error changes it.
pub(super) trait State: Any + Send + Sync {
    fn name(&self) -> String;

    fn definition(&self) -> String;

    fn layout(&self) -> &Layout;

    fn profile_fingerprint(&self) -> Option<Fingerprint> {
        None
    }

    fn coverage(&self) -> Coverage;

    fn layer_coverage(&self, layer: usize) -> Option<Coverage>;

    /// Of a batch that has been checked.
    fn gains(&self, batch: &Activations<'_>) -> Result<Vec<f64>>;

    /// Of a batch that has been checked.
    fn commit(&mut self, batch: &Activations<'_>) -> Result<Vec<f64>>;

    /// Of a batch that has not been checked.
    fn add(&mut self, batch: &Activations<'_>) -> Result<()> {
        check_batch(self.layout(), batch)?;
        self.commit(batch).map(drop)
    }

    fn write(&self, writer: &mut Writer);

    /// Takes in what a state of the same criterion wrote, in place of its own or merged with it.
    fn read(&mut self, reader: &mut Reader<'_>, merge: bool) -> Result<()>;
}
