//! One way to search: opening what its spec names, and putting a campaign together from that.

use std::sync::Arc;

use cagfuzz_aeg::{DEFAULT_LIMIT, LentAeg, Networks, SURROGATE_LIMIT};
use cagfuzz_core::{
    Advice, Dataset, Error, Fingerprint, Generator, Model, Oracle, Parametric, Result, Setting,
    advice,
};
use cagfuzz_coverage::{CriterionSpec, Profile};
use cagfuzz_transforms::Conditions;

#[cfg(feature = "torch")]
use super::aeg_file::AnyAeg;
use super::gate::GateSpec;
use super::host::Host;
use super::learned;
use super::parts::{GeneratorName, OracleName, Preset, SchedulerName, SearchName, TopK};
use super::search::SearchSpec;
use super::task::Task;
use crate::detection::{self, DetectionOracle};
use crate::{
    Campaign, Criteria, DeepHunter, DisagreementOracle, EvolutionSearch, Gate, GradientSearch,
    LeastVisited, LowMargin, MarginGuide, PredictionOracle, RandomSearch, Recency, RunFolder,
    SurrogateSearch, Uniform,
};

/// One way to search a task, with the files that it names opened.
pub(super) struct Method {
    pub(super) spec: SearchSpec,
    pub(super) surrogates: Vec<Arc<dyn Model>>,
    #[cfg(feature = "torch")]
    aeg: Option<AnyAeg>,
    /// The host's, if they are to run the AEG.
    networks: Option<Arc<dyn Networks>>,
    /// The host's, if it has one.
    oracle: Option<Arc<dyn Oracle>>,
    own_conditions: Option<(&'static str, String)>,
    own_oracle: Option<(&'static str, String)>,
    conditions: Conditions,
    /// Those that steer, and those that are watched.
    criteria: [Vec<CriterionSpec>; 2],
}

impl Method {
    /// This is cheap, so that a mistake is reported before anything is trained.
    pub(super) fn open(spec: SearchSpec, task: &Task<'_>, host: &mut Host<'_>) -> Result<Self> {
        let (shape, lent) = (task.data().shape(), host.lent.clone());
        let has_gradients = !spec.surrogate.is_empty()
            || (!spec.black_box && task.model().check_gradients().is_ok());
        let spec = if task.detects() { spec.for_detector()? } else { spec };
        // Without libtorch, the AEG runs on what the host has for the model's gradients.
        let mut spec = if cfg!(feature = "torch") || has_gradients {
            spec.for_images(shape)
        } else {
            spec.without_default_aeg(shape)
        };
        if let Err(cause) = task.model().check_gradients() {
            if spec.search == Some(SearchName::Gradient) && spec.surrogate.is_empty() {
                return Err(cause.advise(advice!(
                    "give a {} to take gradients from, or another {}",
                    surrogate,
                    search
                )));
            }
            spec.black_box = true;
        }
        let criteria = spec.criteria(task.model().layout().is_ok())?;
        if criteria.iter().any(|specs| !specs.is_empty()) {
            CriterionSpec::profile(criteria.iter().flatten(), &task.model().layout()?)?;
        }
        if spec.uses(GeneratorName::Transforms) {
            spec.transforms().check_shape(task.data().shape())?;
        }
        let networks = lent
            .aeg
            .clone()
            .filter(|_| spec.aeg.is_none() && spec.aeg_steps.is_none() && spec.preset.is_none());
        #[cfg(not(feature = "torch"))]
        if spec.uses(GeneratorName::Aeg) && networks.is_none() {
            return Err(crate::device::needs_libtorch("an AEG other than the general one"));
        }
        #[cfg(feature = "torch")]
        let aeg = spec
            .aeg
            .as_ref()
            .filter(|_| spec.uses(GeneratorName::Aeg))
            .map(|path| AnyAeg::open(path, task.data(), task.common.device));
        let own_conditions = learned::setting(&spec.learned, shape, &lent)?;
        let conditions = learned::joined(
            spec.conditions.as_ref(),
            &spec.learned,
            Conditions::searched,
            shape,
            &lent,
        )?
        .in_physical_order();
        let conditions = detection::suited(conditions, task.data());
        let method = Self {
            surrogates: task.companions(&spec.surrogate, host)?,
            #[cfg(feature = "torch")]
            aeg: aeg.transpose()?,
            networks,
            own_oracle: lent.oracle_setting(task.model())?,
            oracle: lent.oracle,
            own_conditions,
            conditions,
            criteria,
            spec,
        };
        method.surrogates.iter().try_for_each(|own| own.check_gradients())?;
        if method.is_paired() && method.spec.needs_latent_aeg() {
            return Err(advice!("{}, {} and {} steer the default AEG's latent space, and the published AEG has none; give a default one with {}", aeg_limit, surrogate, search, aeg).error());
        }
        Ok(method)
    }

    fn is_paired(&self) -> bool {
        #[cfg(feature = "torch")]
        if matches!(self.aeg, Some(AnyAeg::Paired(_))) {
            return true;
        }
        self.trains_aeg() && self.spec.preset == Some(Preset::Paper)
    }

    pub(super) fn trains_aeg(&self) -> bool {
        self.lacks_aeg() && (self.spec.aeg_steps.is_some() || self.spec.preset.is_some())
    }

    pub(super) fn lacks_aeg(&self) -> bool {
        self.spec.uses(GeneratorName::Aeg) && self.spec.aeg.is_none()
    }

    pub(super) fn needs_training_data(&self) -> bool {
        self.trains_aeg() || self.criteria.iter().flatten().any(CriterionSpec::needs_training_data)
    }

    /// All that decides its mutants and is not a part's name. Files count by their contents.
    pub(super) fn settings(&self) -> Result<Vec<(&'static str, String)>> {
        let spec = &self.spec;
        let criteria =
            Vec::from_iter(self.criteria.iter().flatten().map(CriterionSpec::to_string)).join(" ");
        let mut settings = vec![
            ("scheduler", spec.scheduler().name().to_owned()),
            ("criteria", criteria),
            ("surrogates", fingerprints(&self.surrogates)),
        ];
        settings.extend(self.own_oracle.clone());
        if spec.uses(GeneratorName::Aeg) {
            let trained = || {
                Ok(spec.aeg_steps.map_or("the default".into(), |steps| {
                    format!("trained here, for {steps} steps")
                }))
            };
            settings.push((
                "aeg",
                spec.aeg.as_ref().map_or_else(trained, |path| {
                    Fingerprint::of_file(path).map(|own| own.to_string())
                })?,
            ));
            let latent = format!(
                "{}, within {}",
                spec.search_for(GeneratorName::Aeg).name().to_owned(),
                self.aeg_limit()
            );
            settings
                .push(("aeg search", if self.is_paired() { "round trips".into() } else { latent }));
        }
        if spec.uses(GeneratorName::Transforms) {
            settings.push(("transforms", spec.transforms().to_string()));
            settings.push((
                "transforms search",
                spec.search_for(GeneratorName::Transforms).name().to_owned(),
            ));
        }
        if spec.uses(GeneratorName::Conditions) {
            let (conditions, most) = (&self.conditions, spec.max_severity());
            let is_blind = spec.search_for(GeneratorName::Conditions) == SearchName::Random;
            settings.extend(self.own_conditions.clone());
            settings.push(("conditions", Vec::from_iter(conditions.names()).join(", ")));
            settings.push((
                "conditions search",
                format!("{}, up to severity {most}", if is_blind { "random" } else { "learning" }),
            ));
        }
        Ok(settings)
    }

    /// Where the settings as `given` set aside a part of their preset.
    pub(super) fn departures(
        &self,
        given: &SearchSpec,
        gate: &GateSpec,
        host: &Host<'_>,
    ) -> Option<String> {
        given.preset?;
        let mut names = [given.departures(), gate.departures()].concat();
        names.extend((self.spec.aeg.is_some() && !self.is_paired()).then_some("aeg"));
        let sentence = format!(
            "this departs from the published method in {}",
            vec!["{}"; names.len()].join(", ")
        );
        let settings = Vec::from_iter(names.into_iter().map(|name| vec![Setting::new(name, None)]));
        (!settings.is_empty()).then(|| host.say(Advice::new(sentence, settings)))
    }

    fn aeg_limit(&self) -> f32 {
        self.spec.aeg_limit.unwrap_or(if self.spec.is_by_surrogate() {
            SURROGATE_LIMIT
        } else {
            DEFAULT_LIMIT
        })
    }

    /// Its criteria for `model`, which is profiled if they need that and `folder` does not hold the result.
    pub(super) fn criteria_for(
        &self,
        model: &dyn Model,
        task: &Task<'_>,
        folder: Option<&RunFolder>,
        host: &mut Host<'_>,
    ) -> Result<Option<Criteria>> {
        let specs = self.criteria.concat();
        let mut profile = || Criteria::prepare(&specs, model, task.train(), host.on_event);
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

    /// Takes the general AEG or trains one, if one is needed. `folder` keeps it, so that a run ends with the one that it began with.
    #[cfg_attr(
        not(feature = "torch"),
        expect(unused_variables, reason = "only a lent one can be had")
    )]
    pub(super) fn prepare_aeg(
        &mut self,
        task: &Task<'_>,
        folder: Option<&RunFolder>,
        host: &mut Host<'_>,
    ) -> Result<()> {
        #[cfg(feature = "torch")]
        if self.lacks_aeg() && self.networks.is_none() {
            let make =
                |host: &mut Host<'_>| AnyAeg::by_default(&self.spec, self.trains_aeg(), task, host);
            self.aeg = Some(match folder {
                Some(folder) => AnyAeg::open(
                    &folder.prepared("aeg.safetensors", |path| make(host)?.save(path))?,
                    task.data(),
                    task.common.device,
                )?,
                None => make(host)?,
            });
        }
        Ok(())
    }

    /// A campaign against `model`, once the [AEG](Self::prepare_aeg) is there.
    pub(super) fn campaign_on<'a>(
        &'a self,
        model: &'a dyn Model,
        data: &'a dyn Dataset,
        task: &'a Task<'_>,
        gate: Gate,
        criteria: Option<&Criteria>,
    ) -> Result<Campaign<'a>> {
        let spec = &self.spec;
        let TopK(run, made) = spec.top_k();
        let campaign = task
            .spec
            .limit(Campaign::new(model, data, gate), task.common.device)
            .screen(run, made)
            .shrink(!spec.no_shrink);
        let mut campaign =
            self.generators(spec, model)?.into_iter().fold(campaign, Campaign::generator);
        if let Some(criteria) = criteria {
            let [steering, watched] = &self.criteria;
            campaign = steering.iter().try_fold(campaign, |campaign, spec| {
                criteria.guide(spec).map(|guide| campaign.guide(guide))
            })?;
            campaign = watched.iter().try_fold(campaign, |campaign, spec| {
                criteria.guide(spec).map(|guide| campaign.watch(guide))
            })?;
        }
        if spec.by_margin() {
            campaign = campaign.guide(MarginGuide::default());
        }
        let campaign = match spec.scheduler() {
            SchedulerName::Uniform => campaign.scheduler(Uniform::default()),
            SchedulerName::Recency => campaign.scheduler(Recency::default()),
            SchedulerName::Deephunter => campaign.scheduler(LeastVisited::default()),
            SchedulerName::LowMargin => campaign.scheduler(LowMargin::default()),
        };
        if let Some(oracle) = &self.oracle {
            return Ok(campaign.oracle(oracle.clone()));
        }
        Ok(match task.spec.oracle()? {
            OracleName::Label if task.detects() => campaign.oracle(DetectionOracle::new(model)?),
            OracleName::Label => campaign,
            OracleName::Prediction => campaign.oracle(PredictionOracle::default()),
            OracleName::Disagreement => {
                campaign.oracle(DisagreementOracle::new(model, as_models(&task.against))?)
            }
        })
    }

    /// Its generators, each searched as `spec` says.
    pub(super) fn generators<'a>(
        &'a self,
        spec: &SearchSpec,
        model: &'a dyn Model,
    ) -> Result<Vec<Box<dyn Generator + 'a>>> {
        let build = |name| match name {
            GeneratorName::Aeg => self.aeg_search(spec.search_for(name), model),
            GeneratorName::Transforms => {
                self.search(spec.search_for(name), spec.transforms(), model)
            }
            GeneratorName::Conditions => {
                Ok(Box::new(spec.condition_search(self.conditions.clone())?) as Box<dyn Generator>)
            }
            GeneratorName::Deephunter => Ok(Box::new(DeepHunter::default()) as Box<dyn Generator>),
        };
        spec.generators().into_iter().map(build).collect()
    }

    fn aeg_search<'a>(
        &'a self,
        how: SearchName,
        model: &'a dyn Model,
    ) -> Result<Box<dyn Generator + 'a>> {
        let (limit, in_detail) = (self.aeg_limit(), self.spec.is_by_surrogate());
        #[cfg(feature = "torch")]
        match &self.aeg {
            Some(AnyAeg::Paired(aeg)) => return Ok(Box::new(aeg.clone())),
            Some(AnyAeg::Latent(aeg)) => {
                let aeg = aeg.clone().with_limit(limit)?;
                return self.search(how, if in_detail { aeg.in_detail() } else { aeg }, model);
            }
            None => {}
        }
        let networks =
            self.networks.clone().ok_or_else(|| Error::invalid("the AEG has not been prepared"))?;
        self.search(how, LentAeg::new(networks, limit, in_detail)?, model)
    }

    /// Its generators as a training uses them, each searched as `spec` says.
    #[cfg(feature = "torch")]
    pub(super) fn for_training<'a>(
        &'a self,
        spec: &SearchSpec,
        model: &'a dyn Model,
    ) -> Result<Vec<Box<dyn Generator + 'a>>> {
        let mut generators = self.generators(spec, model)?;
        if let Some(place) =
            spec.generators().iter().position(|&own| own == GeneratorName::Conditions)
        {
            generators[place] =
                Box::new(spec.condition_search(self.conditions.clone())?.at_any_severity());
        }
        Ok(generators)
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

pub(super) fn as_models(models: &[Arc<dyn Model>]) -> Vec<&dyn Model> {
    models.iter().map(Arc::as_ref).collect()
}

pub(super) fn fingerprints(models: &[Arc<dyn Model>]) -> String {
    Vec::from_iter(models.iter().map(|model| model.fingerprint().to_string())).join(" ")
}
