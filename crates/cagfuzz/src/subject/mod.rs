//! The one place where a model meets its data, so that no job can skip the check of the two.

mod as_text;
mod data;
mod model;

use std::path::Path;

use cagfuzz_core::{Dataset, Error, Inputs, Model, Result};
use cagfuzz_data::Resize;
use cagfuzz_torch::{Device, Network};

use crate::check::{JUDGED_IMAGES, Numbering, check_numbered};
use crate::{Check, Event, OnEvent, Preprocessing};
pub use data::{DataSpec, Fit};
pub use model::ModelSpec;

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
    pub fn apply(
        self,
        model: &Network,
        data: &dyn Dataset,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Vec<String>> {
        if self == Self::NoLabels {
            return Ok(model.warnings().to_vec());
        }
        self.judge(crate::check(model, data, JUDGED_IMAGES, on_event)?)
    }

    fn judge(self, check: Check) -> Result<Vec<String>> {
        if self == Self::Required && !check.passed() {
            let causes = check.warnings.join(" ");
            return Err(Error::invalid(format!(
                "{causes} Results would mean nothing; `--force` goes on regardless"
            )));
        }
        Ok(check.warnings)
    }
}

/// A model, and its data read as it wants them.
#[non_exhaustive]
pub struct Subject {
    /// The model, with its outputs read as its data shows them to be.
    pub model: Network,
    /// The data that it is tested on.
    pub data: Box<dyn Dataset>,
    /// Its training data, if that was named.
    pub train: Option<Box<dyn Dataset>>,
    /// What is done to an image before the model sees it.
    pub preprocessing: Preprocessing,
    /// What its user should know, a sentence each.
    pub warnings: Vec<String>,
    /// All that it was read from.
    pub inputs: Inputs,
    #[cfg_attr(not(feature = "store"), expect(dead_code, reason = "only studies read it"))]
    pub(crate) resize: Resize,
    numbering: Numbering,
}

impl Subject {
    /// Opens the three, and checks the model on a sample of `data`.
    pub fn open(
        model: &ModelSpec,
        data: &DataSpec,
        train: Option<&Path>,
        checking: Checking,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let loaded = Loaded::new(model, data, device, on_event)?;
        let mut checked = |unlabelled| {
            let subject = loaded.meet(data, train, unlabelled, on_event)?;
            let check = subject.check(JUDGED_IMAGES, on_event);
            Ok((subject, check?))
        };
        let (mut subject, check) = match (checked(false), checking) {
            (Ok((_, Check { near_chance: true, warnings, .. })), Checking::NoLabels) => {
                without_labels(checked(true)?, &warnings.join(" "))
            }
            (Err(cause), Checking::NoLabels) => {
                without_labels(checked(true)?, &format!("{cause}."))
            }
            (outcome, _) => outcome?,
        };
        subject.warnings.extend(checking.judge(check)?);
        subject.warnings.iter().for_each(|warning| on_event(Event::Warning(warning)));
        Ok(subject)
    }

    /// Opens the two, and runs the model on all of `data`. The verdict is the one that [`open`](Self::open) comes to.
    pub fn diagnose(
        model: &ModelSpec,
        data: &DataSpec,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<(Self, Check)> {
        let subject =
            Loaded::new(model, data, device, on_event)?.meet(data, None, false, on_event)?;
        let mut check = subject.check(subject.data.len(), on_event)?;
        check.warnings.splice(0..0, subject.warnings.clone());
        Ok((subject, check))
    }

    fn check(&self, images: usize, on_event: &mut OnEvent<'_>) -> Result<Check> {
        check_numbered(&self.model, self.data.as_ref(), images, &self.numbering, on_event)
    }
}

fn without_labels((mut subject, mut check): (Subject, Check), cause: &str) -> (Subject, Check) {
    check.warnings.retain(|warning| warning != crate::check::NO_LABELS);
    subject.warnings.push(format!("The labels are not needed, and are left out: {cause}"));
    (subject, check)
}

/// A model that has not met its data yet.
struct Loaded<'a> {
    spec: &'a ModelSpec,
    network: Network,
    fit: Fit,
    warning: Option<String>,
}

impl<'a> Loaded<'a> {
    fn new(
        spec: &'a ModelSpec,
        data: &DataSpec,
        device: Device,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let ((network, resize), warning) = match spec.load(device, on_event) {
            Err(Error::UnknownInputShape(_)) => {
                let shape = data.open(&Fit { unlabelled: true, ..Fit::default() })?.shape();
                let warning = format!(
                    "The model does not record its input size, so the data's {shape} is used; --input-shape sets another."
                );
                (
                    ModelSpec { input_shape: Some(shape), ..spec.clone() }
                        .load(device, on_event)?,
                    Some(warning),
                )
            }
            loaded => (loaded?, None),
        };
        let names = network.class_names().to_vec();
        let fit = Fit { resize, names, ..Fit::new(Some(network.input_shape())) };
        Ok(Self { spec, network, fit, warning })
    }

    fn meet(
        &self,
        spec: &DataSpec,
        train: Option<&Path>,
        unlabelled: bool,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Subject> {
        let fit = Fit { unlabelled, ..self.fit.clone() };
        let train = train.map(|path| spec.open_other(path, &fit)).transpose()?;
        let fit = train.as_deref().into_iter().fold(fit, Fit::like);
        let data = spec.open(&fit)?;
        let sets = || train.iter().chain([&data]);
        let model = model::with_scores_read(&self.network, data.as_ref(), on_event)?;
        Ok(Subject {
            preprocessing: Preprocessing::of(&model, Some(spec.resize_for(&fit))),
            warnings: self
                .warning
                .iter()
                .chain(sets().flat_map(|set| set.notes()))
                .cloned()
                .collect(),
            inputs: sets().flat_map(|set| set.paths()).chain([self.spec.file.clone()]).collect(),
            resize: spec.resize_for(&fit),
            numbering: Numbering {
                offset: spec.label_offset,
                listed: spec.classes.is_some(),
                lists: dirs::cache_dir().map(|cache| cache.join("cagfuzz/classes")),
            },
            model,
            data,
            train,
        })
    }
}
