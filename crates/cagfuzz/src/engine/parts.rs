use cagfuzz_core::{Dataset, Error, Generator, Model, Oracle, Result, Scheduler};
use cagfuzz_features::Gate;

use super::examiner::Examiner;
use super::feedbacks::Feedbacks;
use crate::clock::Clock;
use crate::passes::{check_fit, check_shape};

/// What a search is made of. Any part may be a user's own, so its answers are checked before they are used.
pub(crate) struct Parts<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) data: &'a dyn Dataset,
    pub(crate) gate: Gate,
    pub(crate) generators: Vec<Box<dyn Generator + 'a>>,
    pub(crate) feedbacks: Feedbacks<'a>,
    pub(crate) scheduler: Box<dyn Scheduler + 'a>,
    pub(crate) oracle: Box<dyn Oracle + 'a>,
}

impl Parts<'_> {
    pub(crate) fn check(&self) -> Result<()> {
        if self.generators.is_empty() {
            return Err(Error::invalid("a campaign needs at least one generator"));
        }
        let names: Vec<_> = self.generators.iter().map(|generator| generator.name()).collect();
        if let Some(twice) = (0..names.len()).find(|&n| names[..n].contains(&names[n])) {
            return Err(Error::invalid(format!("two generators are named `{}`", names[twice])));
        }
        if self.oracle.uses_labels() {
            check_fit(self.model, self.data)
        } else {
            check_shape(self.model, self.data)
        }
    }

    pub(super) fn examiner<'e>(&'e self, clock: &'e Clock) -> Examiner<'e> {
        let tapped = self.feedbacks.need_taps();
        Examiner { model: self.model, oracle: self.oracle.as_ref(), clock, tapped }
    }
}
