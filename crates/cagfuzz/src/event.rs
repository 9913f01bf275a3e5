use cagfuzz_core::Skipped;

/// Hears what a long job is doing. The library itself never prints.
pub type OnEvent<'a> = dyn FnMut(Event<'_>) + 'a;

/// Something that a user may want to be told.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An image could not be read and was left out.
    Skipped(&'a Skipped),
    /// Something to know about a model or its data, in a sentence.
    Warning(&'a str),
    /// More of a model's weights have arrived.
    #[non_exhaustive]
    Downloading {
        /// Bytes so far.
        received: u64,
        /// Bytes in all, if that is known.
        total: Option<u64>,
    },
    /// A pass over a data set has moved on.
    #[non_exhaustive]
    Reading {
        /// Images done, or seeds found.
        done: usize,
        /// How many are wanted.
        total: usize,
    },
    /// A check is trying other set-ups, because the model did poorly.
    #[non_exhaustive]
    Diagnosing {
        /// Set-ups tried.
        done: usize,
        /// The most that will be.
        total: usize,
    },
    /// A step of training has been taken.
    #[non_exhaustive]
    Training {
        /// Steps done.
        step: usize,
        /// Steps in all.
        steps: usize,
        /// The mean cross-entropy of its batch.
        loss: f32,
    },
    /// A study has come to its next model.
    #[non_exhaustive]
    Studying {
        /// Its data set, family and variant.
        name: &'a str,
        /// Models done.
        done: usize,
        /// Models in all.
        total: usize,
    },
    /// A round of a campaign has ended.
    Round(Progress),
}

/// How far a campaign has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress {
    /// Queries spent.
    pub queries: usize,
    /// Seeds in the campaign.
    pub seeds: usize,
    /// Seeds with at least one finding.
    pub broken_seeds: usize,
}
