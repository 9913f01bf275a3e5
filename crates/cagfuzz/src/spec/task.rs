use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::features::Extractor;
use crate::device::Device;
use cagfuzz_core::{Dataset, Inputs, Model, Result, advice};
use cagfuzz_data::holds_boxes;
use cagfuzz_features::Gate;

use super::checking::Checking;
use super::companion::Companion;
use super::data::DataSpec;
use super::fields::settings;
use super::gate::{GateSpec, open_gate};
use super::host::{Common, Host};
use super::model::ModelSpec;
use super::parts::{OracleName, Preset};
use super::search::SearchSpec;
use super::subject::{Subject, for_classifiers};
use crate::{Campaign, Pick, RunFolder, calibrate_gate, detection};

const GPU_ROUND_QUERIES: usize = 1024;
/// The seeds and the queries. A detector's images are large, and its passes slow.
const FOR_A_DETECTOR: [usize; 2] = [50, 1000];

settings! {
    /// What is searched, for what, and for how long.
    pub struct TaskSpec {
        /// The model under test.
        model: ModelSpec,
        /// The images that seeds are taken from.
        data: DataSpec,
        /// Training data, for the AEG, the gate's threshold and coverage profiles. By default, `data` serves.
        train: Option<PathBuf>,
        /// The most seeds: by default 1,000, or 50 for a detector.
        seeds: Option<NonZeroUsize>,
        /// Which images become seeds.
        pick: Pick = Pick::Stratified,
        /// The most queries: by default 20,000, 1,000 for a detector, or no limit where there is one on time.
        queries: Option<NonZeroUsize>,
        /// How long to search in all.
        time: Option<Duration>,
        /// See [`Campaign::round_queries`]. The default is larger on a GPU.
        round_queries: Option<usize>,
        /// What counts as a failure: by default the label, or disagreement if there are models to disagree with.
        oracle: Option<OracleName>,
        /// Those models.
        against: Vec<Companion>,
        /// Whether to go on with a set-up that fails its check.
        force: bool,
        /// The gate.
        gate: GateSpec,
    }
}

impl TaskSpec {
    pub(super) fn oracle(&self) -> Result<OracleName> {
        match (self.oracle, self.against.is_empty()) {
            (None, true) => Ok(OracleName::Label),
            (None | Some(OracleName::Disagreement), false) => Ok(OracleName::Disagreement),
            (Some(OracleName::Disagreement), true) => {
                Err(advice!("{} needs {}", oracle = "disagreement", against = "M").error())
            }
            (Some(_), false) => {
                Err(advice!("{} would not be used: give {}", against, oracle = "disagreement")
                    .error())
            }
            (Some(oracle), true) => Ok(oracle),
        }
    }

    fn usual(&self) -> [usize; 2] {
        if holds_boxes(&self.data.path) {
            FOR_A_DETECTOR
        } else {
            [Campaign::DEFAULT_SEEDS, Campaign::DEFAULT_QUERIES]
        }
    }

    /// The most seeds that it takes.
    pub fn most_seeds(&self) -> usize {
        self.seeds.map_or_else(|| self.usual()[0], NonZeroUsize::get)
    }

    /// Sets the seeds and the budget.
    pub(super) fn limit<'a>(&self, campaign: Campaign<'a>, device: Device) -> Campaign<'a> {
        let round =
            if device == Device::CPU { Campaign::DEFAULT_ROUND_QUERIES } else { GPU_ROUND_QUERIES };
        let queries = if self.time.is_some() { usize::MAX } else { self.usual()[1] };
        let campaign = campaign
            .round_queries(self.round_queries.unwrap_or(round))
            .seeds(self.most_seeds())
            .pick(self.pick)
            .queries(self.queries.map_or(queries, NonZeroUsize::get));
        self.time.into_iter().fold(campaign, Campaign::time)
    }
}

/// The models and data of a task, checked.
pub(super) struct Task<'a> {
    pub(super) spec: &'a TaskSpec,
    pub(super) common: &'a Common,
    pub(super) subject: Subject,
    pub(super) against: Vec<Arc<dyn Model>>,
}

impl<'a> Task<'a> {
    pub(super) fn open(
        spec: &'a TaskSpec,
        common: &'a Common,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        if holds_boxes(&spec.data.path) {
            Err(for_classifiers())
        } else {
            Self::open_any(spec, common, host)
        }
    }

    /// The same, for a job that takes detectors too.
    pub(super) fn open_any(
        spec: &'a TaskSpec,
        common: &'a Common,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        let has_own_oracle = spec.oracle()? != OracleName::Label || host.lent.oracle.is_some();
        if has_own_oracle && holds_boxes(&spec.data.path) {
            return Err(advice!(
                "a detector is held to its boxes, so a campaign takes no {} and no {}",
                oracle,
                against
            )
            .error());
        }
        let checking = if spec.oracle()? == OracleName::Label {
            Checking::unless(spec.force)
        } else {
            Checking::NoLabels
        };
        let subject = Subject::open_any(
            &spec.model,
            &spec.data,
            spec.train.as_deref(),
            checking,
            common.device,
            host,
        )?;
        let mut task = Self { spec, common, subject, against: Vec::new() };
        task.against = task.companions(&spec.against, host)?;
        Ok(task)
    }

    /// All that a search of it reads.
    pub(super) fn inputs(&self, search: &SearchSpec) -> Inputs {
        let mut inputs = self.subject.inputs.clone();
        inputs.extend(self.spec.against.iter().chain(&search.surrogate).map(|own| &own.0.file));
        inputs.extend(&search.learned);
        inputs.extend(search.aeg.as_deref().into_iter().chain(self.spec.gate.features()));
        inputs
    }

    pub(super) fn model(&self) -> &dyn Model {
        self.subject.model.as_ref()
    }

    pub(super) fn detects(&self) -> bool {
        self.model().least_score().is_some()
    }

    pub(super) fn data(&self) -> &dyn Dataset {
        self.subject.data.as_ref()
    }

    pub(super) fn train(&self) -> &dyn Dataset {
        self.subject.train.as_deref().unwrap_or(self.data())
    }

    /// A warning, if the data has to stand in for training data that a search `learns` from.
    pub(super) fn untrained(&self, learns: bool, host: &Host<'_>) -> Option<String> {
        (learns && self.spec.train.is_none()).then(|| {
            host.say(advice!("there is no {}, so {} also serves as the training data", train, data))
        })
    }

    pub(super) fn extractor(
        &self,
        preset: Option<Preset>,
        host: &mut Host<'_>,
    ) -> Result<Extractor> {
        let shape =
            if self.detects() { detection::CROP.try_into()? } else { self.model().input_shape() };
        self.spec.gate.extractor(preset, shape, self.common.device, host)
    }

    pub(super) fn gate(
        &self,
        preset: Option<Preset>,
        extractor: Extractor,
        folder: Option<&RunFolder>,
        host: &mut Host<'_>,
    ) -> Result<Gate> {
        open_gate(self.spec.gate.similarity(preset), extractor, folder, |extractor| {
            if self.detects() {
                return detection::calibrate_gate(
                    extractor,
                    self.train(),
                    self.common.seed,
                    host.on_event,
                );
            }
            calibrate_gate(extractor, self.model(), self.train(), self.common.seed, host.on_event)
        })
    }

    /// Opens other models for the same images. They are checked on whatever labels the tested one has borne out.
    pub(super) fn companions(
        &self,
        companions: &[Companion],
        host: &mut Host<'_>,
    ) -> Result<Vec<Arc<dyn Model>>> {
        let labelled = (0..self.data().len()).any(|index| self.data().label(index).is_some());
        let checking =
            if labelled { Checking::unless(self.spec.force) } else { Checking::NoLabels };
        let first = (&self.spec.model, self.model().classes());
        companions
            .iter()
            .map(|own| own.open(first, self.data(), checking, self.common.device, host))
            .collect()
    }
}
