//! What `fuzz` and `compare` share: opening all that the flags name, and putting a campaign together from it.

use cagfuzz::aeg::{Aeg, AegTrainer, PairedAeg};
use cagfuzz::coverage::{CriterionSpec, Profile};
use cagfuzz::torch::Network;
use cagfuzz::{
    Campaign, Criteria, Dataset, DeepFeatures, DeepHunter, DisagreementOracle, Error,
    EvolutionSearch, Gate, GradientSearch, LeastVisited, LowMargin, MarginGuide, Model, Parametric,
    PredictionOracle, RandomSearch, Recency, Result, RunFolder, SurrogateSearch, Uniform,
    calibrate_gate,
};

use super::aeg::AnyAeg;
use crate::Common;
use crate::args::{
    Companion, GeneratorName, OracleName, Preset, SchedulerName, SearchArgs, SearchName, Subject,
    TaskArgs, open_gate,
};
use crate::ui::Ui;

/// Enough to tell a sound set-up from a broken one.
const CHECKED_IMAGES: usize = 500;

/// The models and data of a task, checked.
pub(super) struct Task<'a> {
    pub(super) args: &'a TaskArgs,
    pub(super) common: &'a Common,
    subject: Subject,
    pub(super) against: Vec<Network>,
    pub(super) warnings: Vec<String>,
}

/// One way to search a task, with the files that it names opened.
pub(super) struct Method {
    pub(super) args: SearchArgs,
    pub(super) surrogates: Vec<Network>,
    aeg: Option<AnyAeg>,
    /// Those that steer, and those that are watched.
    criteria: [Vec<CriterionSpec>; 2],
}

impl<'a> Task<'a> {
    pub(super) fn open(args: &'a TaskArgs, common: &'a Common, ui: &mut Ui) -> Result<Self> {
        let oracle = args.oracle()?;
        let subject = args.model.open_with(&args.data, args.train.as_deref(), common.device, ui)?;
        let mut task = Self { args, common, subject, against: Vec::new(), warnings: Vec::new() };
        task.warnings = task.check(task.model(), "", ui)?;
        if oracle == OracleName::Disagreement {
            task.against = task.companions(&args.against, ui)?;
        }
        Ok(task)
    }

    pub(super) fn model(&self) -> &Network {
        &self.subject.model
    }

    pub(super) fn data(&self) -> &dyn Dataset {
        self.subject.data.as_ref()
    }

    pub(super) fn train(&self) -> &dyn Dataset {
        self.subject.train.as_deref().unwrap_or(self.data())
    }

    pub(super) fn gate(
        &self,
        preset: Option<Preset>,
        extractor: DeepFeatures,
        folder: Option<&RunFolder>,
        ui: &mut Ui,
    ) -> Result<Gate> {
        open_gate(self.args.gate.similarity(preset), extractor, folder, |extractor| {
            calibrate_gate(extractor, self.model(), self.train(), self.common.seed, &mut |event| {
                ui.reading("Calibrating the gate", event)
            })
        })
    }

    /// Opens other models for the same images, and checks them as the tested one was.
    pub(super) fn companions(&self, companions: &[Companion], ui: &mut Ui) -> Result<Vec<Network>> {
        let open = |companion: &Companion| {
            let network = companion.open(
                self.model().input_shape(),
                &self.args.model.normalization,
                self.common.device,
                ui,
            )?;
            if network.classes() != self.model().classes() {
                let cause = format!(
                    "has {} classes, and the model under test {}",
                    network.classes(),
                    self.model().classes()
                );
                return Err(Error::file(companion.to_string(), cause));
            }
            for warning in self.check(&network, &format!("{companion}: "), ui)? {
                ui.warn(format_args!("{companion}: {warning}"));
            }
            Ok(network)
        };
        companions.iter().map(open).collect()
    }

    fn check(&self, model: &Network, whose: &str, ui: &mut Ui) -> Result<Vec<String>> {
        let check = cagfuzz::check(model, self.data(), CHECKED_IMAGES, &mut |event| {
            ui.reading("Checking the set-up", event)
        })?;
        if check.near_chance && !self.args.force {
            let warnings = check.warnings.join(" ");
            return Err(Error::invalid(format!(
                "{whose}{warnings} Findings would mean nothing; `--force` goes on regardless"
            )));
        }
        Ok(check.warnings)
    }
}

impl Method {
    /// This is cheap, so that a mistake is reported before anything is trained.
    pub(super) fn open(args: SearchArgs, task: &Task<'_>, ui: &mut Ui) -> Result<Self> {
        let criteria = args.criteria(task.model().layout().is_ok())?;
        if criteria.iter().any(|specs| !specs.is_empty()) {
            CriterionSpec::profile(criteria.iter().flatten(), &task.model().layout()?)?;
        }
        if args.uses(GeneratorName::Transforms) {
            args.transforms().check_shape(task.data().shape())?;
        }
        let given = args.aeg.as_ref().filter(|_| args.uses(GeneratorName::Aeg));
        let aeg =
            given.map(|path| AnyAeg::open(path, task.data(), task.common.device)).transpose()?;
        let method =
            Self { surrogates: task.companions(&args.surrogate, ui)?, aeg, criteria, args };
        if method.is_paired() && method.args.needs_latent_aeg() {
            return Err(Error::invalid(
                "--aeg-limit, --surrogate and --search steer the default AEG's latent space, and the published AEG has none; give a default one with `--aeg`",
            ));
        }
        Ok(method)
    }

    pub(super) fn is_paired(&self) -> bool {
        let trains_paired = self.trains_aeg() && self.args.preset == Some(Preset::Paper);
        trains_paired || matches!(self.aeg, Some(AnyAeg::Paired(_)))
    }

    pub(super) fn trains_aeg(&self) -> bool {
        self.args.uses(GeneratorName::Aeg) && self.args.aeg.is_none()
    }

    pub(super) fn needs_training_data(&self) -> bool {
        self.trains_aeg() || self.criteria.iter().flatten().any(CriterionSpec::needs_training_data)
    }

    pub(super) fn criteria_names(&self) -> String {
        Vec::from_iter(self.criteria.iter().flatten().map(CriterionSpec::to_string)).join(" ")
    }

    pub(super) fn aeg_limit(&self) -> f32 {
        let by_surrogate = !self.surrogates.is_empty()
            && self.args.search_for(GeneratorName::Aeg) == SearchName::Gradient;
        self.args.aeg_limit.unwrap_or(if by_surrogate {
            Aeg::SURROGATE_LIMIT
        } else {
            Aeg::DEFAULT_LIMIT
        })
    }

    /// Trains the AEG and profiles the model, where that is needed and `folder` does not hold the result.
    pub(super) fn prepare(
        &mut self,
        task: &Task<'_>,
        folder: Option<&RunFolder>,
        ui: &mut Ui,
    ) -> Result<Option<Criteria>> {
        let specs = self.criteria.concat();
        let mut profile = || {
            Criteria::prepare(&specs, task.model(), task.train(), &mut |event| {
                ui.reading("Profiling", event)
            })
        };
        let criteria = match folder.filter(|_| specs.iter().any(CriterionSpec::needs_training_data))
        {
            _ if specs.is_empty() => None,
            Some(folder) => {
                let path =
                    folder.prepared(RunFolder::PROFILE, |path| profile()?.profile().save(path))?;
                Some(Profile::load(&task.model().layout()?, path)?.into())
            }
            None => Some(profile()?),
        };
        if self.trains_aeg() {
            let aeg = match folder {
                Some(folder) => {
                    let path = folder.prepared("aeg.safetensors", |path| {
                        self.cached_aeg(task, ui)?.save(path)
                    })?;
                    AnyAeg::open(&path, task.data(), task.common.device)?
                }
                None => self.cached_aeg(task, ui)?,
            };
            self.aeg = Some(aeg);
        }
        Ok(criteria)
    }

    fn cached_aeg(&self, task: &Task<'_>, ui: &mut Ui) -> Result<AnyAeg> {
        let nowhere =
            || Error::invalid("there is nowhere to cache an AEG: set HOME, or pass `--aeg`");
        let cache = dirs::cache_dir().ok_or_else(nowhere)?.join("cagfuzz/aeg");
        crate::args::check_output_file(&cache.join("new"), |_| true)?;
        AnyAeg::train(
            AegTrainer::new().cache(cache),
            self.args.aeg_steps,
            self.args.preset,
            task.train(),
            task.common,
            ui,
        )
    }

    /// The campaign, once this has been [prepared](Self::prepare).
    pub(super) fn campaign<'a>(
        &'a self,
        task: &'a Task<'_>,
        gate: Gate,
        criteria: Option<&Criteria>,
    ) -> Result<Campaign<'a>> {
        let (args, model) = (&self.args, task.model());
        let (run, made) = args.top_k();
        let mut campaign = task
            .args
            .limit(Campaign::new(model, task.data(), gate))
            .screen(run, made)
            .shrink(!args.no_shrink);
        for generator in args.generators() {
            campaign = match (generator, &self.aeg) {
                (GeneratorName::Aeg, Some(AnyAeg::Paired(aeg))) => {
                    campaign.generator(PairedAeg::clone(aeg))
                }
                (GeneratorName::Aeg, Some(AnyAeg::Latent(aeg))) => self.search(
                    campaign,
                    generator,
                    aeg.clone().with_limit(self.aeg_limit())?,
                    model,
                )?,
                (GeneratorName::Aeg, None) => {
                    return Err(Error::invalid("the AEG has not been prepared"));
                }
                (GeneratorName::Transforms, _) => {
                    self.search(campaign, generator, args.transforms(), model)?
                }
                (GeneratorName::Deephunter, _) => campaign.generator(DeepHunter::default()),
            };
        }
        if let Some(criteria) = criteria {
            let [steering, watched] = &self.criteria;
            campaign = steering.iter().try_fold(campaign, |campaign, spec| {
                criteria.guide(spec).map(|guide| campaign.guide(guide))
            })?;
            campaign = watched.iter().try_fold(campaign, |campaign, spec| {
                criteria.guide(spec).map(|guide| campaign.watch(guide))
            })?;
        }
        if args.by_margin() {
            campaign = campaign.guide(MarginGuide::default());
        }
        let campaign = match args.scheduler() {
            SchedulerName::Uniform => campaign.scheduler(Uniform::default()),
            SchedulerName::Recency => campaign.scheduler(Recency::default()),
            SchedulerName::Deephunter => campaign.scheduler(LeastVisited::default()),
            SchedulerName::LowMargin => campaign.scheduler(LowMargin::default()),
        };
        Ok(match task.args.oracle()? {
            OracleName::Label => campaign,
            OracleName::Prediction => campaign.oracle(PredictionOracle::default()),
            OracleName::Disagreement => {
                campaign.oracle(DisagreementOracle::new(model, as_models(&task.against))?)
            }
        })
    }

    fn search<'a>(
        &'a self,
        campaign: Campaign<'a>,
        name: GeneratorName,
        family: impl Parametric + 'a,
        model: &'a Network,
    ) -> Result<Campaign<'a>> {
        Ok(match self.args.search_for(name) {
            SearchName::Random => campaign.generator(RandomSearch::new(family)),
            SearchName::Evolution => campaign.generator(EvolutionSearch::new(family)),
            SearchName::Gradient if self.surrogates.is_empty() => {
                campaign.generator(GradientSearch::new(family, model))
            }
            SearchName::Gradient => campaign.generator(SurrogateSearch::new(
                family,
                model,
                as_models(&self.surrogates),
            )?),
        })
    }
}

pub(super) fn as_models(networks: &[Network]) -> Vec<&dyn Model> {
    networks.iter().map(|network| network as &dyn Model).collect()
}
