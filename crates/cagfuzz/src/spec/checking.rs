//! Whether a job goes on after its check.

use cagfuzz_core::{Advice, Dataset, Error, Model, Result, advice};

use super::host::Host;
use crate::check::JUDGED_IMAGES;

/// What becomes of a set-up that fails its [check](crate::check).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checking {
    /// It is refused.
    Required,
    /// It goes on, with a warning.
    Forced,
    /// The job needs no labels, so any that the model does not bear out are left out.
    NoLabels,
}

impl Checking {
    /// `Forced` if the user has said so, and else `Required`.
    pub fn unless(force: bool) -> Self {
        if force { Self::Forced } else { Self::Required }
    }

    /// Checks `model` on `data`, and returns what there is to warn of.
    pub(super) fn apply(
        self,
        model: &dyn Model,
        data: &dyn Dataset,
        host: &mut Host<'_>,
    ) -> Result<Vec<String>> {
        if self == Self::NoLabels {
            return Ok(model.warnings().to_vec());
        }
        host.stage("Checking the set-up");
        let check = crate::check(model, data, JUDGED_IMAGES, host.on_event)?;
        self.settle(&check.warnings, check.advice(), host)
    }

    /// The refusal of a set-up whose check has `advice`, or else its warnings.
    pub(super) fn settle(
        self,
        warnings: &[String],
        advice: Option<Advice>,
        host: &Host<'_>,
    ) -> Result<Vec<String>> {
        match advice {
            Some(advice) if self == Self::Required => {
                let causes = format!("the set-up fails its check. {}", warnings.join(" "));
                let refusal = Error::invalid(causes.trim_end_matches(['.', ' '])).advise(advice);
                Err(refusal.advise(advice!(
                    "results would mean nothing, but {} goes on regardless",
                    force = true
                )))
            }
            advice => Ok(warnings.iter().cloned().chain(advice.map(|own| host.say(own))).collect()),
        }
    }
}
