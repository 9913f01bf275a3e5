use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use std::sync::Arc;

use cagfuzz_core::{Advice, Claim, Error, Inputs, Model, Result, Sample, advice};
use cagfuzz_coverage::CriterionSpec;
use cagfuzz_data::{ActivationReader, Channels};

use super::coverage_report::{Measured, report};
use crate::spec::checking::Checking;
use crate::spec::data::DataSpec;
use crate::spec::fields::{settings, write_all};
use crate::spec::host::{Common, Host};
use crate::spec::model::ModelSpec;
use crate::spec::report::Report;
use crate::spec::subject::Subject;
use crate::spec::values::as_text;
use crate::{Criteria, Preprocessing, Survey};

/// What was measured, and where its ranking goes.
struct Taken {
    criteria: Criteria,
    survey: Survey,
    skipped: usize,
    preprocessing: Option<Preprocessing>,
    out: Option<Claim>,
}

settings! {
    /// Measures the coverage of a test set, from a model and data or from activations.
    pub struct CoverageSpec {
        /// What to measure.
        criterion: Vec<NamedCriterion>,
        /// The model.
        model: ModelSpec,
        /// The images.
        data: DataSpec,
        /// The model's training data, which some criteria need.
        train: Option<PathBuf>,
        /// Whether to leave out labels that fail the check, and go on.
        force: bool,
        /// An `.npz` file of activations, in place of the model and data.
        activations: Option<PathBuf>,
        /// The same for the training data.
        train_activations: Option<PathBuf>,
        /// Where unpooled arrays have their channels.
        channels: Option<Channels>,
        /// Whether every element of a layer's output is a neuron.
        every_element: bool,
        /// Whether the text has each layer's part too.
        by_layer: bool,
        /// A CSV file that ranks the inputs.
        out: Option<PathBuf>,
    }
}

/// A criterion as it was written, which is its key in the report, and as it was read.
#[derive(Debug, Clone)]
pub struct NamedCriterion(pub String, pub CriterionSpec);

as_text!(
    false,
    NamedCriterion,
    |text: &str| text.parse().map(|spec| Self(text.into(), spec)),
    |own: &Self| own.0.clone()
);

impl CoverageSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let (mut typed, mut specs) = (Vec::new(), Vec::new());
        for NamedCriterion(text, spec) in &self.criterion {
            if !typed.contains(text) {
                typed.push(text.clone());
                specs.push(spec.clone());
            }
        }
        self.check_ranking(&specs, host)?;
        let Taken { criteria, survey, skipped, preprocessing, mut out } = match &self.activations {
            _ if specs.is_empty() => return Err(advice!("give a {}", criterion).error()),
            Some(path) if !self.describes_a_model() => self.of_files(path, &specs, host)?,
            None if self.train_activations.is_none() && self.channels.is_none() => {
                self.of_model(&specs, common, host)?
            }
            _ => {
                return Err(advice!(
                    "give either {} and {} with their settings, or {}",
                    model,
                    data,
                    activations
                )
                .error());
            }
        };
        if let count @ 1.. = survey.of_unknown_class() {
            host.warn([format!(
                "{count} input(s) were given a class that no training input was, so their surprise is infinite and in no bucket."
            )]);
        }
        let kept =
            out.as_mut().map(|out| out.write(|path| survey.write_ranking(path))).transpose()?;
        let ranking = self.out.as_deref().zip(kept);
        let (profile, every_element) = (criteria.profile(), self.every_element);
        let measured = Measured { typed, survey, profile, skipped, every_element, ranking };
        let report = out.iter().fold(report(&measured, self.by_layer), Report::writing);
        Ok(preprocessing.iter().fold(report, Report::stating))
    }

    fn describes_a_model(&self) -> bool {
        self.train.is_some()
            || write_all(&self.model) != write_all(&ModelSpec::default())
            || write_all(&self.data) != write_all(&DataSpec::default())
    }

    fn check_ranking(&self, specs: &[CriterionSpec], host: &mut Host<'_>) -> Result<()> {
        if let Some(spec) = specs.iter().find(|spec| self.out.is_some() && !spec.ranks_inputs()) {
            let cause = format!("{spec} scores a whole set, so it ranks no inputs");
            if !specs.iter().any(CriterionSpec::ranks_inputs) {
                return Err(
                    Error::invalid(cause).advise(advice!("add another criterion, or drop {}", out))
                );
            }
            host.warn([format!("{cause}.")]);
        }
        Ok(())
    }

    fn claim(&self, mut inputs: Inputs) -> Result<Option<Claim>> {
        let is_ranking = |existing: &Path| {
            let mut start = [0; Survey::RANKING_HEADER.len()];
            let read = File::open(existing).and_then(|mut file| file.read_exact(&mut start));
            read.is_ok() && start == Survey::RANKING_HEADER.as_bytes()
        };
        self.out.as_deref().map(|out| inputs.claim(out, is_ranking)).transpose()
    }

    fn survey(&self, criteria: &Criteria, specs: &[CriterionSpec]) -> Result<Survey> {
        if self.out.is_some() {
            Survey::ranking(criteria, specs)
        } else {
            Survey::new(criteria, specs)
        }
    }

    fn of_model(
        &self,
        specs: &[CriterionSpec],
        common: &Common,
        host: &mut Host<'_>,
    ) -> Result<Taken> {
        check_training(specs, self.train.as_deref(), advice!("give {}", train))?;
        // Labels serve only to check the set-up.
        let checking = if self.force { Checking::NoLabels } else { Checking::Required };
        let subject = Subject::open(
            &self.model,
            &self.data,
            self.train.as_deref(),
            checking,
            common.device,
            host,
        )?;
        let model =
            if self.every_element { with_every_element(&subject)? } else { subject.model.clone() };
        let model = model.as_ref();
        let (images, train, preprocessing) =
            (&subject.data, &subject.train, subject.preprocessing());
        let out = self.claim(subject.inputs.clone())?;
        let train = train.as_deref().unwrap_or(images.as_ref());
        let criteria = Criteria::prepare(specs, model, train, host.on_event)?;
        let survey = self.survey(&criteria, specs)?;
        host.stage("Measuring");
        let survey = survey.of_model(model, images.as_ref(), host.on_event)?;
        if survey.inputs() == 0 {
            return Err(Error::file(&self.data.path, "has no image that can be read"));
        }
        let skipped = images.len() - survey.inputs();
        Ok(Taken { criteria, survey, skipped, preprocessing: Some(preprocessing), out })
    }

    fn of_files(&self, path: &Path, specs: &[CriterionSpec], host: &mut Host<'_>) -> Result<Taken> {
        let out =
            self.claim([path].into_iter().chain(self.train_activations.as_deref()).collect())?;
        let train = check_training(
            specs,
            self.train_activations.as_deref(),
            advice!("give {}", train_activations),
        )?;
        let mut reader = ActivationReader::new();
        if let Some(channels) = self.channels {
            reader = reader.channels(channels);
        }
        if self.every_element {
            reader = reader.every_element();
        }
        let test = reader.open(path, &mut |warning| host.warn([warning]))?;
        let mut profile = CriterionSpec::profile(specs, test.layout())?;
        if let Some(path) = train {
            let train =
                reader.layout(test.layout()).open(path, &mut |warning| host.warn([warning]))?;
            profile.add(&train).map_err(|cause| Error::file(path, cause))?;
        }
        let criteria = Criteria::from(profile);
        let survey =
            self.survey(&criteria, specs)?.of_rows(&test, |row| Sample::in_file(path, row));
        let survey = survey.map_err(|cause| Error::file(path, cause))?;
        Ok(Taken { criteria, survey, skipped: 0, preprocessing: None, out })
    }
}

/// The training data if a criterion needs it. The test set cannot stand in: it never leaves its own range.
fn check_training<'a>(
    specs: &[CriterionSpec],
    given: Option<&'a Path>,
    advice: Advice,
) -> Result<Option<&'a Path>> {
    let needy = specs.iter().find(|spec| spec.needs_training_data());
    let missing =
        |spec| Error::invalid(format!("{spec} needs the model's training data")).advise(advice);
    needy.map(|spec| given.ok_or_else(|| missing(spec))).transpose()
}

#[cfg(feature = "torch")]
fn with_every_element(subject: &Subject) -> Result<Arc<dyn Model>> {
    Ok(Arc::new(subject.network()?.with_every_element()))
}

#[cfg(not(feature = "torch"))]
fn with_every_element(_: &Subject) -> Result<Arc<dyn Model>> {
    Err(crate::device::needs_libtorch("taking every element as a neuron"))
}
