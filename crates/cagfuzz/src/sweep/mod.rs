//! Accuracy under each condition, at each severity.
//!
//! ```no_run
//! # fn sweep(model: &dyn cagfuzz::Model, data: &dyn cagfuzz::Dataset) -> cagfuzz::Result<()> {
//! let swept = cagfuzz::Sweep::new(model, data, "fog,low_light".parse()?).run(&mut |_| {})?;
//! for cell in swept.summary().scores.conditions {
//!     println!("{} at {}: {} right", cell.name, cell.amount, cell.accuracy.correct);
//! }
//! # Ok(()) }
//! ```

mod boxes;
mod example;
mod folder;
mod pairs;
mod record;
mod report;
mod requirement;
mod runner;
mod significance;
mod slices;
mod summary;
mod wording;

use std::collections::BTreeMap;

use cagfuzz_core::{Dataset, Error, Model, Result, advice};
use cagfuzz_transforms::{Conditions, MAX_SEVERITY};

use crate::passes::check_fit;
use crate::{OnEvent, Setup, Shard, Share};
pub use boxes::{Curves, Part};
pub use folder::SweepFolder;
pub use pairs::{Pair, Rival, WorseImage};
use record::Plan;
pub use record::Swept;
pub(crate) use requirement::parse_share;
pub use requirement::{Requirement, Ruling};
pub use runner::key;
pub use slices::Slice;
pub use summary::{Cell, Harm, Scores, Summary};

const MAX_SEVERITIES: usize = 101;

/// Runs every image of a data set, clean and under each condition at each severity.
#[must_use]
pub struct Sweep<'a> {
    /// The one under test comes first.
    models: Vec<(String, &'a dyn Model)>,
    data: &'a dyn Dataset,
    data_name: String,
    conditions: Conditions,
    severities: Vec<f32>,
    by: Vec<String>,
    requirements: Vec<Requirement>,
    random_seed: u64,
    shard: Shard,
}

impl<'a> Sweep<'a> {
    /// At severities 1 to 5.
    pub fn new(model: &'a dyn Model, data: &'a dyn Dataset, conditions: Conditions) -> Self {
        Self {
            models: vec![("the model".into(), model)],
            data,
            data_name: "the data".into(),
            conditions: crate::detection::suited(conditions, data),
            severities: vec![1.0, 2.0, 3.0, 4.0, 5.0],
            by: Vec::new(),
            requirements: Vec::new(),
            random_seed: 0,
            shard: Shard::WHOLE,
        }
    }

    /// Sets what results call the model and the data.
    pub fn named(mut self, model: impl Into<String>, data: impl Into<String>) -> Self {
        (self.models[0].0, self.data_name) = (model.into(), data.into());
        self
    }

    /// Sets the severities, each from 0 to 5.
    pub fn severities(self, severities: &[f32]) -> Self {
        Self { severities: in_order(severities), ..self }
    }

    /// Adds another model, which is given the same pixels.
    pub fn against(mut self, name: impl Into<String>, model: &'a dyn Model) -> Self {
        self.models.push((name.into(), model));
        self
    }

    /// Adds a column to slice by, or `class`. With none, the class and every column with few values are used.
    pub fn by(mut self, column: impl Into<String>) -> Self {
        self.by.push(column.into());
        self
    }

    /// Adds something that the model must meet.
    pub fn require(mut self, requirement: Requirement) -> Self {
        self.requirements.push(requirement);
        self
    }

    /// Sets the number that the conditions' random parts derive from.
    pub fn random_seed(self, random_seed: u64) -> Self {
        Self { random_seed, ..self }
    }

    /// Takes only a part of the images, for [`Swept::merge`] to join.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// Runs it, and writes nothing.
    pub fn run(&self, on_event: &mut OnEvent<'_>) -> Result<Swept> {
        self.run_with(Setup::new(), on_event)
    }

    pub(crate) fn run_with(&self, setup: Setup, on_event: &mut OnEvent<'_>) -> Result<Swept> {
        let mut swept = Swept::new(self.plan(setup)?);
        self.fill(&mut swept, on_event, &mut |_, _| Ok(()))?;
        Ok(swept)
    }

    /// Finds the mistakes in its settings.
    pub fn check(&self) -> Result<()> {
        self.plan(Setup::new()).map(drop)
    }

    fn plan(&self, mut setup: Setup) -> Result<Plan> {
        check_levels(&self.conditions, &self.severities)?;
        self.models.iter().try_for_each(|(_, model)| check_fit(*model, self.data))?;
        let (data, model) = (self.data, self.models[0].1);
        let unlabelled = (0..data.len()).filter(|&index| !self.has_label(index)).count();
        let labelled = unlabelled < data.len();
        if !labelled && self.models.len() > 1 {
            return Err(advice!(
                "the images have no labels, which {} needs to tell the better model",
                against
            )
            .error());
        } else if labelled && unlabelled > 0 {
            setup.warnings.push(format!("{unlabelled} images have no label, and are left out."));
        }
        let name = |class| {
            let name =
                data.class_name(class).or(model.class_names().get(class).map(String::as_str));
            Some((class, name?.to_owned()))
        };
        let amounts = self.conditions.all().iter().map(|own| {
            let amounts =
                self.severities.iter().map(|&severity| own.amount(data.shape(), severity));
            (own.name().to_owned(), amounts.collect())
        });
        let plan = Plan {
            format: record::FORMAT,
            setup,
            models: self.models.iter().map(|(name, _)| name.clone()).collect(),
            data: self.data_name.clone(),
            shard: self.shard,
            images: self.blocks(labelled).iter().map(Vec::len).sum(),
            labelled,
            least_score: model.least_score(),
            class_names: BTreeMap::from_iter((0..model.classes()).filter_map(name)),
            conditions: amounts.collect(),
            severities: self.severities.clone(),
            by: self.by.clone(),
            requirements: self.requirements.clone(),
        };
        plan.check((0..data.len()).map(|index| data.sample(index))).map(|()| plan)
    }
}

/// From mild to severe, each once.
pub(crate) fn in_order(severities: &[f32]) -> Vec<f32> {
    let mut severities = Vec::from_iter(severities.iter().map(|severity| severity + 0.0));
    severities.sort_by(f32::total_cmp);
    severities.dedup();
    severities
}

pub(crate) fn check_levels(conditions: &Conditions, severities: &[f32]) -> Result<()> {
    if let Some(wrong) = severities.iter().find(|own| !(0.0..=MAX_SEVERITY).contains(*own)) {
        Err(Error::invalid(format!("a severity is from 0 to 5, not {wrong}"))
            .advise(advice!("correct {}", severities)))
    } else if !(1..=MAX_SEVERITIES).contains(&severities.len()) {
        Err(Error::invalid(format!("give from 1 to {MAX_SEVERITIES} severities")))
    } else if conditions.all().is_empty() {
        Err(Error::invalid("name at least one condition"))
    } else {
        Ok(())
    }
}
