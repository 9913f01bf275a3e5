use cagfuzz_core::Skipped;

/// Hears what a long job is doing. The library itself never prints.
pub type OnEvent<'a> = dyn FnMut(Event<'_>) + 'a;

/// Something that a user may want to be told.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Another part of the work has begun, which the events that follow belong to.
    Stage(&'a str),
    /// An image could not be read and was left out.
    Skipped(&'a Skipped),
    /// Something to know about a model or its data, in a sentence.
    Warning(&'a str),
    /// More of a model's weights have arrived.
    Downloading {
        /// Bytes so far.
        received: u64,
        /// Bytes in all, if that is known.
        total: Option<u64>,
    },
    /// A pass over a data set has moved on.
    Reading {
        /// Images done, or seeds found.
        done: usize,
        /// How many are wanted.
        total: usize,
    },
    /// A check is trying other set-ups, because the model did poorly.
    Diagnosing {
        /// Set-ups tried.
        done: usize,
        /// The most that will be.
        total: usize,
    },
    /// A step of training has been taken.
    Training {
        /// Steps done.
        step: usize,
        /// Steps in all.
        steps: usize,
        /// The loss on its batch: a model's cross-entropy, or an AEG's cycle error.
        loss: f32,
    },
    /// A job that goes through several models or set-ups has come to the next.
    Item {
        /// What it is called.
        name: &'a str,
        /// Those done.
        done: usize,
        /// All of them.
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
    /// The most that will be, if there is a limit.
    pub budget: Option<usize>,
    /// Seeds in the campaign.
    pub seeds: usize,
    /// Seeds with at least one finding.
    pub broken_seeds: usize,
}
