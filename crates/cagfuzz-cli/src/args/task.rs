//! The flags that say what is searched, for what, and for how long.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use cagfuzz::torch::Device;
use cagfuzz::{Campaign, Checking, Error, Pick, Result};
use clap::{Args, ValueEnum};

use super::{Companion, DataArgs, ForceArg, GateArgs, ModelArgs};

const GPU_ROUND_QUERIES: usize = 1024;

#[derive(Args)]
#[command(next_help_heading = "Task")]
pub(crate) struct TaskArgs {
    /// Training data, for the AEG, the gate's threshold and coverage profiles [default: --data]
    #[arg(long, value_name = "T")]
    pub(crate) train: Option<PathBuf>,
    /// The most seeds; only images that the model gets right count [default: 1000]
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroUsize>,
    /// Which images become seeds
    #[arg(long, default_value = "stratified", value_name = "HOW")]
    pick: PickName,
    /// The most passes of one image through the model, forward or backward [default: 20000, or no limit with --time]
    #[arg(long, value_name = "N")]
    queries: Option<NonZeroUsize>,
    /// Stop after searching for this long in all, as in 90s or 10m; preparation is not counted
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Queries in a round for each generator, which are run as one batch [default: 128, or 1024 on a GPU]
    #[arg(long, value_name = "N")]
    round_queries: Option<usize>,
    /// What counts as a failure [default: label, or disagreement with --against]
    #[arg(long, value_name = "NAME")]
    oracle: Option<OracleName>,
    /// A model whose disagreement with the one under test is a failure; repeatable
    #[arg(long, value_name = "M")]
    pub(crate) against: Vec<Companion>,
    #[command(flatten)]
    force: ForceArg,
    /// A TOML file of flags, such as `seeds = 200`; those on the command line win
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) model: ModelArgs,
    #[command(flatten)]
    pub(crate) data: DataArgs,
    #[command(flatten)]
    pub(crate) gate: GateArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum PickName {
    Stratified,
    First,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum OracleName {
    /// The model's answer is not the label
    Label,
    /// The model's answer is not the one that it gave the seed
    Prediction,
    /// The model and one of --against give different answers
    Disagreement,
}

impl TaskArgs {
    pub(crate) fn oracle(&self) -> Result<OracleName> {
        match (self.oracle, self.against.is_empty()) {
            (None, true) => Ok(OracleName::Label),
            (None | Some(OracleName::Disagreement), false) => Ok(OracleName::Disagreement),
            (Some(OracleName::Disagreement), true) => {
                Err(Error::invalid("`--oracle disagreement` needs `--against M`"))
            }
            (Some(_), false) => {
                Err(Error::invalid("--against would not be used: give `--oracle disagreement`"))
            }
            (Some(oracle), true) => Ok(oracle),
        }
    }

    pub(crate) fn checking(&self) -> Result<Checking> {
        Ok(if self.oracle()? == OracleName::Label {
            self.force.checking()
        } else {
            Checking::NoLabels
        })
    }

    /// The limit on queries, if there is one.
    pub(crate) fn queries(&self) -> Option<usize> {
        self.queries
            .map(NonZeroUsize::get)
            .or(self.time.is_none().then_some(Campaign::DEFAULT_QUERIES))
    }

    pub(crate) fn seeds(&self) -> usize {
        self.seeds.map_or(Campaign::DEFAULT_SEEDS, NonZeroUsize::get)
    }

    pub(crate) fn pick(&self) -> Pick {
        match self.pick {
            PickName::Stratified => Pick::Stratified,
            PickName::First => Pick::First,
        }
    }

    /// Sets the seeds and the budget.
    pub(crate) fn limit<'a>(&self, campaign: Campaign<'a>, device: Device) -> Campaign<'a> {
        let usual =
            if device == Device::CPU { Campaign::DEFAULT_ROUND_QUERIES } else { GPU_ROUND_QUERIES };
        let campaign = campaign
            .round_queries(self.round_queries.unwrap_or(usual))
            .seeds(self.seeds())
            .pick(self.pick())
            .queries(self.queries().unwrap_or(usize::MAX));
        self.time.into_iter().fold(campaign, Campaign::time)
    }
}
