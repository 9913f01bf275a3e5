//! The jobs that need runs alone, and no model.

use std::path::PathBuf;

use cagfuzz_core::{Result, advice};

use super::{summary, sweep};
use crate::RunFolder;
use crate::spec::data::Classes;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;
use crate::spec::values::{Rate, required};
use crate::sweep::{Requirement, SweepFolder, Swept};

settings! {
    /// Writes the report of a run or a sweep again.
    pub struct ReportSpec {
        /// Its folder.
        run: PathBuf,
        /// Names for a run's classes, which it then keeps.
        classes: Option<Classes>,
    }
}

settings! {
    /// Joins the shards of a campaign or a sweep.
    pub struct MergeSpec {
        /// All of them, in any order.
        shards: Vec<PathBuf>,
        /// A new or empty folder, or an earlier merge of the same.
        out: PathBuf,
        /// The share of the seeds that may break before the job fails.
        fail_above: Option<Rate>,
        /// What a sweep must meet, besides what its shards were given.
        require: Vec<Requirement>,
        /// A JUnit XML file to write all of those to.
        junit: Option<PathBuf>,
    }
}

impl ReportSpec {
    pub(super) fn run(&self, _: &Common, host: &mut Host<'_>) -> Result<Report> {
        if SweepFolder::is_at(&self.run) && self.classes.is_some() {
            return Err(advice!(
                "give {} to the sweep's own command, which will not sweep again",
                classes
            )
            .error());
        } else if SweepFolder::is_at(&self.run) {
            let folder = SweepFolder::open(&self.run, &mut SweepFolder::read(&self.run)?.inputs())?;
            let report = sweep::report(&SweepFolder::read(&self.run)?, Some(&folder), None, host)?;
            return Ok(Report { passed: true, ..report });
        }
        let folder = RunFolder::open(required("run", &self.run)?)?;
        self.classes.iter().try_for_each(|names| folder.name_classes(&names.0))?;
        let results = folder.results()?;
        folder.write_report(&results)?;
        Ok(summary::report(results, Some(&folder), None, None, host))
    }
}

impl MergeSpec {
    pub(super) fn run(&self, _: &Common, host: &mut Host<'_>) -> Result<Report> {
        if self.shards.iter().any(SweepFolder::is_at) {
            return self.join_sweep(host);
        } else if !self.require.is_empty() || self.junit.is_some() {
            return Err(advice!("{} and {} are for the shards of a sweep", require, junit).error());
        }
        let (folder, results) = RunFolder::merge(&self.shards, required("out", &self.out)?)?;
        Ok(summary::report(results, Some(&folder), None, self.fail_above, host))
    }

    fn join_sweep(&self, host: &mut Host<'_>) -> Result<Report> {
        if self.fail_above.is_some() {
            return Err(
                advice!("{} is for campaigns; a sweep takes {}", fail_above, require).error()
            );
        }
        let swept = Swept::merge(&self.shards)?.requiring(&self.require)?;
        if self.junit.is_some() && swept.requirements().is_empty() {
            return Err(
                advice!("{} has a test case for each {}, so give one", junit, require).error()
            );
        }
        let mut inputs = swept.inputs();
        inputs.extend(&self.shards);
        let folder = SweepFolder::open(required("out", &self.out)?, &mut inputs)?;
        let junit = sweep::claim_junit(self.junit.as_deref(), &mut inputs)?;
        folder.keep(&swept)?;
        sweep::report(&swept, Some(&folder), junit, host)
    }
}
