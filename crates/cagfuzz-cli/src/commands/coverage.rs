use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use cagfuzz::coverage::CriterionSpec;
use cagfuzz::data::{ActivationReader, Channels};
use cagfuzz::{Criteria, Error, Result, Survey};
use clap::Args;

use super::coverage_report::{Measured, report};
use crate::Common;
use crate::args::{DataArgs, ModelArgs, Subject, check_output_file};
use crate::ui::{Report, Ui};

#[derive(Args)]
#[command(
    mut_arg("model", |arg| arg.required(false).required_unless_present("activations")),
    mut_arg("data", |arg| arg.required(false).required_unless_present("activations")),
    mut_group("ModelArgs", |group| group.args(["model", "arch", "input_shape", "output", "mean", "std", "bgr"])),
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
        let (criteria, survey, skipped) = match (&self.files.activations, &self.model, &self.data) {
            (Some(path), ..) => self.of_files(path, &specs, ui)?,
            (None, Some(model), Some(data)) => self.of_model(model, data, &specs, common, ui)?,
            _ => return Err(Error::invalid("give --model and --data, or --activations")),
        };
        if let count @ 1.. = survey.of_unknown_class() {
            ui.warn(format_args!(
                "{count} input(s) were given a class that no training input was, so their surprise is infinite and in no bucket."
            ));
        }
        let ranking =
            self.out.as_deref().map(|path| Ok((path, survey.write_ranking(path)?))).transpose()?;
        let (profile, every_element) = (criteria.profile(), self.every_element);
        Ok(report(
            &Measured { typed, survey, profile, skipped, every_element, ranking },
            self.by_layer,
        ))
    }

    fn check_ranking(&self, specs: &[CriterionSpec], ui: &mut Ui) -> Result<()> {
        let Some(out) = &self.out else { return Ok(()) };
        if let Some(spec) = specs.iter().find(|spec| !spec.ranks_inputs()) {
            let cause = format!("{spec} scores a whole set, so it ranks no inputs");
            if !specs.iter().any(CriterionSpec::ranks_inputs) {
                return Err(Error::invalid(format!(
                    "{cause}; add another criterion, or drop --out"
                )));
            }
            ui.warn(format_args!("{cause}."));
        }
        check_output_file(out, |existing| {
            let mut start = [0; Survey::RANKING_HEADER.len()];
            let read = File::open(existing).and_then(|mut file| file.read_exact(&mut start));
            read.is_ok() && start == Survey::RANKING_HEADER.as_bytes()
        })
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
    ) -> Result<(Criteria, Survey, usize)> {
        check_training(specs, self.train.as_deref(), "--train")?;
        let Subject { model, data: images, train } =
            model.open_with(data, self.train.as_deref(), common.device, ui)?;
        model.warnings().iter().for_each(|warning| ui.warn(warning));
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
        Ok((criteria, survey, skipped))
    }

    fn of_files(
        &self,
        path: &Path,
        specs: &[CriterionSpec],
        ui: &mut Ui,
    ) -> Result<(Criteria, Survey, usize)> {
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
        Ok((criteria, survey.map_err(|cause| Error::file(path, cause))?, 0))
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
