//! One way to search: opening what its flags name, and putting a campaign together from that.

use cagfuzz::aeg::{Aeg, AegTrainer, PairedAeg};
use cagfuzz::coverage::{CriterionSpec, Profile};
use cagfuzz::torch::Network;
use cagfuzz::{
    Campaign, Criteria, Dataset, DeepHunter, DisagreementOracle, Error, EvolutionSearch,
    Fingerprint, Gate, Generator, GradientSearch, LeastVisited, LowMargin, MarginGuide, Model,
    Parametric, PredictionOracle, RandomSearch, Recency, Result, RunFolder, SurrogateSearch,
    Uniform,
};

use super::aeg::AnyAeg;
use super::task::Task;
use crate::args::{
    GateArgs, GeneratorName, OracleName, Preset, SchedulerName, SearchArgs, SearchName, name_of,
};
use crate::ui::Ui;

/// One way to search a task, with the files that it names opened.
pub(super) struct Method {
    pub(super) args: SearchArgs,
    surrogates: Vec<Network>,
    aeg: Option<AnyAeg>,
    /// Those that steer, and those that are watched.
    criteria: [Vec<CriterionSpec>; 2],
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

    fn is_paired(&self) -> bool {
        let trains_paired = self.trains_aeg() && self.args.preset == Some(Preset::Paper);
        trains_paired || matches!(self.aeg, Some(AnyAeg::Paired(_)))
    }

    pub(super) fn trains_aeg(&self) -> bool {
        self.args.uses(GeneratorName::Aeg) && self.args.aeg.is_none()
    }

    pub(super) fn needs_training_data(&self) -> bool {
        self.trains_aeg() || self.criteria.iter().flatten().any(CriterionSpec::needs_training_data)
    }

    /// All that decides its mutants and is not a part's name. Files count by their contents.
    pub(super) fn settings(&self) -> Result<Vec<(&'static str, String)>> {
        let args = &self.args;
        let criteria =
            Vec::from_iter(self.criteria.iter().flatten().map(CriterionSpec::to_string)).join(" ");
        let mut settings = vec![
            ("scheduler", name_of(&args.scheduler())),
            ("criteria", criteria),
            ("surrogates", fingerprints(&self.surrogates)),
        ];
        if args.uses(GeneratorName::Aeg) {
            let steps = args.aeg_steps.map_or("the default".into(), |steps| steps.to_string());
            let trained = || Ok(format!("trained here, for {steps} steps"));
            settings.push((
                "aeg",
                args.aeg.as_ref().map_or_else(trained, |path| {
                    Fingerprint::of_file(path).map(|own| own.to_string())
                })?,
            ));
            let latent = format!(
                "{}, within {}",
                name_of(&args.search_for(GeneratorName::Aeg)),
                self.aeg_limit()
            );
            settings
                .push(("aeg search", if self.is_paired() { "round trips".into() } else { latent }));
        }
        if args.uses(GeneratorName::Transforms) {
            settings.push(("transforms", args.transforms().to_string()));
            settings
                .push(("transforms search", name_of(&args.search_for(GeneratorName::Transforms))));
        }
        Ok(settings)
    }

    /// Where the flags as `typed` set aside a part of their preset.
    pub(super) fn departures(&self, typed: &SearchArgs, gate: &GateArgs) -> Option<String> {
        typed.preset?;
        let mut flags = [typed.departures(), gate.departures()].concat();
        flags.extend((self.args.aeg.is_some() && !self.is_paired()).then_some("--aeg"));
        (!flags.is_empty())
            .then(|| format!("This departs from the published method in {}.", flags.join(", ")))
    }

    fn aeg_limit(&self) -> f32 {
        let by_surrogate = !self.surrogates.is_empty()
            && self.args.search_for(GeneratorName::Aeg) == SearchName::Gradient;
        self.args.aeg_limit.unwrap_or(if by_surrogate {
            Aeg::SURROGATE_LIMIT
        } else {
            Aeg::DEFAULT_LIMIT
        })
    }

    /// Its criteria for `model`, which is profiled if they need that and `folder` does not hold the result.
    pub(super) fn criteria_for(
        &self,
        model: &Network,
        task: &Task<'_>,
        folder: Option<&RunFolder>,
        ui: &mut Ui,
    ) -> Result<Option<Criteria>> {
        let specs = self.criteria.concat();
        let mut profile = || {
            Criteria::prepare(&specs, model, task.train(), &mut |event| {
                ui.reading("Profiling", event)
            })
        };
        match folder.filter(|_| specs.iter().any(CriterionSpec::needs_training_data)) {
            _ if specs.is_empty() => Ok(None),
            Some(folder) => {
                let path =
                    folder.prepared(RunFolder::PROFILE, |path| profile()?.profile().save(path))?;
                Ok(Some(Profile::open(&model.layout()?, path)?.into()))
            }
            None => profile().map(Some),
        }
    }

    /// Trains the AEG, if that is needed and `folder` does not hold one.
    pub(super) fn prepare_aeg(
        &mut self,
        task: &Task<'_>,
        folder: Option<&RunFolder>,
        ui: &mut Ui,
    ) -> Result<()> {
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
        Ok(())
    }

    fn cached_aeg(&self, task: &Task<'_>, ui: &mut Ui) -> Result<AnyAeg> {
        let nowhere =
            || Error::invalid("there is nowhere to cache an AEG: set HOME, or pass `--aeg`");
        let cache = dirs::cache_dir().ok_or_else(nowhere)?.join("cagfuzz/aeg");
        AnyAeg::train(
            AegTrainer::new().cache(cache),
            self.args.aeg_steps,
            self.args.preset,
            task.train(),
            task.common,
            ui,
        )
    }

    /// A campaign against `model`, once the [AEG](Self::prepare_aeg) is there.
    pub(super) fn campaign_on<'a>(
        &'a self,
        model: &'a Network,
        data: &'a dyn Dataset,
        task: &'a Task<'_>,
        gate: Gate,
        criteria: Option<&Criteria>,
    ) -> Result<Campaign<'a>> {
        let args = &self.args;
        let (run, made) = args.top_k();
        let campaign = task
            .args
            .limit(Campaign::new(model, data, gate), task.common.device)
            .screen(run, made)
            .shrink(!args.no_shrink);
        let mut campaign =
            self.generators(args, model)?.into_iter().fold(campaign, Campaign::generator);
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

    /// Its generators, each searched as `args` says.
    pub(super) fn generators<'a>(
        &'a self,
        args: &SearchArgs,
        model: &'a dyn Model,
    ) -> Result<Vec<Box<dyn Generator + 'a>>> {
        let build = |name| match (name, &self.aeg) {
            (GeneratorName::Aeg, Some(AnyAeg::Paired(aeg))) => {
                Ok(Box::new(PairedAeg::clone(aeg)) as Box<dyn Generator>)
            }
            (GeneratorName::Aeg, Some(AnyAeg::Latent(aeg))) => {
                self.search(args.search_for(name), aeg.clone().with_limit(self.aeg_limit())?, model)
            }
            (GeneratorName::Aeg, None) => Err(Error::invalid("the AEG has not been prepared")),
            (GeneratorName::Transforms, _) => {
                self.search(args.search_for(name), args.transforms(), model)
            }
            (GeneratorName::Deephunter, _) => {
                Ok(Box::new(DeepHunter::default()) as Box<dyn Generator>)
            }
        };
        args.generators().into_iter().map(build).collect()
    }

    fn search<'a>(
        &'a self,
        how: SearchName,
        family: impl Parametric + 'a,
        model: &'a dyn Model,
    ) -> Result<Box<dyn Generator + 'a>> {
        Ok(match how {
            SearchName::Random => Box::new(RandomSearch::new(family)),
            SearchName::Evolution => Box::new(EvolutionSearch::new(family)),
            SearchName::Gradient if self.surrogates.is_empty() => {
                Box::new(GradientSearch::new(family, model))
            }
            SearchName::Gradient => {
                Box::new(SurrogateSearch::new(family, model, as_models(&self.surrogates))?)
            }
        })
    }
}

pub(super) fn as_models(networks: &[Network]) -> Vec<&dyn Model> {
    networks.iter().map(|network| network as &dyn Model).collect()
}

pub(super) fn fingerprints(networks: &[Network]) -> String {
    Vec::from_iter(networks.iter().map(|network| network.fingerprint().to_string())).join(" ")
}
