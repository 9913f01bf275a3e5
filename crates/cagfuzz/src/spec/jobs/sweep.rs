use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::{Claim, ImageShape, Inputs, Model, Result, advice, write_bytes};
use cagfuzz_transforms::Conditions;
use serde_json::json;

use crate::junit::is_junit;
use crate::spec::checking::Checking;
use crate::spec::companion::Companion;
use crate::spec::data::DataSpec;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::learned;
use crate::spec::model::ModelSpec;
use crate::spec::report::{Report, table};
use crate::spec::subject::Subject;
use crate::sweep::{Requirement, Summary, SweepFolder, Swept};
use crate::{Setup, Shard, Sweep};

const IMAGES_SHOWN: usize = 3;

settings! {
    /// Which conditions, at which severities.
    pub struct LevelsSpec {
        /// Names and sets: by default, [`Conditions::everyday`]. One of your own is not written with the spec.
        conditions: Option<Conditions>,
        /// Files of learned changes, which join any conditions that are named.
        learned: Vec<PathBuf>,
        /// Each from 0 to 5.
        severities: Vec<f32> = vec![1.0, 2.0, 3.0, 4.0, 5.0],
    }
}

impl LevelsSpec {
    pub(super) fn conditions(&self, shape: ImageShape, host: &Host<'_>) -> Result<Conditions> {
        learned::joined(
            self.conditions.as_ref(),
            &self.learned,
            Conditions::everyday,
            shape,
            &host.lent,
        )
    }
}

settings! {
    /// Measures accuracy under each condition and severity.
    pub struct SweepSpec {
        /// The model.
        model: ModelSpec,
        /// The images.
        data: DataSpec,
        /// The conditions.
        levels: LevelsSpec,
        /// The columns to slice by: by default, the class and every column with few values.
        by: Vec<String>,
        /// Other models, which are given the same pixels.
        against: Vec<Companion>,
        /// What the model must meet for the job to pass.
        require: Vec<Requirement>,
        /// A JUnit XML file to write those to.
        junit: Option<PathBuf>,
        /// A new or empty folder, or one to resume. Without it, nothing is written.
        out: Option<PathBuf>,
        /// Which part of the images to take.
        shard: Option<Shard>,
        /// Whether to go on with a set-up that fails its check.
        force: bool,
    }
}

struct Ready {
    subject: Subject,
    rivals: Vec<Arc<dyn Model>>,
    conditions: Conditions,
}

impl SweepSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let ready = self.open(common, host)?;
        let (sweep, mut inputs) = (self.sweep(&ready, common)?, self.inputs(&ready));
        let setup = self.setup(&ready, common, host)?;
        let folder =
            self.out.as_ref().map(|out| SweepFolder::open(out, &mut inputs)).transpose()?;
        let junit = claim_junit(self.junit.as_deref(), &mut inputs)?;
        let swept = match &folder {
            Some(folder) => sweep.run_in(folder, setup, host.on_event)?,
            None => sweep.run_with(setup, host.on_event)?,
        };
        report(&swept, folder.as_ref(), junit, host)
    }

    /// Finds the mistakes that running it would, and returns all that it reads.
    pub(super) fn rehearse(&self, common: &Common, host: &mut Host<'_>) -> Result<Inputs> {
        let ready = self.open(common, host)?;
        let (sweep, inputs) = (self.sweep(&ready, common)?, self.inputs(&ready));
        if let Some(out) = self.out.as_ref().filter(|out| out.exists()) {
            sweep.start_in(
                &SweepFolder::open(out, &mut inputs.clone())?,
                self.setup(&ready, common, host)?,
            )?;
        }
        Ok(inputs)
    }

    fn open(&self, common: &Common, host: &mut Host<'_>) -> Result<Ready> {
        crate::sweep::check_levels(&Conditions::everyday(), &self.levels.severities)?;
        if self.junit.is_some() && self.require.is_empty() {
            return Err(
                advice!("{} has a test case for each {}, so give one", junit, require).error()
            );
        } else if self.junit.is_some() && self.shard.is_some_and(|shard| shard != Shard::WHOLE) {
            return Err(advice!(
                "a {} is not judged by itself, so give {} to the merge",
                shard,
                junit
            )
            .error());
        }
        let checking = Checking::unless(self.force);
        let subject =
            Subject::open_any(&self.model, &self.data, None, checking, common.device, host)?;
        let conditions = self.levels.conditions(subject.data.shape(), host)?;
        let first = (&self.model, subject.model.classes());
        let data = subject.data.as_ref();
        let open = |own: &Companion| match data.box_classes() {
            Some(_) => own.open_detector((data, &self.data), checking, common.device, host),
            None => own.open(first, data, checking, common.device, host),
        };
        Ok(Ready {
            rivals: self.against.iter().map(open).collect::<Result<_>>()?,
            subject,
            conditions,
        })
    }

    fn sweep<'a>(
        &self,
        Ready { subject, rivals, conditions }: &'a Ready,
        common: &Common,
    ) -> Result<Sweep<'a>> {
        let name = |own: &ModelSpec| {
            Some(own.file.display().to_string())
                .filter(|name| !name.is_empty())
                .unwrap_or("a custom model".into())
        };
        let sweep = Sweep::new(subject.model.as_ref(), subject.data.as_ref(), conditions.clone())
            .named(name(&self.model), self.data.path.display().to_string())
            .severities(&self.levels.severities)
            .random_seed(common.seed)
            .shard(self.shard.unwrap_or(Shard::WHOLE));
        let sweep = self
            .against
            .iter()
            .zip(rivals)
            .fold(sweep, |sweep, (own, model)| sweep.against(name(&own.0), model.as_ref()));
        let sweep = self
            .require
            .iter()
            .cloned()
            .fold(self.by.iter().fold(sweep, Sweep::by), Sweep::require);
        sweep.check().map(|()| sweep)
    }

    fn inputs(&self, ready: &Ready) -> Inputs {
        let mut inputs = ready.subject.inputs.clone();
        inputs.extend(self.against.iter().map(|own| &own.0.file).chain(&self.levels.learned));
        inputs
    }

    fn setup(&self, ready: &Ready, common: &Common, host: &Host<'_>) -> Result<Setup> {
        let mut setup = Setup::new()
            .command(&host.command)
            .reading(&self.inputs(ready))
            .preprocessing(ready.subject.preprocessing());
        (setup.spec, setup.warnings) = (common.spec.clone(), ready.subject.warnings.clone());
        Ok(learned::setting(&self.levels.learned, ready.subject.data.shape(), &host.lent)?
            .into_iter()
            .chain(ready.subject.lent_setting(host))
            .fold(setup, |setup, (name, value)| setup.setting(name, value)))
    }
}

pub(super) fn claim_junit(path: Option<&Path>, inputs: &mut Inputs) -> Result<Option<Claim>> {
    path.map(|path| inputs.claim(path, is_junit)).transpose()
}

/// Writes the sweep's files, and says what it found.
pub(super) fn report(
    swept: &Swept,
    folder: Option<&SweepFolder>,
    mut junit: Option<Claim>,
    host: &mut Host<'_>,
) -> Result<Report> {
    let summary = swept.summary();
    host.warn(&summary.warnings);
    let mut report =
        Report { passed: summary.passed(), ..Report::new(describe(&summary), json!(summary)) };
    if let Some([all, in_models]) = swept.seconds {
        report
            .lines
            .push(format!("Time: {all:.1} s, {:.0}% of it in the model.", 100.0 * in_models / all));
        report.json["time"] = json!({"total": all, "in_networks": in_models});
    }
    if let Some(folder) = folder {
        folder.write_report(swept, &summary)?;
        report.json["out"] = json!(folder.path().display().to_string());
        report.lines.push(format!("\nReport, with pictures: {}", folder.report_html().display()));
        report.lines.push(format!("Every answer: {}", folder.results_csv().display()));
    }
    if !summary.requirements.is_empty() {
        report.json["passed"] = json!(report.passed);
        report.lines.extend(summary.requirements.iter().map(ToString::to_string));
    }
    junit
        .iter_mut()
        .try_for_each(|junit| junit.write(|path| write_bytes(path, summary.junit())))?;
    Ok(junit.iter().fold(report, Report::writing))
}

fn describe(summary: &Summary) -> Vec<String> {
    let (scores, headlines) = (&summary.scores, summary.headlines());
    let mut rows = Vec::new();
    for harm in &scores.ranking {
        let cells = || scores.conditions.iter().filter(|cell| cell.name == harm.name);
        if rows.is_empty() {
            rows.push(
                [format!(
                    "% {} at severity",
                    if scores.precision.is_some() { "mAP" } else { "right" }
                )]
                .into_iter()
                .chain(cells().map(|cell| format!("{} ", cell.severity)))
                .collect(),
            );
        }
        let shares = cells().map(|cell| {
            format!("{:.0}{}", 100.0 * cell.value(), if cell.clearly_lower { '*' } else { ' ' })
        });
        rows.push([harm.name.clone()].into_iter().chain(shares).collect());
    }
    let mut lines = Vec::from_iter(table(&rows).iter().map(|line| line.trim_end().to_owned()));
    lines.extend([format!("* clearly below the clean {}\n", scores.measure()), headlines.clean]);
    lines.extend(headlines.worst.first().map(|_| "What hurts most:".into()));
    lines.extend(headlines.worst.iter().map(|line| format!("  {line}")).chain(headlines.others));
    for rival in summary.against.iter().filter(|rival| !rival.worse_images.is_empty()) {
        lines.push(format!("The images that lost most beside {}:", rival.scores.model));
        lines.extend(
            rival.worse_images.iter().take(IMAGES_SHOWN).map(|own| format!("  {}", own.source)),
        );
    }
    lines.extend(summary.preprocessing.as_ref().map(|own| format!("Preprocessing: {own}.")));
    lines
}
