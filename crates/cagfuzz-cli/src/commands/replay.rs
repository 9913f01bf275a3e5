use std::path::{Path, PathBuf};

use cagfuzz::{Preprocessing, Result, RunFolder, write_bytes};
use clap::Args;
use serde_json::json;

use super::tested::LaterModelArgs;
use crate::Common;
use crate::args::{Companion, ForceArg};
use crate::ui::{Report, Ui};

const FAILURES_SHOWN: usize = 5;

#[derive(Args)]
pub(crate) struct Replay {
    /// The folder of a run
    run: PathBuf,
    /// The model to run the findings on [default: the run's own, from where it then lay]
    #[arg(long, value_name = "M")]
    model: Option<Companion>,
    /// Also write a JUnit XML file, with a test case for each finding
    #[arg(long, value_name = "F")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    flags: LaterModelArgs,
}

impl Replay {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let run = RunFolder::read(&self.run)?;
        let mut inputs = run.0.inputs();
        inputs.extend(self.model.as_ref().map(|model| &model.0.file));
        let junit = self.junit.as_deref().map(|path| inputs.claim(path, is_junit)).transpose()?;
        let model = self.flags.open(
            self.model.as_ref(),
            (&self.run, &run),
            self.force.checking(),
            common,
            ui,
        )?;
        let results = run.1;
        let replay = cagfuzz::replay(&results, &model)?;
        if let Some(mut junit) = junit {
            ui.writing(&junit);
            junit.write(|path| write_bytes(path, replay.junit(&results)))?;
        }

        let rows = || results.findings().iter().zip(&replay.findings).enumerate();
        let failing: Vec<_> = rows()
            .filter(|(_, (_, now))| now.fails)
            .map(|(number, (finding, _))| finding.file_name(number))
            .collect();
        let wrong_seeds =
            rows().filter(|(_, (finding, now))| now.seed_predicted != finding.seed.label()).count();
        let findings = results.findings().len();
        if self.model.is_none() && !replay.same_model {
            ui.warn("The model's file has changed since the run.");
        }
        if !results.summary().finished {
            ui.warn("The run has not finished, so these are its findings so far.");
        }
        let which =
            if replay.same_model { "the run's own model" } else { "another model than the run's" };
        let mut lines =
            vec![format!("{} of {findings} findings still fail, on {which}.", failing.len())];
        lines.extend(failing.iter().take(FAILURES_SHOWN).map(|file| format!("  {file}")));
        lines.extend(
            (failing.len() > FAILURES_SHOWN)
                .then(|| "  and more, which --json and --junit list".into()),
        );
        let (kept, seeds) = (replay.seeds_kept, results.seeds().len());
        lines.push(format!("{kept} of {seeds} seeds keep their class."));
        if replay.near_chance {
            lines.push("Failed: a model that ignores the image would keep about as many.".into());
        } else if failing.len() < findings {
            lines.push("Any retraining fixes many stored findings. Only a fresh campaign shows whether the model is better.".into());
        }
        let json = json!({"findings": findings, "still_failing": failing.len(), "failing": failing, "wrong_seeds": wrong_seeds, "same_model": replay.same_model, "seeds": seeds, "seeds_kept": kept, "passed": replay.passed()});
        Ok(Report { lines, json, passed: replay.passed() }
            .stating(&Preprocessing::of(&model, None)))
    }
}

fn is_junit(path: &Path) -> bool {
    cagfuzz::data::read_text(path).is_ok_and(|text| {
        text.contains(cagfuzz::Replay::JUNIT_SUITE) && text.matches("<testsuite ").count() == 1
    })
}
