use std::path::PathBuf;

use cagfuzz::coverage::{NeuronCoverage, Scale, Tracker};
use cagfuzz::{
    Campaign, Dataset, DeepFeatures, EvolutionSearch, GradientSearch, MarginGuide, Model,
    Preprocessing, Result, RunFolder, Setup, Transforms, calibrate_gate, demo,
};
use clap::Args;

use super::{campaign, tested};
use crate::Common;
use crate::ui::{Report, Ui};

const SEEDS: usize = 200;
const QUERIES: usize = 8000;

#[derive(Args)]
pub(crate) struct Demo {
    /// A new or empty folder for the results [default: runs/demo, then runs/demo-2 and so on]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// A copy of ResNet-18's weights, for a machine that cannot download them
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
}

impl Demo {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let (model, data) = (demo::model(common.device)?, demo::data()?);
        let input = DeepFeatures::input_for(data.shape());
        let extractor = match &self.features {
            Some(weights) => DeepFeatures::resnet18_from(weights, input, common.device)?,
            None => DeepFeatures::resnet18(input, common.device, &mut |done, total| {
                ui.downloading(done, total)
            })?,
        };
        let setup = tested::remember_demo(Setup::new())
            .command(common.line())
            .preprocessing(Preprocessing::of(&model, None))
            .setting("features", extractor.fingerprint());
        let folder =
            RunFolder::create_or_resume(self.out.clone().unwrap_or_else(unused_folder), setup)?;
        let gate = calibrate_gate(extractor, &model, &data, common.seed, &mut |event| {
            ui.reading("Calibrating the gate", event)
        })?;
        let campaign = Campaign::new(&model, &data, gate)
            .generator(GradientSearch::new(demo::aeg(common.device)?, &model))
            .generator(EvolutionSearch::new(Transforms::standard()))
            .watch(Tracker::new(NeuronCoverage::new(&model.layout()?, 0.1, Scale::Layer)?))
            .guide(MarginGuide::default())
            .seeds(SEEDS)
            .queries(QUERIES)
            .random_seed(common.seed);
        let mut report = campaign::report(
            &campaign::run(campaign, Some(QUERIES), &folder, ui)?,
            &folder,
            None,
            ui,
        );
        report
            .lines
            .insert(0, "Fuzzed a LeNet-5 on Fashion-MNIST (images: Zalando Research).".into());
        Ok(report)
    }
}

fn unused_folder() -> PathBuf {
    let mut path = PathBuf::from("runs/demo");
    for number in 2.. {
        if !path.exists() {
            break;
        }
        path.set_file_name(format!("demo-{number}"));
    }
    path
}
