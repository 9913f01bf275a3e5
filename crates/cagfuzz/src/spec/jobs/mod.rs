//! The built-in jobs, one a file: its settings, and what running it does.

mod attack;
mod check;
mod compare;
mod correlate;
mod coverage;
mod coverage_report;
#[cfg(feature = "demo")]
mod demo;
mod fuzz;
mod harden;
mod harden_files;
mod metrics;
mod render;
mod replay;
mod robustness;
mod stored;
mod summary;
mod sweep;
mod tested;
mod train;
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
pub use harden::HardenSpec;
pub use metrics::MetricsSpec;
pub use render::RenderSpec;
pub use replay::ReplaySpec;
pub use robustness::RobustnessSpec;
pub use stored::{MergeSpec, ReportSpec};
pub use sweep::{LevelsSpec, SweepSpec};
pub use tested::StoredRun;
pub use train::TrainSpec;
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
    "harden" => Harden(HardenSpec),
    "report" => Report(ReportSpec),
    "merge" => Merge(MergeSpec),
    "replay" => Replay(ReplaySpec),
    "transfer" => Transfer(TransferSpec),
    "witness" => Witness(AskWitnessSpec),
    "metrics" => Metrics(MetricsSpec),
    "attack" => Attack(AttackSpec),
    "robustness" => Robustness(RobustnessSpec),
    "coverage" => Coverage(CoverageSpec),
    "correlate" => Correlate(CorrelateSpec),
    "train" => Train(TrainSpec),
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
