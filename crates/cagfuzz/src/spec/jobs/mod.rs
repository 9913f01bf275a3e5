//! The built-in jobs, one a file: its settings, and what running it does.

mod attack;
mod check;
mod check_detector;
mod compare;
mod correlate;
mod coverage;
mod coverage_report;
#[cfg(feature = "demo")]
mod demo;
mod fuzz;
#[cfg(feature = "torch")]
mod harden;
#[cfg(feature = "torch")]
mod harden_files;
mod metrics;
mod render;
mod replay;
#[cfg(feature = "torch")]
mod robustness;
mod stored;
mod summary;
mod sweep;
mod tested;
#[cfg(feature = "torch")]
mod train;
#[cfg(feature = "torch")]
mod train_aeg;
mod transfer;
mod witness;

use cagfuzz_core::{Error, Inputs, Result};

use super::fields::Field;
use super::host::{Common, Host};
use super::report::Report;
pub use attack::AttackSpec;
pub use check::CheckSpec;
pub use compare::{CompareSpec, Variant};
pub use correlate::{CorrelateSpec, Pair, pairs_json};
pub use coverage::{CoverageSpec, NamedCriterion};
#[cfg(feature = "demo")]
pub use demo::DemoSpec;
pub use fuzz::FuzzSpec;
#[cfg(feature = "torch")]
pub use harden::HardenSpec;
pub use metrics::MetricsSpec;
pub use render::RenderSpec;
pub use replay::ReplaySpec;
#[cfg(feature = "torch")]
pub use robustness::RobustnessSpec;
pub use stored::{MergeSpec, ReportSpec};
pub use sweep::{LevelsSpec, SweepSpec};
pub use tested::StoredRun;
#[cfg(feature = "torch")]
pub use train::TrainSpec;
#[cfg(feature = "torch")]
pub use train_aeg::TrainAegSpec;
pub use transfer::TransferSpec;
pub use witness::AskWitnessSpec;

macro_rules! jobs {
    ($($(#[$only:meta])* $name:literal => $variant:ident($spec:ty),)*) => {
        /// What a [`Spec`](crate::Spec) does, with that job's own settings.
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        pub enum Job {
            $($(#[$only])* #[doc = concat!("`", $name, "`.")] $variant(Box<$spec>),)*
        }

        impl Job {
            /// The job of this name, with its defaults.
            pub fn named(name: &str) -> Result<Self> {
                match name {
                    $($(#[$only])* $name => Ok(Self::$variant(Box::default())),)*
                    _ => Err(Error::invalid(format!("`{name}` is no job; give one of {}", [$($name),*].join(", ")))),
                }
            }

            /// The value of `job` in a spec, which is also the command's name.
            pub fn name(&self) -> &'static str {
                match self { $($(#[$only])* Self::$variant(_) => $name,)* }
            }

            pub(super) fn fields(&self) -> &dyn Field {
                match self { $($(#[$only])* Self::$variant(own) => own.as_ref(),)* }
            }

            pub(super) fn fields_mut(&mut self) -> &mut dyn Field {
                match self { $($(#[$only])* Self::$variant(own) => own.as_mut(),)* }
            }

            pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
                match self { $($(#[$only])* Self::$variant(own) => own.run(common, host),)* }
            }
        }
    };
}

jobs! {
    "check" => Check(CheckSpec),
    "sweep" => Sweep(SweepSpec),
    "render" => Render(RenderSpec),
    "fuzz" => Fuzz(FuzzSpec),
    #[cfg(feature = "demo")]
    "demo" => Demo(DemoSpec),
    "compare" => Compare(CompareSpec),
#[cfg(feature = "torch")]
    "harden" => Harden(HardenSpec),
    "report" => Report(ReportSpec),
    "merge" => Merge(MergeSpec),
    "replay" => Replay(ReplaySpec),
    "transfer" => Transfer(TransferSpec),
    "witness" => Witness(AskWitnessSpec),
    "metrics" => Metrics(MetricsSpec),
    "attack" => Attack(AttackSpec),
#[cfg(feature = "torch")]
    "robustness" => Robustness(RobustnessSpec),
    "coverage" => Coverage(CoverageSpec),
    "correlate" => Correlate(CorrelateSpec),
#[cfg(feature = "torch")]
    "train" => Train(TrainSpec),
#[cfg(feature = "torch")]
    "aeg train" => TrainAeg(TrainAegSpec),
}

impl Job {
    pub(super) fn rehearse(&self, common: &Common, host: &mut Host<'_>) -> Result<Inputs> {
        match self {
            Self::Fuzz(own) => own.rehearse(common, host),
            Self::Sweep(own) => own.rehearse(common, host),
            _ => Err(Error::Unsupported("only a campaign or a sweep can be rehearsed".into())),
        }
    }
}
