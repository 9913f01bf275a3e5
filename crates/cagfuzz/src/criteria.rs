use cagfuzz_core::{Dataset, Feedback, Layout, Model, Result};
use cagfuzz_coverage::{CriterionSpec, Profile, Tracker};

use crate::passes::for_each_tapped;
use crate::{Event, OnEvent};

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

/// Each neuron's range on all of `data`, which should be the model's training data.
pub fn profile(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Profile> {
    let mut profile = Profile::new(&layout_of(model)?);
    fill_profile(&mut profile, model, data, on_event)?;
    Ok(profile)
}

/// The model's layers, marked as its own so that coverage state cannot pass to another model.
fn layout_of(model: &dyn Model) -> Result<Layout> {
    let layout = model.layout()?;
    let fingerprint = layout.model().unwrap_or_else(|| model.fingerprint());
    Ok(layout.with_model(fingerprint))
}

fn fill_profile(
    profile: &mut Profile,
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<()> {
    profile.check_room(data.len())?;
    on_event(Event::Stage("Profiling"));
    for_each_tapped(model, data, on_event, |_, activations| profile.add(activations))
}
