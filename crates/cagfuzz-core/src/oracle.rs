use crate::{Result, Trials};

/// Decides what counts as a failure.
pub trait Oracle: Send + Sync {
    /// The name that it is reported under.
    fn name(&self) -> &str;

    /// Whether a seed's class is its label in the data. If not, it is whatever the model says of it.
    fn uses_labels(&self) -> bool {
        true
    }

    /// One judgement a row. An image that fails as it is does not become a seed.
    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>>;
}

/// What an oracle makes of one image.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Judgement {
    /// How far it is from failing, in logits. Guides and searches push this down.
    pub margin: f32,
    /// The classes that other models gave it, if the oracle asked any.
    pub others: Vec<usize>,
}

impl Judgement {
    /// Logits move by some millionths with the batch size. A failure must clear that by far, so that
    /// it still fails when run again.
    pub const CLEARANCE: f32 = 1e-3;

    /// An image that is `margin` from failing.
    pub fn new(margin: f32) -> Self {
        Self { margin, others: Vec::new() }
    }

    /// Adds the classes that other models gave it.
    #[must_use]
    pub fn with_others(self, others: Vec<usize>) -> Self {
        Self { others, ..self }
    }

    /// Whether its margin is below 0 by more than [`CLEARANCE`](Self::CLEARANCE).
    pub fn fails(&self) -> bool {
        self.margin < -Self::CLEARANCE
    }
}
