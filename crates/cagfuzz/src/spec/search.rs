use std::num::NonZeroUsize;
use std::path::PathBuf;

#[cfg(feature = "torch")]
use cagfuzz_aeg::PairedAeg;
use cagfuzz_aeg::SURROGATE_LIMIT;
use cagfuzz_core::{ImageShape, Result, advice};
use cagfuzz_coverage::CriterionSpec;
use cagfuzz_transforms::{Conditions, Transforms};

use super::companion::Companion;
use super::fields::settings;
use super::parts::{GeneratorName, Guide, Preset, SchedulerName, SearchName, TopK, guide};
use crate::ConditionSearch;

/// Making a mutant and gating it costs a small part of a detector's pass.
const DETECTOR_TOP_K: TopK = TopK(1, 6);

settings! {
    /// How to search. What is left open follows from the rest, so that one of these can be laid over another.
    pub struct SearchSpec {
        /// Settings to start from.
        preset: Option<Preset>,
        /// What makes mutants: by default, the AEG, with the conditions for images of 64 pixels or more, and else the transforms.
        generator: Vec<GeneratorName>,
        /// A trained AEG. By default it is the general one.
        aeg: Option<PathBuf>,
        /// With this, an AEG is trained for so many steps on the training data, and cached.
        aeg_steps: Option<NonZeroUsize>,
        /// The bound on the AEG's latent offsets.
        aeg_limit: Option<f32>,
        /// The transforms and their limits.
        transforms: Option<Transforms>,
        /// The conditions to combine: by default, those of [`Conditions::searched`].
        conditions: Option<Conditions>,
        /// Files of learned changes, which join any conditions that are named.
        learned: Vec<PathBuf>,
        /// The greatest severity of each: by default, 1.
        max_severity: Option<f32>,
        /// Whether no gradients are taken from the model under test.
        black_box: bool,
        /// Models to take gradients from in its place.
        surrogate: Vec<Companion>,
        /// How genomes are searched.
        search: Option<SearchName>,
        /// What steers: by default, the margin.
        guide: Vec<Guide>,
        /// What is measured without steering: by default, neuron coverage.
        watch: Vec<Guide>,
        /// How parents are chosen.
        scheduler: Option<SchedulerName>,
        /// How mutants are screened by their similarity.
        top_k: Option<TopK>,
        /// Whether findings are left as they were found.
        no_shrink: bool,
    }
}

impl SearchSpec {
    /// The same generators with no guidance of any kind.
    pub(super) fn unguided(&self) -> Self {
        let (search, scheduler) = (Some(SearchName::Random), Some(SchedulerName::Uniform));
        // The control keeps the limit that surrogates bring, so that only the guidance differs.
        let aeg_limit = self.aeg_limit.or(self.is_by_surrogate().then_some(SURROGATE_LIMIT));
        Self {
            guide: vec![Guide::None],
            search,
            scheduler,
            surrogate: Vec::new(),
            aeg_limit,
            ..self.clone()
        }
    }

    /// The same search, without what only serves to describe its findings.
    #[cfg(feature = "torch")]
    pub(super) fn counting_only(self) -> Self {
        Self { watch: vec![Guide::None], no_shrink: true, ..self }
    }

    pub(super) fn deephunter(model_shows_layers: bool) -> Result<Self> {
        let guide = vec![if model_shows_layers { guide("nc")? } else { Guide::None }];
        let (generator, scheduler) =
            (vec![GeneratorName::Deephunter], Some(SchedulerName::Deephunter));
        Ok(Self { generator, guide, scheduler, top_k: Some(TopK(1, 1)), ..Self::default() })
    }

    /// These settings, with what they leave open taken from their preset, or else from `base`.
    pub(super) fn over(&self, base: &Self) -> Result<Self> {
        let under = match self.preset {
            None => base.clone(),
            #[cfg(not(feature = "torch"))]
            Some(Preset::Paper) => {
                return Err(crate::device::needs_libtorch("the published method"));
            }
            #[cfg(feature = "torch")]
            Some(Preset::Paper) => Self {
                generator: vec![GeneratorName::Aeg],
                black_box: true,
                guide: vec![guide("nc:threshold=0.1,scale=layer")?],
                scheduler: Some(SchedulerName::Recency),
                top_k: Some(TopK(PairedAeg::CHECKPOINTS / 2, PairedAeg::CHECKPOINTS)),
                aeg: base.aeg.clone().filter(|path| PairedAeg::is_in(path)),
                aeg_steps: base.aeg_steps,
                watch: base.watch.clone(),
                no_shrink: base.no_shrink,
                ..Self::default()
            },
        };
        fn either<T>(own: Vec<T>, under: Vec<T>) -> Vec<T> {
            if own.is_empty() { under } else { own }
        }
        let own = self.clone();
        let asks_for_gradients = own.search == Some(SearchName::Gradient);
        let merged = Self {
            preset: own.preset.or(under.preset),
            generator: either(own.generator, under.generator),
            aeg: own.aeg.or(under.aeg.filter(|_| own.aeg_steps.is_none())),
            aeg_steps: own.aeg_steps.or(under.aeg_steps),
            aeg_limit: own.aeg_limit.or(under.aeg_limit),
            transforms: own.transforms.or(under.transforms),
            conditions: own.conditions.or(under.conditions),
            learned: either(own.learned, under.learned),
            max_severity: own.max_severity.or(under.max_severity),
            black_box: own.black_box || (under.black_box && !asks_for_gradients),
            surrogate: either(own.surrogate, under.surrogate),
            search: own.search.or(under.search),
            guide: either(own.guide, under.guide),
            watch: either(own.watch, under.watch),
            scheduler: own.scheduler.or(under.scheduler),
            top_k: own.top_k.or(under.top_k),
            no_shrink: own.no_shrink || under.no_shrink,
        };
        self.check_within(&merged)?;
        merged
            .condition_search(Conditions::searched())
            .map_err(|cause| cause.advise(advice!("correct {}", max_severity)))?;
        Ok(merged)
    }

    /// Refuses settings that contradict each other, or that would have no effect in `merged`.
    fn check_within(&self, merged: &Self) -> Result<()> {
        use GeneratorName::{Aeg, Transforms};
        let searched = || [Aeg, Transforms].into_iter().filter(|&generator| merged.uses(generator));
        let alone = |guides: &[Guide]| guides.len() == 1 || !guides.contains(&Guide::None);
        let takes_gradients =
            searched().any(|generator| merged.search_for(generator) == SearchName::Gradient);
        const NO_AEG: &str = "{} would not be used: add aeg to {}";
        let faults = [
            (self.aeg.is_some() && !merged.uses(Aeg), advice!(NO_AEG, aeg, generator)),
            (self.aeg_steps.is_some() && !merged.uses(Aeg), advice!(NO_AEG, aeg_steps, generator)),
            (self.aeg_limit.is_some() && !merged.uses(Aeg), advice!(NO_AEG, aeg_limit, generator)),
            (
                self.aeg.is_some() && self.aeg_steps.is_some(),
                advice!("{} is for an AEG that is trained here, and not for {}", aeg_steps, aeg),
            ),
            (
                self.aeg_limit.is_some_and(|limit| !(limit > 0.0 && limit <= 1.0)),
                advice!("{} is above 0 and at most 1", aeg_limit),
            ),
            (
                self.transforms.is_some() && !merged.uses(Transforms),
                advice!("{} would not be used: add transforms to {}", transforms, generator),
            ),
            (
                self.names_conditions() && !merged.uses(GeneratorName::Conditions),
                advice!(
                    "{}, {} and {} would not be used: add conditions to {}",
                    conditions,
                    learned,
                    max_severity,
                    generator
                ),
            ),
            (
                self.search.is_some_and(|own| {
                    own != SearchName::Random || !merged.uses(GeneratorName::Conditions)
                }) && searched().next().is_none(),
                advice!("{} would not be used: add aeg or transforms to {}", search, generator),
            ),
            (
                !self.surrogate.is_empty() && !takes_gradients,
                advice!(
                    "{} would not be used: only {} takes gradients",
                    surrogate,
                    search = "gradient"
                ),
            ),
            (
                merged.search == Some(SearchName::Gradient)
                    && merged.black_box
                    && merged.surrogate.is_empty(),
                advice!(
                    "{} with {} needs a {} to take gradients from",
                    search = "gradient",
                    black_box,
                    surrogate
                ),
            ),
            (
                !alone(&self.guide),
                advice!("{} cannot be combined with another guide", guide = "none"),
            ),
            (
                !alone(&self.watch),
                advice!("{} cannot be combined with a criterion", watch = "none"),
            ),
            (
                self.watch.contains(&Guide::Margin),
                advice!("{} takes a coverage criterion, and margin is none", watch),
            ),
        ];
        faults
            .into_iter()
            .find(|&(applies, _)| applies)
            .map_or(Ok(()), |(_, fault)| Err(fault.error()))
    }

    /// The settings that set aside a part of the preset.
    pub(super) fn departures(&self) -> Vec<&'static str> {
        let given = [
            (!self.generator.is_empty(), "generator"),
            (!self.guide.is_empty(), "guide"),
            (self.scheduler.is_some(), "scheduler"),
            (self.top_k.is_some(), "top_k"),
        ];
        given.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect()
    }

    /// Whether a setting is about searching the AEG's latent space, which the published AEG has none of.
    pub(super) fn needs_latent_aeg(&self) -> bool {
        self.aeg_limit.is_some()
            || self.is_by_surrogate()
            || self.search.is_some_and(|search| search != SearchName::Random)
                && !self.uses(GeneratorName::Transforms)
    }

    /// Each once, in a fixed order, so that how they were typed does not matter.
    pub(super) fn generators(&self) -> Vec<GeneratorName> {
        [
            GeneratorName::Aeg,
            GeneratorName::Transforms,
            GeneratorName::Conditions,
            GeneratorName::Deephunter,
        ]
        .into_iter()
        .filter(|&generator| self.uses(generator))
        .collect()
    }

    pub(super) fn uses(&self, generator: GeneratorName) -> bool {
        match generator {
            _ if !self.generator.is_empty() => self.generator.contains(&generator),
            GeneratorName::Aeg => true,
            GeneratorName::Transforms => self.transforms.is_some() || !self.names_conditions(),
            GeneratorName::Conditions => self.names_conditions(),
            GeneratorName::Deephunter => false,
        }
    }

    fn names_conditions(&self) -> bool {
        self.conditions.is_some() || !self.learned.is_empty() || self.max_severity.is_some()
    }

    /// With the generators that suit images of `shape`, if no setting has chosen any.
    pub(super) fn for_images(mut self, shape: ImageShape) -> Self {
        let is_open = self.generator.is_empty() && self.transforms.is_none();
        if is_open && shape.is_photograph() {
            self.generator = vec![GeneratorName::Aeg, GeneratorName::Conditions];
        }
        self
    }

    /// With the conditions alone, since only they say where they move a box.
    pub(super) fn for_detector(mut self) -> Result<Self> {
        if self.generator.is_empty() {
            self.generator = vec![GeneratorName::Conditions];
        }
        if self.search_for(GeneratorName::Conditions) != SearchName::Random {
            self.top_k.get_or_insert(DETECTOR_TOP_K);
        }
        if self.generators() != [GeneratorName::Conditions] || self.preset.is_some() {
            return Err(advice!(
                "a detector is searched with {} alone, and with no {}",
                generator = "conditions",
                preset
            )
            .error());
        }
        self.check_within(&self).map(|()| self)
    }

    pub(super) fn is_by_surrogate(&self) -> bool {
        !self.surrogate.is_empty() && self.search_for(GeneratorName::Aeg) == SearchName::Gradient
    }

    /// Without the AEG, unless a setting asks for it.
    pub(super) fn without_default_aeg(mut self, shape: ImageShape) -> Self {
        let asks = self.aeg.is_some() || self.aeg_steps.is_some() || self.aeg_limit.is_some();
        if self.generator.is_empty() && !asks {
            self.generator = self.clone().for_images(shape).generators();
            self.generator.retain(|&own| own != GeneratorName::Aeg);
        }
        self
    }

    pub(super) fn max_severity(&self) -> f32 {
        self.max_severity.unwrap_or(1.0)
    }

    pub(super) fn condition_search(&self, conditions: Conditions) -> Result<ConditionSearch> {
        let search = ConditionSearch::new(conditions, self.max_severity())?;
        Ok(if self.search_for(GeneratorName::Conditions) == SearchName::Random {
            search.blind()
        } else {
            search
        })
    }

    pub(super) fn transforms(&self) -> Transforms {
        self.transforms.clone().unwrap_or_else(Transforms::standard)
    }

    pub(super) fn search_for(&self, generator: GeneratorName) -> SearchName {
        // A surrogate steers the AEG, or the transforms where they are all there is.
        let steered = generator == GeneratorName::Aeg || !self.uses(GeneratorName::Aeg);
        let follows_target = generator == GeneratorName::Aeg && !self.black_box && self.by_margin();
        self.search.unwrap_or(if follows_target || (steered && !self.surrogate.is_empty()) {
            SearchName::Gradient
        } else if self.by_margin() {
            SearchName::Evolution
        } else {
            SearchName::Random
        })
    }

    pub(super) fn by_margin(&self) -> bool {
        self.guide.is_empty() || self.guide.contains(&Guide::Margin)
    }

    pub(super) fn scheduler(&self) -> SchedulerName {
        self.scheduler.unwrap_or(if self.by_margin() {
            SchedulerName::LowMargin
        } else {
            SchedulerName::Uniform
        })
    }

    pub(super) fn top_k(&self) -> TopK {
        self.top_k.unwrap_or(TopK(1, 1))
    }

    /// The criteria that steer, and those that are only watched.
    pub(super) fn criteria(&self, model_shows_layers: bool) -> Result<[Vec<CriterionSpec>; 2]> {
        let default = if self.watch.is_empty() && model_shows_layers {
            vec![guide("nc")?]
        } else {
            Vec::new()
        };
        let mut seen = Vec::new();
        Ok([self.guide.clone(), [self.watch.clone(), default].concat()].map(|guides| {
            let first = seen.len();
            for guide in guides {
                if let Guide::Coverage(spec) = guide
                    && !seen.contains(&spec)
                {
                    seen.push(spec);
                }
            }
            seen[first..].to_vec()
        }))
    }
}
