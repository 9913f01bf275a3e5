use std::path::PathBuf;

use cagfuzz_core::{Result, write_bytes};
use serde_json::json;

use super::tested::StoredRun;
use crate::Preprocessing;
use crate::junit::is_junit;
use crate::spec::checking::Checking;
use crate::spec::companion::Companion;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;

const FAILURES_SHOWN: usize = 5;

settings! {
    /// Runs a run's findings again, and fails if any still does.
    pub struct ReplaySpec {
        /// The run.
        run: StoredRun,
        /// By default, the run's own.
        model: Option<Companion>,
        /// A JUnit XML file to write.
        junit: Option<PathBuf>,
        /// Whether to go on with a set-up that fails its check.
        force: bool,
    }
}

impl ReplaySpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let run = self.run.load_any()?;
        let mut inputs = run.0.inputs();
        inputs.extend(self.model.as_ref().map(|model| &model.0.file));
        let mut junit =
            self.junit.as_deref().map(|path| inputs.claim(path, is_junit)).transpose()?;
        let model =
            self.run.open(self.model.as_ref(), &run, Checking::unless(self.force), common, host)?;
        let results = run.1;
        let replay = match &host.lent.oracle {
            Some(oracle) => crate::replay_with(&results, model.as_ref(), oracle.as_ref()),
            None => crate::replay(&results, model.as_ref()),
        }?;
        if let Some(junit) = &mut junit {
            junit.write(|path| write_bytes(path, replay.junit(&results)))?;
        }

        let rows = || results.findings().iter().zip(&replay.findings).enumerate();
        let (failing, samples): (Vec<_>, Vec<_>) = rows()
            .filter(|(_, (_, now))| now.fails)
            .map(|(number, (finding, _))| (finding.file_name(number), finding.seed.sample()))
            .unzip();
        let wrong_seeds =
            rows().filter(|(_, (finding, now))| now.seed_predicted != finding.seed.label()).count();
        let findings = results.findings().len();
        if self.model.is_none() && !replay.same_model {
            host.warn(["The model's file has changed since the run, or only one of the run and this replay is from Python."]);
        }
        if !results.summary().finished {
            host.warn(["The run has not finished, so these are its findings so far."]);
        }
        let which =
            if replay.same_model { "the run's own model" } else { "another model than the run's" };
        let mut lines =
            vec![format!("{} of {findings} findings still fail, on {which}.", failing.len())];
        lines.extend(
            failing
                .iter()
                .zip(&samples)
                .take(FAILURES_SHOWN)
                .map(|(file, own)| format!("  {file}, from {}", own.source)),
        );
        lines.extend(
            (failing.len() > FAILURES_SHOWN)
                .then(|| "  and more, which the JSON and JUnit list".into()),
        );
        let marked = results.summary().marked_findings;
        lines.extend(
            (marked > 0)
                .then(|| format!("{marked} are marked as wrongly labelled, and do not count.")),
        );
        let (kept, seeds) = (replay.seeds_kept, results.seeds().len());
        lines.push(format!("{kept} of {seeds} seeds keep their class."));
        if replay.near_chance {
            lines.push("Failed: a model that ignores the image would keep about as many.".into());
        } else if failing.len() + marked < findings {
            lines.push("Any retraining fixes many stored findings. Only a fresh campaign shows whether the model is better.".into());
        }
        let json = json!({"findings": findings, "still_failing": failing.len(), "failing": failing, "failing_samples": samples, "marked_findings": marked, "wrong_seeds": wrong_seeds, "same_model": replay.same_model, "seeds": seeds, "seeds_kept": kept, "passed": replay.passed()});
        let report = Report { passed: replay.passed(), ..Report::new(lines, json) };
        Ok(junit
            .iter()
            .fold(report, Report::writing)
            .stating(&Preprocessing::of(model.as_ref(), None)))
    }
}
