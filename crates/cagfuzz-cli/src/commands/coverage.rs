use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use cagfuzz::coverage::CriterionSpec;
use cagfuzz::data::{ActivationReader, Channels};
use cagfuzz::{Checking, Claim, Criteria, Error, Inputs, Preprocessing, Result, Subject, Survey};
use clap::Args;

use super::coverage_report::{Measured, report};
use crate::Common;
use crate::args::{DataArgs, ForceArg, ModelArgs};
use crate::ui::{Report, Ui};

#[derive(Args)]
#[command(
    mut_arg("model", |arg| arg.required(false).required_unless_present("activations")),
    mut_arg("data", |arg| arg.required(false).required_unless_present("activations")),
    mut_group("ModelArgs", |group| group.args(["model", "arch", "input_shape", "output", "scores", "mean", "std", "bgr", "rgb"])),
)]
pub(crate) struct Coverage {
    /// nc, kmnc, nbc, snac, tknc, tknp, lsc, dsc, mdsc, cluster or nlc, with settings as in
    /// nc:threshold=0.5,scale=pooled. Give as many as you like
    #[arg(long, required = true, num_args = 1.., value_name = "SPEC", value_parser = as_typed)]
    criterion: Vec<(String, CriterionSpec)>,
    /// The model's training data, which kmnc, nbc, snac and surprise need
    #[arg(long, value_name = "T")]
    train: Option<PathBuf>,
    /// Take every element of a layer's output as a neuron, not each channel's mean
    #[arg(long)]
    every_element: bool,
    /// Show each layer's coverage too
    #[arg(long)]
    by_layer: bool,
    /// Write a CSV file that ranks the inputs by each criterion, and marks which to keep
    #[arg(long, value_name = "F")]
    out: Option<PathBuf>,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    model: Option<ModelArgs>,
    #[command(flatten)]
    data: Option<DataArgs>,
    #[command(flatten)]
    files: FileArgs,
}

#[derive(Args)]
#[command(next_help_heading = "From any framework, in place of --model and --data")]
#[group(conflicts_with_all = ["ModelArgs", "DataArgs", "train"])]
struct FileArgs {
    /// An .npz file with one array a layer, one row an input, and for surprise `predicted`
    #[arg(long, value_name = "A")]
    activations: Option<PathBuf>,
    /// The same for the training data
    #[arg(long, value_name = "B")]
    train_activations: Option<PathBuf>,
    /// Where unpooled arrays have their channels: first or last [default: last with three axes, else first]
    #[arg(long, value_name = "WHERE")]
    channels: Option<Channels>,
}

/// What was measured, and where its ranking goes.
struct Taken {
    criteria: Criteria,
    survey: Survey,
    skipped: usize,
    preprocessing: Option<Preprocessing>,
    out: Option<Claim>,
}

fn as_typed(text: &str) -> Result<(String, CriterionSpec)> {
    Ok((text.to_owned(), text.parse()?))
}

impl Coverage {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let (mut typed, mut specs) = (Vec::new(), Vec::new());
        for (text, spec) in &self.criterion {
            if !typed.contains(text) {
                typed.push(text.clone());
                specs.push(spec.clone());
            }
        }
        self.check_ranking(&specs, ui)?;
        let Taken { criteria, survey, skipped, preprocessing, out } =
            match (&self.files.activations, &self.model, &self.data) {
                (Some(path), ..) => self.of_files(path, &specs, ui)?,
                (None, Some(model), Some(data)) => {
                    self.of_model(model, data, &specs, common, ui)?
                }
                _ => return Err(Error::invalid("give --model and --data, or --activations")),
            };
        if let count @ 1.. = survey.of_unknown_class() {
            ui.warn(format_args!(
                "{count} input(s) were given a class that no training input was, so their surprise is infinite and in no bucket."
            ));
        }
        out.iter().for_each(|out| ui.writing(out));
        let kept = out.map(|mut out| out.write(|path| survey.write_ranking(path))).transpose()?;
        let ranking = self.out.as_deref().zip(kept);
        let (profile, every_element) = (criteria.profile(), self.every_element);
        let measured = Measured { typed, survey, profile, skipped, every_element, ranking };
        Ok(preprocessing.iter().fold(report(&measured, self.by_layer), Report::stating))
    }

    fn check_ranking(&self, specs: &[CriterionSpec], ui: &mut Ui) -> Result<()> {
        if let Some(spec) = specs.iter().find(|spec| self.out.is_some() && !spec.ranks_inputs()) {
            let cause = format!("{spec} scores a whole set, so it ranks no inputs");
            if !specs.iter().any(CriterionSpec::ranks_inputs) {
                return Err(Error::invalid(format!(
                    "{cause}; add another criterion, or drop --out"
                )));
            }
            ui.warn(format_args!("{cause}."));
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
        model: &ModelArgs,
        data: &DataArgs,
        specs: &[CriterionSpec],
        common: &Common,
        ui: &mut Ui,
    ) -> Result<Taken> {
        check_training(specs, self.train.as_deref(), "--train")?;
        // Labels serve only to check the set-up.
        let checking = if self.force.force { Checking::NoLabels } else { Checking::Required };
        let Subject { model, data: images, train, preprocessing, inputs, .. } =
            model.open_with(data, self.train.as_deref(), checking, common.device, ui)?;
        let out = self.claim(inputs)?;
        let model = if self.every_element { model.with_every_element() } else { model };
        let train = train.as_deref().unwrap_or(images.as_ref());
        let criteria =
            Criteria::prepare(specs, &model, train, &mut |event| ui.reading("Profiling", event))?;
        let survey = self.survey(&criteria, specs)?;
        let survey = survey
            .of_model(&model, images.as_ref(), &mut |event| ui.reading("Measuring", event))?;
        if survey.inputs() == 0 {
            return Err(Error::file(&data.data, "has no image that can be read"));
        }
        let skipped = images.len() - survey.inputs();
        Ok(Taken { criteria, survey, skipped, preprocessing: Some(preprocessing), out })
    }

    fn of_files(&self, path: &Path, specs: &[CriterionSpec], ui: &mut Ui) -> Result<Taken> {
        let out = self
            .claim([path].into_iter().chain(self.files.train_activations.as_deref()).collect())?;
        let train =
            check_training(specs, self.files.train_activations.as_deref(), "--train-activations")?;
        let mut reader = ActivationReader::new();
        if let Some(channels) = self.files.channels {
            reader = reader.channels(channels);
        }
        if self.every_element {
            reader = reader.every_element();
        }
        let test = reader.open(path, &mut |warning| ui.warn(warning))?;
        let mut profile = CriterionSpec::profile(specs, test.layout())?;
        if let Some(path) = train {
            let train = reader.layout(test.layout()).open(path, &mut |warning| ui.warn(warning))?;
            profile.add(&train).map_err(|cause| Error::file(path, cause))?;
        }
        let criteria = Criteria::from(profile);
        let survey = self.survey(&criteria, specs)?.of_activations(&test);
        let survey = survey.map_err(|cause| Error::file(path, cause))?;
        Ok(Taken { criteria, survey, skipped: 0, preprocessing: None, out })
    }
}

/// The training data if a criterion needs it. The test set cannot stand in: it never leaves its own range.
fn check_training<'a>(
    specs: &[CriterionSpec],
    given: Option<&'a Path>,
    flag: &str,
) -> Result<Option<&'a Path>> {
    let needy = specs.iter().find(|spec| spec.needs_training_data());
    let missing =
        |spec| Error::invalid(format!("{spec} needs the model's training data; give {flag}"));
    needy.map(|spec| given.ok_or_else(|| missing(spec))).transpose()
}
