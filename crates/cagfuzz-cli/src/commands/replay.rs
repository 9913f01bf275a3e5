use std::io::Write;
use std::path::{Path, PathBuf};

use cagfuzz::torch::{Architecture, Network};
use cagfuzz::{Error, Result, Results, RunFolder, Setup, demo, write_atomically};
use clap::Args;
use serde_json::json;

use crate::Common;
use crate::args::{self, Companion, ModelArgs, NormalizationArgs};
use crate::ui::{Report, Ui};

/// The remark under which a run keeps the flags that open its model.
pub(super) const MODEL_REMARK: &str = "model";
/// What that remark says of the demo's model, which is no file.
pub(super) const DEMO_MODEL: &str = "demo";
const FAILURES_SHOWN: usize = 5;

#[derive(Args)]
pub(crate) struct Replay {
    /// The folder of a run
    run: PathBuf,
    /// The model to run the findings on [default: the run's own, from where it then lay]
    #[arg(long, value_name = "M")]
    model: Option<Companion>,
    /// Also write a JUnit XML file, with a test case for each finding
    #[arg(long, value_name = "F")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    flags: LaterModelArgs,
}

/// How to open a model for a run that has ended.
#[derive(Args)]
pub(crate) struct LaterModelArgs {
    /// The architecture of a .safetensors file that another tool wrote
    #[arg(long, value_name = "A", requires = "model")]
    arch: Option<Architecture>,
    /// Which of several outputs holds the logits, counted from 1
    #[arg(long, value_name = "N", requires = "model")]
    output: Option<usize>,
    #[command(flatten)]
    normalization: NormalizationArgs,
}

impl LaterModelArgs {
    /// With no normalisation in flags or in its file, the model takes that of the run's.
    pub(super) fn open(
        &self,
        model: &Companion,
        setup: &Setup,
        results: &Results,
        common: &Common,
        ui: &mut Ui,
    ) -> Result<Network> {
        let mut model = model.clone();
        model.args.fill_in(self.arch, self.output, &self.normalization);
        let usual = tested_model(setup)?.map(|args| args.normalization).unwrap_or_default();
        model.open(results.shape(), &usual, common.device, ui)
    }

    /// Opens `model`, or else the one that the run in `folder` tested.
    pub(super) fn open_or_own(
        &self,
        model: Option<&Companion>,
        folder: &Path,
        (setup, results): &(Setup, Results),
        common: &Common,
        ui: &mut Ui,
    ) -> Result<Network> {
        match (model, tested_model(setup)?) {
            (Some(model), _) => self.open(model, setup, results, common, ui),
            (None, _) if self.normalization.is_given() => {
                Err(Error::invalid("--mean, --std and --bgr describe a `--model`"))
            }
            (None, Some(tested)) => match tested.open(Some(results.shape()), common.device, ui) {
                Ok((network, _)) => Ok(network),
                Err(cause) => Err(Error::invalid(format!(
                    "{cause}. That was the run's model; give `--model` where it is now"
                ))),
            },
            (None, None) if setup.remark(MODEL_REMARK).is_some() => demo::model(common.device),
            (None, None) => {
                Err(Error::file(folder, "does not say where its model is; give `--model`"))
            }
        }
    }
}

fn tested_model(setup: &Setup) -> Result<Option<ModelArgs>> {
    let flags = setup.remark(MODEL_REMARK).filter(|&flags| flags != DEMO_MODEL);
    flags.map(|flags| args::parse_words(args::split_words(flags)?)).transpose()
}

impl Replay {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let run = RunFolder::read(&self.run)?;
        if let Some(path) = &self.junit {
            args::check_output_file(path, is_xml)
                .map_err(|cause| Error::invalid(cause.to_string().replace("--out", "--junit")))?;
        }
        let model = self.flags.open_or_own(self.model.as_ref(), &self.run, &run, common, ui)?;
        let results = run.1;
        let replay = cagfuzz::replay(&results, &model)?;
        if let Some(path) = &self.junit {
            let xml = replay.junit(&results);
            write_atomically(path, |file| {
                file.write_all(xml.as_bytes())
                    .map_err(|cause| Error::file(path, format!("cannot be written: {cause}")))
            })?;
        }

        let rows = || results.findings().iter().zip(&replay.findings).enumerate();
        let failing: Vec<_> = rows()
            .filter(|(_, (_, now))| now.fails)
            .map(|(number, (finding, _))| finding.file_name(number))
            .collect();
        let wrong_seeds =
            rows().filter(|(_, (finding, now))| now.seed_predicted != finding.seed.label()).count();
        let findings = results.findings().len();
        if 2 * wrong_seeds > findings {
            ui.warn(format_args!("The model also gets the seeds of {wrong_seeds} findings wrong; `cagfuzz check` can tell whether it needs other flags."));
        }
        if self.model.is_none() && !replay.same_model {
            ui.warn("The model's file has changed since the run.");
        }
        if !results.summary().finished {
            ui.warn("The run has not finished, so these are its findings so far.");
        }
        let which =
            if replay.same_model { "the run's own model" } else { "another model than the run's" };
        let mut lines =
            vec![format!("{} of {findings} findings still fail, on {which}.", failing.len())];
        lines.extend(failing.iter().take(FAILURES_SHOWN).map(|file| format!("  {file}")));
        lines.extend(
            (failing.len() > FAILURES_SHOWN)
                .then(|| "  and more, which --json and --junit list".into()),
        );
        if failing.len() < findings {
            lines.push("Any retraining fixes many stored findings. Only a fresh campaign shows whether the model is better.".into());
        }
        let json = json!({"findings": findings, "still_failing": failing.len(), "failing": failing, "wrong_seeds": wrong_seeds, "same_model": replay.same_model});
        Ok(Report { lines, json, passed: failing.is_empty() })
    }
}

/// An empty file counts, since CI jobs often make one first.
fn is_xml(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() == 0)
        || cagfuzz::data::read_text(path).is_ok_and(|text| text.contains("<testsuite"))
}
