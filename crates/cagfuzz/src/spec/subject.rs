//! The one place where a model meets its data, so that no job can skip the check of the two.

use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{Dataset, Error, Inputs, Model, Result, advice};
use cagfuzz_data::{Resize, holds_boxes};
#[cfg(feature = "torch")]
use cagfuzz_torch::Network;

use super::checking::Checking;
use super::data::{DataSpec, Fit};
use super::detector::Unmet;
use super::host::Host;
use super::model::{ModelSpec, Opened};
use crate::check::{JUDGED_IMAGES, NO_LABELS, Numbering, check_numbered};
use crate::detection::Precision;
use crate::detection::check::Verdict;
use crate::detection::detector::Detector;
use crate::device::Device;
use crate::{Check, Preprocessing, Share};

/// A model, and its data read as it wants them.
#[non_exhaustive]
pub struct Subject {
    /// The model, with its outputs read as its data shows them to be.
    pub model: Arc<dyn Model>,
    /// The data that it is tested on.
    pub data: Box<dyn Dataset>,
    /// Its training data, if that was named.
    pub train: Option<Box<dyn Dataset>>,
    /// How images of another size are made to fit.
    pub resize: Resize,
    /// What its user should know, a sentence each.
    pub warnings: Vec<String>,
    /// All that it was read from.
    pub inputs: Inputs,
    /// Its accuracy on the images that its check took, if they have labels.
    pub clean: Option<Share>,
    /// The same for a detector.
    pub precision: Option<Precision>,
    #[cfg(feature = "torch")]
    network: Option<Network>,
    numbering: Numbering,
}

impl Subject {
    /// As [`open`](Self::open), for a job that takes detectors too.
    pub(super) fn open_any(
        model: &ModelSpec,
        data: &DataSpec,
        train: Option<&Path>,
        checking: Checking,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        if !holds_boxes(&data.path) {
            return Self::open(model, data, train, checking, device, host);
        }
        let (mut subject, _, verdict) = Self::of_detector(model, data, train, device, host)?;
        subject.warnings.extend(checking.settle(&verdict.warnings, verdict.advice, host)?);
        host.warn(&subject.warnings);
        Ok(subject)
    }

    /// Opens a detector and its data, and gives the verdict on them.
    pub(super) fn of_detector(
        model: &ModelSpec,
        spec: &DataSpec,
        train: Option<&Path>,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<(Self, Detector, Verdict)> {
        host.stage("Checking the set-up");
        let unmet = Unmet::open(model, device, host)?;
        let (shape, resize) = unmet.fit();
        let fit = Fit { shape, resize: Some(resize), ..Fit::default() };
        let data = spec.open(&fit)?;
        let train = train
            .map(|path| DataSpec { image_folder: None, ..spec.clone() }.open_other(path, &fit))
            .transpose()?;
        if train.as_ref().is_some_and(|own| own.box_classes().is_none()) {
            return Err(advice!("{} needs boxes, as {} has", train, data).error());
        }
        let (detector, verdict) = unmet.checked(data.as_ref(), spec, host)?;
        let sets = || train.iter().chain([&data]);
        let subject = Self {
            model: Arc::new(detector.clone()),
            resize: spec.resize_for(&fit),
            warnings: sets().flat_map(|set| set.notes()).cloned().collect(),
            inputs: sets().flat_map(|set| set.paths()).chain([model.file.clone()]).collect(),
            clean: None,
            precision: Some(verdict.precision),
            #[cfg(feature = "torch")]
            network: None,
            numbering: Numbering::default(),
            data,
            train,
        };
        Ok((subject, detector, verdict))
    }

    /// Opens a classifier and its data, and checks it on a sample of `data`.
    pub fn open(
        model: &ModelSpec,
        data: &DataSpec,
        train: Option<&Path>,
        checking: Checking,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        if holds_boxes(&data.path) {
            return Err(for_classifiers());
        }
        let loaded = Loaded::new(model, data, device, host)?;
        let mut checked = |unlabelled| {
            let subject = loaded.meet(data, train, unlabelled, host)?;
            let check = subject.check(JUDGED_IMAGES, host);
            Ok::<_, Error>((subject, check?))
        };
        let (left_out, (mut subject, mut check)) = match (checked(false), checking) {
            (Ok((own, Check { near_chance: true, mut warnings, .. })), Checking::NoLabels) => {
                warnings.retain(|warning| !own.model.warnings().contains(warning));
                (Some(warnings.join(" ")), checked(true)?)
            }
            (Err(cause), Checking::NoLabels) => {
                (Some(format!("{}.", cause.root())), checked(true)?)
            }
            (outcome, _) => (None, outcome?),
        };
        if let Some(cause) = left_out {
            check.warnings.retain(|warning| warning != NO_LABELS);
            subject.warnings.push(format!("The labels are not needed, and are left out: {cause}"));
        }
        subject.clean = check
            .accuracy
            .ratio()
            .map(|_| Share::of(check.accuracy.correct, check.accuracy.labelled));
        subject.warnings.extend(checking.settle(&check.warnings, check.advice(), host)?);
        host.warn(&subject.warnings);
        Ok(subject)
    }

    /// Opens the two, and runs the model on all of `data`. The outcome is the one that [`open`](Self::open) comes to.
    pub(super) fn diagnose(
        model: &ModelSpec,
        data: &DataSpec,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<(Self, Check)> {
        let subject = Loaded::new(model, data, device, host)?.meet(data, None, false, host)?;
        let mut check = subject.check(subject.data.len(), host)?;
        check.warnings = [
            subject.warnings.clone(),
            Checking::Forced.settle(&check.warnings, check.advice(), host)?,
        ]
        .concat();
        Ok((subject, check))
    }

    /// A lent detector may hide its weights, so that only its results can tell it from another when a job is resumed.
    pub(super) fn lent_setting(&self, host: &Host<'_>) -> Option<(&'static str, String)> {
        let own = self.precision.filter(|_| host.lent.detectors.is_some())?;
        Some(("the model's check", own.to_string()))
    }

    /// What is done to an image before the model sees it.
    pub fn preprocessing(&self) -> Preprocessing {
        Preprocessing::of(self.model.as_ref(), Some(self.resize))
    }

    /// The model as libtorch runs it, for what needs its weights or its graph.
    #[cfg(feature = "torch")]
    pub fn network(&self) -> Result<&Network> {
        self.network
            .as_ref()
            .ok_or_else(|| Error::Unsupported("this needs a model from a file".into()))
    }

    fn check(&self, images: usize, host: &mut Host<'_>) -> Result<Check> {
        check_numbered(
            self.model.as_ref(),
            self.data.as_ref(),
            images,
            &self.numbering,
            host.on_event,
        )
    }
}

/// The refusal of a job that takes no detector.
pub(super) fn for_classifiers() -> Error {
    Error::Unsupported("this is for classifiers. A detector can be checked, swept, fuzzed and replayed, but not hardened, attacked or measured otherwise".into())
}

/// A model that has not met its data yet.
struct Loaded<'a> {
    spec: &'a ModelSpec,
    opened: Opened,
    warning: Option<String>,
}

impl<'a> Loaded<'a> {
    fn new(
        spec: &'a ModelSpec,
        data: &DataSpec,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        host.stage("Checking the set-up");
        let (opened, warning) = match spec.open(device, host) {
            Err(error) if matches!(error.root(), Error::UnknownInputShape(_)) => {
                let shape = data
                    .open(&Fit { unlabelled: true, lent: host.lent.clone(), ..Fit::default() })?
                    .shape();
                let way_out = host.say(advice!("{} sets another", input_shape));
                let warning = format!(
                    "The model does not record its input size, so the data's {shape} is used. {way_out}"
                );
                (
                    ModelSpec { input_shape: Some(shape), ..spec.clone() }.open(device, host)?,
                    Some(warning),
                )
            }
            loaded => (loaded?, None),
        };
        Ok(Self { spec, opened, warning })
    }

    fn meet(
        &self,
        spec: &DataSpec,
        train: Option<&Path>,
        unlabelled: bool,
        host: &mut Host<'_>,
    ) -> Result<Subject> {
        let (shape, names) =
            (Some(self.opened.model.input_shape()), self.opened.model.class_names().to_vec());
        let fit =
            Fit { shape, resize: self.opened.resize, names, unlabelled, lent: host.lent.clone() };
        let train = train.map(|path| spec.open_other(path, &fit)).transpose()?;
        let fit = train.as_deref().into_iter().fold(fit, Fit::like);
        let data = spec.open(&fit)?;
        let sets = || train.iter().chain([&data]);
        let opened = self.opened.meeting(data.as_ref(), host.on_event)?;
        Ok(Subject {
            model: opened.model,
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
            clean: None,
            precision: None,
            #[cfg(feature = "torch")]
            network: opened.network,
            data,
            train,
        })
    }
}
