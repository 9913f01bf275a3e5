use std::path::PathBuf;
use std::time::Instant;

use cagfuzz::{DeepFeatures, Inputs, Model, Result, RunFolder, Setup, Shard};
use clap::Args;
use serde_json::json;

use super::campaign::{self, VerdictArgs};
use super::method::{Method, fingerprints};
use super::task::Task;
use super::tested;
use crate::Common;
use crate::args::{SearchArgs, TaskArgs};
use crate::ui::{Report, Ui};

#[derive(Args)]
pub(crate) struct Fuzz {
    /// A new or empty folder for the run, or one to resume
    #[arg(long, value_name = "RUN")]
    pub(super) out: PathBuf,
    #[command(flatten)]
    pub(super) verdict: VerdictArgs,
    /// Search only part I of N of the seeds, with that part of the queries; I counts from 0
    #[arg(long, value_name = "I/N")]
    pub(super) shard: Option<Shard>,
    /// Only train the AEG, profile the model and calibrate the gate, for shards to share
    #[arg(long, conflicts_with_all = ["shard", "prepared"])]
    pub(super) prepare_only: bool,
    /// Take the AEG, profile and gate threshold from a run that has them
    #[arg(long, value_name = "RUN")]
    pub(super) prepared: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    pub(super) task: TaskArgs,
}

/// All that can be opened and checked without writing anything.
pub(super) struct Ready<'a> {
    task: Task<'a>,
    method: Method,
    extractor: DeepFeatures,
}

impl Ready<'_> {
    pub(super) fn inputs(&self) -> Inputs {
        self.task.inputs(&self.method.args)
    }
}

impl Fuzz {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let started = Instant::now();
        let ready = self.open(common, ui)?;
        let folder = RunFolder::create_or_resume(&self.out, self.setup(&ready, ui)?)?;
        if let Some(other) = &self.prepared {
            folder.share_preparation(other)?;
        }
        let Ready { task, mut method, extractor } = ready;
        let gate = task.gate(method.args.preset, extractor, Some(&folder), ui)?;
        let criteria = method.criteria_for(task.model(), &task, Some(&folder), ui)?;
        method.prepare_aeg(&task, Some(&folder), ui)?;
        if self.prepare_only {
            folder.finish_preparation()?;
            let out = self.out.display().to_string();
            let lines = vec![format!("Prepared. Shards can share it with `--prepared {out}`.")];
            return Ok(Report {
                lines,
                json: json!({"out": out, "similarity_threshold": gate.threshold()}),
                passed: true,
            });
        }

        let shard = self.shard.unwrap_or(Shard::WHOLE);
        let campaign = method
            .campaign_on(task.model(), task.data(), &task, gate, criteria.as_ref())?
            .random_seed(common.seed)
            .shard(shard);
        let preparation = started.elapsed().as_secs_f64();
        let results = campaign::run(
            campaign,
            self.task.queries().map(|queries| shard.part_of(queries)),
            &folder,
            ui,
        )?;
        let report = campaign::report(&results, &folder, Some(preparation), ui);
        Ok(self.verdict.judge(report, &results))
    }

    pub(super) fn open<'a>(&'a self, common: &'a Common, ui: &mut Ui) -> Result<Ready<'a>> {
        let search = self.search.over(&SearchArgs::default())?;
        let task = Task::open(&self.task, common, ui)?;
        let method = Method::open(search, &task, ui)?;
        let extractor = self.task.gate.extractor(
            method.args.preset,
            task.model().input_shape(),
            common.device,
            ui,
        )?;
        Ok(Ready { task, method, extractor })
    }

    /// Files count by their contents, so a run can be resumed after they have moved.
    pub(super) fn setup(
        &self,
        Ready { task, method, extractor }: &Ready<'_>,
        ui: &mut Ui,
    ) -> Result<Setup> {
        let args = &method.args;
        let mut settings = vec![
            ("model", task.model().fingerprint().to_string()),
            ("random seed", task.common.seed.to_string()),
            ("features", extractor.fingerprint().to_string()),
            ("similarity", self.task.gate.similarity(args.preset).to_string()),
            ("against", fingerprints(&task.against)),
        ];
        let learns = method.needs_training_data() || self.task.gate.calibrates(args.preset);
        settings.extend(method.settings()?);

        let mut warnings = task.subject.warnings.clone();
        if learns && self.task.train.is_none() {
            warnings
                .push("There is no --train, so --data also serves as the training data.".into());
        }
        warnings.extend(method.departures(&self.search, &self.task.gate));
        warnings.iter().for_each(|warning| ui.warn(warning));

        let mut setup = tested::remember(Setup::new(), &self.task.model.spec())?
            .command(task.common.line())
            .reading(&task.inputs(args))
            .preprocessing(task.subject.preprocessing.clone());
        if learns {
            setup = setup.data("training data", task.train())?;
        }
        let settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(warnings.into_iter().fold(
            settings.fold(setup, |setup, (name, value)| setup.setting(name, value)),
            Setup::warning,
        ))
    }
}
