use std::path::PathBuf;

use cagfuzz_core::{Dataset, Model, Result};
use cagfuzz_coverage::{NeuronCoverage, Scale, Tracker};

use super::summary;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;
use crate::{
    Campaign, DeepFeatures, Event, EvolutionSearch, GradientSearch, MarginGuide, Preprocessing,
    RunFolder, Setup, Transforms, calibrate_gate, demo,
};

const SEEDS: usize = 200;
const QUERIES: usize = 8000;

settings! {
    /// A campaign on the bundled sample.
    pub struct DemoSpec {
        /// Its folder: by default `runs/demo`, then `runs/demo-2` and so on.
        out: Option<PathBuf>,
        /// A copy of ResNet-18's weights, for a machine that cannot download them.
        features: Option<PathBuf>,
    }
}

impl DemoSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let (model, data) = (demo::model(common.device)?, demo::data()?);
        let input = DeepFeatures::input_for(data.shape());
        let extractor = match &self.features {
            Some(weights) => DeepFeatures::resnet18_from(weights, input, common.device)?,
            None => DeepFeatures::resnet18(input, common.device, &mut |received, total| {
                (host.on_event)(Event::Downloading { received, total })
            })?,
        };
        let setup = Setup { spec: common.spec.clone(), ..Setup::new() }
            .command(&host.command)
            .preprocessing(Preprocessing::of(&model, None))
            .setting("features", extractor.fingerprint());
        let folder =
            RunFolder::create_or_resume(self.out.clone().unwrap_or_else(unused_folder), setup)?;
        let gate = calibrate_gate(extractor, &model, &data, common.seed, host.on_event)?;
        let campaign = Campaign::new(&model, &data, gate)
            .generator(GradientSearch::new(demo::aeg(common.device)?, &model))
            .generator(EvolutionSearch::new(Transforms::standard()))
            .watch(Tracker::new(NeuronCoverage::new(&model.layout()?, 0.1, Scale::Layer)?))
            .guide(MarginGuide::default())
            .seeds(SEEDS)
            .queries(QUERIES)
            .random_seed(common.seed);
        let results = host
            .stop
            .into_iter()
            .fold(campaign, Campaign::stop_when)
            .run_in(&folder, host.on_event)?;
        let mut report = summary::report(results, Some(&folder), None, None, host);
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
