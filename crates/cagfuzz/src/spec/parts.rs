//! The built-in parts of a search, by name.

use cagfuzz_core::{Error, Result};
use cagfuzz_coverage::CriterionSpec;

use super::values::{as_text, named};

named! {
    /// Settings to start from.
    pub enum Preset {
        /// CAGFuzz as published: class-pair CycleGANs, top-K by VGG-19 similarity, NC and recency.
        Paper = "paper",
    }
}

named! {
    /// What makes mutants.
    pub enum GeneratorName {
        /// The CycleGAN.
        Aeg = "aeg",
        /// [`Transforms`](crate::Transforms).
        Transforms = "transforms",
        /// [`ConditionSearch`](crate::ConditionSearch).
        Conditions = "conditions",
        /// [`DeepHunter`](crate::DeepHunter), as a baseline.
        Deephunter = "deephunter",
    }
}

named! {
    /// How genomes are searched.
    pub enum SearchName {
        /// [`RandomSearch`](crate::RandomSearch).
        Random = "random",
        /// [`EvolutionSearch`](crate::EvolutionSearch).
        Evolution = "evolution",
        /// [`GradientSearch`](crate::GradientSearch), or with surrogates [`SurrogateSearch`](crate::SurrogateSearch).
        Gradient = "gradient",
    }
}

named! {
    /// How parents are chosen.
    pub enum SchedulerName {
        /// All alike.
        Uniform = "uniform",
        /// The newest first, as published.
        Recency = "recency",
        /// The less likely the more often fuzzed.
        Deephunter = "deephunter",
        /// The nearest to failing first.
        LowMargin = "low-margin",
    }
}

named! {
    /// What counts as a failure.
    pub enum OracleName {
        /// The model's answer is not the label.
        Label = "label",
        /// The model's answer is not the one that it gave the seed.
        Prediction = "prediction",
        /// The model and another give different answers.
        Disagreement = "disagreement",
    }
}

/// What makes a mutant worth keeping as a parent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Guide {
    /// Nothing: only seeds are mutated.
    None,
    /// Coming nearer to failing.
    Margin,
    /// Adding coverage.
    Coverage(CriterionSpec),
}

/// Run K of the N mutants that are made of each parent. It is written `K/N`.
#[derive(Debug, Clone, Copy)]
pub struct TopK(pub usize, pub usize);

as_text!(false, TopK, top_k, |own: &Self| format!("{}/{}", own.0, own.1));
as_text!(false, Guide, guide, |own: &Self| match own {
    Self::None => "none".into(),
    Self::Margin => "margin".into(),
    Self::Coverage(spec) => spec.to_string(),
});

pub(super) fn guide(text: &str) -> Result<Guide> {
    match text {
        "none" => Ok(Guide::None),
        "margin" => Ok(Guide::Margin),
        spec => spec.parse().map(Guide::Coverage),
    }
}

fn top_k(text: &str) -> Result<TopK> {
    let numbers =
        text.split_once('/').and_then(|(run, made)| run.parse().ok().zip(made.parse().ok()));
    numbers
        .filter(|&(run, made)| 1 <= run && run <= made && made <= 256)
        .map(|(run, made)| TopK(run, made))
        .ok_or_else(|| Error::invalid("give K/N, where 1 <= K <= N <= 256, as in 2/4"))
}
