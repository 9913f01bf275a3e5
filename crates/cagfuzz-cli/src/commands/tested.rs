//! The models that a run's findings are put to: the one that it tested, or another.

use std::path::Path;

use cagfuzz::torch::{Architecture, Network, Scores};
use cagfuzz::{Checking, Error, ModelSpec, Result, Results, Setup, demo};
use clap::Args;

use crate::Common;
use crate::args::{self, Companion, ModelArgs, NormalizationArgs};
use crate::ui::Ui;

/// The remark under which a run keeps its model: as JSON, or in format 1 as flags.
const REMARK: &str = "model";
/// What that remark says of the demo's model, which is no file.
const DEMO: &str = "demo";

pub(super) fn remember(setup: Setup, model: &ModelSpec) -> Result<Setup> {
    let json = serde_json::to_string(&model.absolute()?);
    Ok(setup.with_remark(REMARK, json.map_err(|cause| Error::file(&model.file, cause))?))
}

pub(super) fn remember_demo(setup: Setup) -> Setup {
    setup.with_remark(REMARK, DEMO)
}

fn recall(setup: &Setup) -> Result<Option<ModelSpec>> {
    let read = |text: &str| {
        if text.starts_with('{') {
            return serde_json::from_str(text).map_err(|cause| {
                Error::invalid(format!("the run's model cannot be read: {cause}"))
            });
        }
        // Format 1 repeats a flag for each value of a list.
        let mut words = args::split_words(text)?;
        words.dedup_by(|next, list| {
            let flag = ["--mean=", "--std="].into_iter().find(|flag| list.starts_with(flag));
            let value = flag.and_then(|flag| next.strip_prefix(flag));
            value.map(|value| *list += &format!(",{value}")).is_some()
        });
        Ok(args::parse_words::<ModelArgs>(words)?.spec())
    };
    setup.remark(REMARK).filter(|&text| text != DEMO).map(read).transpose()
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
    /// What the model's outputs are: logits, probabilities, log-probabilities or sigmoids [default: as their values show]
    #[arg(long, value_name = "KIND", requires = "model")]
    scores: Option<Scores>,
    #[command(flatten)]
    normalization: NormalizationArgs,
}

impl LaterModelArgs {
    /// Opens `model`, or else the one that the run in `folder` tested, and checks it on the run's seeds.
    ///
    /// With no normalisation in flags or in its file, it takes that of the run's.
    pub(super) fn open(
        &self,
        model: Option<&Companion>,
        (folder, (setup, results)): (&Path, &(Setup, Results)),
        checking: Checking,
        common: &Common,
        ui: &mut Ui,
    ) -> Result<Network> {
        let tested = recall(setup)?;
        let mut spec = match (model, &tested) {
            (Some(model), _) if model.0.normalizes() => model.0.clone(),
            (Some(model), _) => self.normalization.over(model.0.clone()),
            (None, Some(tested)) if !tested.file.exists() && tested.hub_name().is_none() => {
                let cause = "is gone. That was the run's model; give `--model` where it is now";
                return Err(Error::file(&tested.file, cause));
            }
            (None, Some(tested)) => self.normalization.over(tested.clone()),
            (None, None) if self.normalization.is_given() => {
                return Err(Error::invalid("--mean, --std and --bgr describe a `--model`"));
            }
            (None, None) if setup.remark(REMARK).is_some() => return demo::model(common.device),
            (None, None) => {
                return Err(Error::file(folder, "does not say where its model is; give `--model`"));
            }
        };
        (spec.arch, spec.output) = (spec.arch.or(self.arch), spec.output.or(self.output));
        spec.scores = spec.scores.or(self.scores);
        let checking =
            if results.summary().oracle == "label" { checking } else { Checking::NoLabels };
        let first = (&tested.unwrap_or_default(), results.classes());
        Companion(spec).open(first, &results.seed_data()?, checking, common.device, ui)
    }
}
