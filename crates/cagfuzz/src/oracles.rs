use cagfuzz_core::{Oracle, Result, Trials};

/// Calls it a failure when another class beats the seed's label by more than [`LabelOracle::MARGIN`].
///
/// A seed with no label takes the model's own prediction as its label, so a failure is then a
/// change of prediction.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LabelOracle {}

impl LabelOracle {
    /// Logits move by some millionths with the batch size. A finding must clear that by far, so that
    /// it still fails when run again.
    pub const MARGIN: f32 = 1e-3;
}

impl Oracle for LabelOracle {
    fn failures(&self, trials: &Trials) -> Result<Vec<bool>> {
        Ok((0..trials.rows().len()).map(|row| trials.margin(row) < -Self::MARGIN).collect())
    }
}
