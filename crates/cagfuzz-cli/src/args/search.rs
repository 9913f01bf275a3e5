//! The flags that say how to search, and what follows from them.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cagfuzz::aeg::{Aeg, PairedAeg};
use cagfuzz::coverage::CriterionSpec;
use cagfuzz::{Error, Result, Transforms};
use clap::{Args, ValueEnum};

use super::Companion;

/// Every flag is optional, so that one set can be laid over another.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Search")]
pub(crate) struct SearchArgs {
    /// Start from the published method; any other flag overrides its part
    #[arg(long, value_name = "NAME")]
    pub(crate) preset: Option<Preset>,
    /// What makes mutants [default: aeg,transforms]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    generator: Vec<GeneratorName>,
    /// An AEG from `cagfuzz aeg train` [default: train one, and cache it]
    #[arg(long, value_name = "F")]
    pub(crate) aeg: Option<PathBuf>,
    /// The training steps of an AEG that is trained here
    #[arg(long, value_name = "N", conflicts_with = "aeg")]
    pub(crate) aeg_steps: Option<NonZeroUsize>,
    /// The bound on the AEG's latent offsets, as an RMS where the latent vectors have 1 [default: 0.15, or 0.3 with --surrogate]
    #[arg(long, value_name = "RMS", value_parser = aeg_limit)]
    pub(crate) aeg_limit: Option<f32>,
    /// Some of rotate, shift, scale, shear, contrast, brightness, blur (together: standard), noise, jpeg, gamma,
    /// colour, perspective and occlusion, each optionally with a limit, as in standard,rotate=5,jpeg [default: standard]
    #[arg(long, value_name = "LIST")]
    transforms: Option<Transforms>,
    /// Take no gradients from the model under test
    #[arg(long)]
    black_box: bool,
    /// Take gradients from this model, and none from the one under test; repeatable
    #[arg(long, value_name = "M")]
    pub(crate) surrogate: Vec<Companion>,
    /// How genomes are searched [default: gradient for the AEG and evolution for transforms, where the other flags allow]
    #[arg(long, value_name = "HOW")]
    search: Option<SearchName>,
    /// What makes a mutant worth keeping as a parent; repeat to combine: margin, none, or a
    /// criterion such as nc:threshold=0.1,scale=layer or kmnc:k=1000 [default: margin]
    #[arg(long, value_name = "GUIDE", value_parser = guide)]
    guide: Vec<Guide>,
    /// A criterion to measure without steering by it, or none; repeatable [default: nc, if the model shows its layers]
    #[arg(long, value_name = "SPEC", value_parser = guide)]
    watch: Vec<Guide>,
    /// How parents are chosen [default: low-margin, or uniform if margin is no guide]
    #[arg(long, value_name = "NAME")]
    scheduler: Option<SchedulerName>,
    /// Make N mutants of each parent, and run only the K most like their seed
    #[arg(long, value_name = "K/N", value_parser = top_k)]
    top_k: Option<(usize, usize)>,
    /// Report findings as they were found, not reduced to the smallest recipe that still fails
    #[arg(long)]
    pub(crate) no_shrink: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Preset {
    /// CAGFuzz as published: class-pair CycleGANs, top-K by VGG-19 similarity, NC and recency
    Paper,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum GeneratorName {
    Aeg,
    Transforms,
    /// DeepHunter's transforms and pixel rule, as a baseline
    Deephunter,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum SearchName {
    Random,
    Evolution,
    Gradient,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum SchedulerName {
    Uniform,
    /// The newest first, as published
    Recency,
    /// The less likely the more often fuzzed
    #[value(alias = "least-visited")]
    Deephunter,
    /// The nearest to failing first
    #[value(alias = "margin")]
    LowMargin,
}

#[derive(Clone, PartialEq)]
enum Guide {
    None,
    Margin,
    Coverage(CriterionSpec),
}

/// The name that a flag's value is typed as.
pub(crate) fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn aeg_limit(text: &str) -> Result<f32> {
    let limit = text.parse().ok().filter(|&limit| limit > 0.0 && limit <= 1.0);
    limit.ok_or_else(|| Error::invalid("give a number above 0 and at most 1"))
}

fn guide(text: &str) -> Result<Guide> {
    match text {
        "none" => Ok(Guide::None),
        "margin" => Ok(Guide::Margin),
        spec => spec.parse().map(Guide::Coverage),
    }
}

fn top_k(text: &str) -> Result<(usize, usize)> {
    let numbers =
        text.split_once('/').and_then(|(run, made)| run.parse().ok().zip(made.parse().ok()));
    numbers
        .filter(|&(run, made)| 1 <= run && run <= made && made <= 256)
        .ok_or_else(|| Error::invalid("give K/N, where 1 <= K <= N <= 256, as in 2/4"))
}

impl SearchArgs {
    /// The same generators with no guidance of any kind.
    pub(crate) fn unguided(&self) -> Self {
        let (search, scheduler) = (Some(SearchName::Random), Some(SchedulerName::Uniform));
        // The control keeps the limit that surrogates bring, so that only the guidance differs.
        let by_surrogate = !self.surrogate.is_empty()
            && self.search_for(GeneratorName::Aeg) == SearchName::Gradient;
        let aeg_limit = self.aeg_limit.or(by_surrogate.then_some(Aeg::SURROGATE_LIMIT));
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
    pub(crate) fn counting_only(self) -> Self {
        Self { watch: vec![Guide::None], no_shrink: true, ..self }
    }

    pub(crate) fn deephunter(model_shows_layers: bool) -> Result<Self> {
        let guide = vec![if model_shows_layers { guide("nc")? } else { Guide::None }];
        let (generator, scheduler) =
            (vec![GeneratorName::Deephunter], Some(SchedulerName::Deephunter));
        Ok(Self { generator, guide, scheduler, top_k: Some((1, 1)), ..Self::default() })
    }

    /// These flags, with what they leave open taken from their preset, or else from `base`.
    pub(crate) fn over(&self, base: &Self) -> Result<Self> {
        let under = match self.preset {
            None => base.clone(),
            Some(Preset::Paper) => Self {
                generator: vec![GeneratorName::Aeg],
                black_box: true,
                guide: vec![guide("nc:threshold=0.1,scale=layer")?],
                scheduler: Some(SchedulerName::Recency),
                top_k: Some((PairedAeg::CHECKPOINTS / 2, PairedAeg::CHECKPOINTS)),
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
        Ok(merged)
    }

    /// Refuses flags that contradict each other, or that would have no effect in `merged`.
    fn check_within(&self, merged: &Self) -> Result<()> {
        use GeneratorName::{Aeg, Transforms};
        let searched = || [Aeg, Transforms].into_iter().filter(|&generator| merged.uses(generator));
        let alone = |guides: &[Guide]| guides.len() == 1 || !guides.contains(&Guide::None);
        let faults = [
            (
                self.aeg.is_some() && !merged.uses(Aeg),
                "--aeg would not be used: add aeg to --generator",
            ),
            (
                self.aeg_steps.is_some() && !merged.uses(Aeg),
                "--aeg-steps would not be used: add aeg to --generator",
            ),
            (
                self.aeg_limit.is_some() && !merged.uses(Aeg),
                "--aeg-limit would not be used: add aeg to --generator",
            ),
            (
                self.transforms.is_some() && !merged.uses(Transforms),
                "--transforms would not be used: add transforms to --generator",
            ),
            (
                self.search.is_some() && searched().next().is_none(),
                "--search would not be used: add aeg or transforms to --generator",
            ),
            (
                !self.surrogate.is_empty()
                    && searched()
                        .all(|generator| merged.search_for(generator) != SearchName::Gradient),
                "--surrogate would not be used: only `--search gradient` takes gradients",
            ),
            (
                merged.search == Some(SearchName::Gradient)
                    && merged.black_box
                    && merged.surrogate.is_empty(),
                "`--search gradient` with --black-box needs a --surrogate to take gradients from",
            ),
            (!alone(&self.guide), "`--guide none` cannot be combined with another guide"),
            (!alone(&self.watch), "`--watch none` cannot be combined with a criterion"),
            (
                self.watch.contains(&Guide::Margin),
                "--watch takes a coverage criterion, and margin is none",
            ),
        ];
        faults
            .into_iter()
            .find(|&(applies, _)| applies)
            .map_or(Ok(()), |(_, fault)| Err(Error::invalid(fault)))
    }

    /// The flags that set aside a part of the preset.
    pub(crate) fn departures(&self) -> Vec<&'static str> {
        let given = [
            (!self.generator.is_empty(), "--generator"),
            (!self.guide.is_empty(), "--guide"),
            (self.scheduler.is_some(), "--scheduler"),
            (self.top_k.is_some(), "--top-k"),
        ];
        given.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect()
    }

    /// Whether a flag is about searching the AEG's latent space, which the published AEG has none of.
    pub(crate) fn needs_latent_aeg(&self) -> bool {
        self.aeg_limit.is_some()
            || !self.surrogate.is_empty()
                && self.search_for(GeneratorName::Aeg) == SearchName::Gradient
            || self.search.is_some_and(|search| search != SearchName::Random)
                && !self.uses(GeneratorName::Transforms)
    }

    /// Each once, in a fixed order, so that how they were typed does not matter.
    pub(crate) fn generators(&self) -> Vec<GeneratorName> {
        GeneratorName::value_variants()
            .iter()
            .copied()
            .filter(|&generator| self.uses(generator))
            .collect()
    }

    pub(crate) fn uses(&self, generator: GeneratorName) -> bool {
        self.generator.contains(&generator)
            || (self.generator.is_empty() && generator != GeneratorName::Deephunter)
    }

    pub(crate) fn transforms(&self) -> Transforms {
        self.transforms.clone().unwrap_or_else(Transforms::standard)
    }

    pub(crate) fn search_for(&self, generator: GeneratorName) -> SearchName {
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

    pub(crate) fn by_margin(&self) -> bool {
        self.guide.is_empty() || self.guide.contains(&Guide::Margin)
    }

    pub(crate) fn scheduler(&self) -> SchedulerName {
        self.scheduler.unwrap_or(if self.by_margin() {
            SchedulerName::LowMargin
        } else {
            SchedulerName::Uniform
        })
    }

    pub(crate) fn top_k(&self) -> (usize, usize) {
        self.top_k.unwrap_or((1, 1))
    }

    /// The criteria that steer, and those that are only watched.
    pub(crate) fn criteria(&self, model_shows_layers: bool) -> Result<[Vec<CriterionSpec>; 2]> {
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
