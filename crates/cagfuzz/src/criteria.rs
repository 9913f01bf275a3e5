use cagfuzz_core::{Dataset, Feedback, Model, Result};
use cagfuzz_coverage::{CriterionSpec, Profile, Tracker};

use crate::OnEvent;
use crate::measure::{fill_profile, layout_of};

/// Coverage criteria for one model, with whatever they need from its training data.
#[derive(Debug)]
pub struct Criteria {
    profile: Profile,
}

impl Criteria {
    /// Runs `model` on `train`, once, if any of `specs` needs that.
    pub fn prepare(
        specs: &[CriterionSpec],
        model: &dyn Model,
        train: &dyn Dataset,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let mut profile = CriterionSpec::profile(specs, &layout_of(model)?)?;
        if specs.iter().any(CriterionSpec::needs_training_data) {
            fill_profile(&mut profile, model, train, on_event)?;
        }
        Ok(Self { profile })
    }

    /// What was learnt from the training data. `Criteria::from` takes a saved one back.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// One of the prepared criteria, having covered nothing yet.
    pub fn tracker(&self, spec: &CriterionSpec) -> Result<Tracker> {
        spec.build(&self.profile)
    }

    /// The same as a guide for a campaign.
    pub fn guide(&self, spec: &CriterionSpec) -> Result<Box<dyn Feedback>> {
        Ok(Box::new(self.tracker(spec)?))
    }
}

impl From<Profile> for Criteria {
    fn from(profile: Profile) -> Self {
        Self { profile }
    }
}
