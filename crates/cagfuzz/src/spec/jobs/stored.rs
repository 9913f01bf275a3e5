//! The jobs that need runs alone, and no model.

use std::path::PathBuf;

use cagfuzz_core::Result;

use super::summary;
use crate::RunFolder;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;
use crate::spec::values::{Rate, required};

settings! {
    /// Writes a run's report and findings again.
    pub struct ReportSpec {
        /// The run's folder.
        run: PathBuf,
    }
}

settings! {
    /// Joins the shards of a campaign.
    pub struct MergeSpec {
        /// All of them, in any order.
        shards: Vec<PathBuf>,
        /// A new or empty folder, or an earlier merge of the same.
        out: PathBuf,
        /// The share of the seeds that may break before the job fails.
        fail_above: Option<Rate>,
    }
}

impl ReportSpec {
    pub(super) fn run(&self, _: &Common, host: &mut Host<'_>) -> Result<Report> {
        let folder = RunFolder::open(required("run", &self.run)?)?;
        let results = folder.results()?;
        folder.write_report(&results)?;
        Ok(summary::report(results, Some(&folder), None, None, host))
    }
}

impl MergeSpec {
    pub(super) fn run(&self, _: &Common, host: &mut Host<'_>) -> Result<Report> {
        let (folder, results) = RunFolder::merge(&self.shards, required("out", &self.out)?)?;
        Ok(summary::report(results, Some(&folder), None, self.fail_above, host))
    }
}
