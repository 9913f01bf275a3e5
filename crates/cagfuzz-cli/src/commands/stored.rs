//! `report` and `merge`, which need runs alone and no model.

use std::path::PathBuf;

use cagfuzz::study::Study;
use cagfuzz::{Error, Result, RunFolder};
use clap::Args;

use super::campaign::{self, VerdictArgs};
use crate::ui::{Report, Ui};

#[derive(Args)]
pub(crate) struct Rewrite {
    /// The folder of a run
    run: PathBuf,
}

#[derive(Args)]
pub(crate) struct Merge {
    /// Every shard of one campaign or study, in any order
    #[arg(required = true, value_name = "RUN")]
    shards: Vec<PathBuf>,
    /// A new or empty folder, or an earlier merge of the same
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    #[command(flatten)]
    verdict: VerdictArgs,
}

impl Rewrite {
    pub(crate) fn run(&self, ui: &mut Ui) -> Result<Report> {
        let folder = RunFolder::open(&self.run)?;
        let results = folder.results()?;
        folder.write_report(&results)?;
        Ok(campaign::report(&results, &folder, None, ui))
    }
}

impl Merge {
    pub(crate) fn run(&self, ui: &mut Ui) -> Result<Report> {
        if self.shards.iter().any(Study::is_in) {
            if self.verdict.fail_above.is_some() {
                return Err(Error::invalid(
                    "--fail-above is for campaigns, and these are a study's shards",
                ));
            }
            return Ok(super::study::report(&Study::merge(&self.shards, &self.out)?, ui));
        }
        let (folder, results) = RunFolder::merge(&self.shards, &self.out)?;
        Ok(self.verdict.judge(campaign::report(&results, &folder, None, ui), &results))
    }
}
