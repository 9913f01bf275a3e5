//! The models that a run's findings are put to: the one that it tested, or another.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::{Error, Model, Result, Scores, advice};
use cagfuzz_features::Architecture;

use crate::spec::checking::Checking;
use crate::spec::companion::Companion;
use crate::spec::data::DataSpec;
use crate::spec::detector::Unmet;
use crate::spec::fields::{Field, settings};
use crate::spec::host::{Common, Host};
use crate::spec::lent::Lent;
use crate::spec::model::ModelSpec;
use crate::spec::subject::for_classifiers;
use crate::spec::values::required;
use crate::{Results, RunFolder, Setup};

settings! {
    /// A stored run, and how to open a model for it where the model's own settings do not say.
    pub struct StoredRun {
        /// The run's folder.
        run: PathBuf,
        /// See [`ModelSpec::arch`].
        arch: Option<Architecture>,
        /// See [`ModelSpec::output`].
        output: Option<usize>,
        /// See [`ModelSpec::scores`].
        scores: Option<Scores>,
        /// See [`ModelSpec::mean`].
        mean: Vec<f32>,
        /// See [`ModelSpec::std`].
        std: Vec<f32>,
        /// See [`ModelSpec::bgr`].
        bgr: bool,
    }
}

/// The run in `folder`, unless it is a detector's.
pub(super) fn run_of_classifier(folder: &Path) -> Result<(Setup, Results)> {
    let (setup, results) = RunFolder::read(folder)?;
    if results.summary().is_of_detector() { Err(for_classifiers()) } else { Ok((setup, results)) }
}

impl StoredRun {
    pub(super) fn load_any(&self) -> Result<(Setup, Results)> {
        RunFolder::read(required("run", &self.run)?)
    }

    /// The same, for a job that takes no detector's run.
    pub(super) fn load(&self) -> Result<(Setup, Results)> {
        run_of_classifier(required("run", &self.run)?)
    }

    /// Opens `model`, or else the one that the run tested, and checks it on the run's seeds.
    ///
    /// With no normalisation in settings or in its file, it takes that of the run's.
    pub(super) fn open(
        &self,
        model: Option<&Companion>,
        (setup, results): &(Setup, Results),
        checking: Checking,
        common: &Common,
        host: &mut Host<'_>,
    ) -> Result<Arc<dyn Model>> {
        let mut tested = ModelSpec::default();
        tested.read("", &mut setup.spec().clone(), Path::new(""))?;
        let mut spec = match model {
            Some(model) => model.0.clone(),
            #[cfg(feature = "demo")]
            None if setup.spec().get("job").is_some_and(|job| job == "demo") => {
                ModelSpec::custom(crate::demo::model(common.device)?)
            }
            None if tested.file == Path::new("")
                || tested.file.to_string_lossy().starts_with(Lent::PREFIX) =>
            {
                return Err(Error::file(&self.run, "does not say where its model is")
                    .advise(advice!("give {}", model)));
            }
            None if !tested.file.exists() && tested.hub_name().is_none() => {
                let advice = advice!("that was the run's model, so give {} where it is now", model);
                return Err(Error::file(&tested.file, "is gone").advise(advice));
            }
            None => tested.clone(),
        };
        if model.is_none() || !spec.normalizes() {
            if !(self.mean.is_empty() && self.std.is_empty()) {
                (spec.mean, spec.std, spec.bgr) = (self.mean.clone(), self.std.clone(), false);
            }
            spec.bgr |= self.bgr;
        }
        (spec.arch, spec.output) = (spec.arch.or(self.arch), spec.output.or(self.output));
        spec.scores = spec.scores.or(self.scores);
        if results.summary().is_of_detector() {
            let mut data = DataSpec::default();
            data.read("", &mut setup.spec().clone(), Path::new(""))?;
            spec.confidence = spec.confidence.or(tested.confidence);
            let unmet = Unmet::open(&spec, common.device, host)?;
            let data = if spec.file == tested.file { data } else { unmet.numbering(&data) };
            return Ok(Arc::new(unmet.meet(
                results.shape(),
                &results.record.class_names,
                &data,
            )?));
        }
        let checking =
            if results.summary().oracle == "label" { checking } else { Checking::NoLabels };
        Companion(spec).open(
            (&tested, results.classes()),
            &results.seed_data()?,
            checking,
            common.device,
            host,
        )
    }
}
