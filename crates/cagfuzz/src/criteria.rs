use cagfuzz_core::{Dataset, Feedback, Model, Result};
use cagfuzz_coverage::{CriterionSpec, Profile, Tracker};

use crate::{OnEvent, profile};

/// Coverage criteria for one model, with whatever they need from its training data.
#[derive(Debug)]
pub struct Criteria {
    profile: Profile,
}

impl Criteria {
    /// Runs `model` on `train` if any of `specs` needs that.
    pub fn prepare(
        specs: &[CriterionSpec],
        model: &dyn Model,
        train: &dyn Dataset,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let profile = if specs.iter().any(CriterionSpec::needs_training_data) {
            profile(model, train, on_event)?
        } else {
            Profile::new(&model.layout()?)
        };
        Ok(Self { profile })
    }

    /// One of the prepared criteria as a guide that has covered nothing yet.
    pub fn guide(&self, spec: &CriterionSpec) -> Result<Box<dyn Feedback>> {
        Ok(Box::new(Tracker::from(spec.build(&self.profile)?)))
    }
}
