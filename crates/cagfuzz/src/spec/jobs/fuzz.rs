use std::path::PathBuf;
use std::time::Instant;

use cagfuzz_core::{Inputs, Result, advice};
use cagfuzz_features::DeepFeatures;
use serde_json::json;

use super::summary;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::method::{Method, fingerprints};
use crate::spec::report::Report;
use crate::spec::search::SearchSpec;
use crate::spec::task::{Task, TaskSpec};
use crate::spec::values::Rate;
use crate::sweep::{Requirement, Ruling, Share};
use crate::{Campaign, RunFolder, Setup, Shard};

settings! {
    /// A campaign.
    pub struct FuzzSpec {
        /// What is searched.
        task: TaskSpec,
        /// How.
        search: SearchSpec,
        /// A new or empty folder for the run, or one to resume. Without it, nothing is written.
        out: Option<PathBuf>,
        /// The share of the seeds that may break before the job fails.
        fail_above: Option<Rate>,
        /// The accuracy that the model must have on all clean images, as in `clean>=90%`.
        require: Vec<Requirement>,
        /// Which part of the seeds and queries to take.
        shard: Option<Shard>,
        /// Whether to stop after the AEG, the profile and the gate are made, for shards to share.
        prepare_only: bool,
        /// A run to take those from.
        prepared: Option<PathBuf>,
    }
}

/// All that can be opened and checked without writing anything.
struct Ready<'a> {
    task: Task<'a>,
    method: Method,
    extractor: DeepFeatures,
}

impl FuzzSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let started = Instant::now();
        let ready = self.open(common, host)?;
        let rulings = self.rulings(&ready.task, host)?;
        let mut report = self.search(ready, started, host)?;
        if !rulings.is_empty() {
            report.passed &= rulings.iter().all(|ruling| ruling.passed);
            report.lines.extend(rulings.iter().map(ToString::to_string));
            (report.json["requirements"], report.json["passed"]) =
                (json!(rulings), json!(report.passed));
        }
        Ok(report)
    }

    /// Seeds are only the images that the model gets right, so this takes a pass over all of them.
    fn rulings(&self, task: &Task<'_>, host: &mut Host<'_>) -> Result<Vec<Ruling>> {
        // Shards leave it to the preparation that they share.
        if self.require.is_empty() || self.prepared.is_some() {
            return Ok(Vec::new());
        }
        host.stage("Measuring accuracy");
        let found = crate::accuracy(task.model(), task.data(), host.on_event)?;
        if found.labelled == 0 {
            return Err(advice!("{} needs labels, and the images have none", require).error());
        }
        let clean = Share::of(found.correct, found.labelled);
        Ok(self.require.iter().map(|own| own.rule_on_share(clean, "on clean images")).collect())
    }

    fn search(&self, ready: Ready<'_>, started: Instant, host: &mut Host<'_>) -> Result<Report> {
        let setup = self.setup(&ready, host)?;
        let folder = self
            .out
            .as_ref()
            .map(|out| RunFolder::create_or_resume(out, setup.clone()))
            .transpose()?;
        let (folder, Ready { task, mut method, extractor }) = (folder.as_ref(), ready);
        if let Some((folder, other)) = folder.zip(self.prepared.as_ref()) {
            folder.share_preparation(other)?;
        }
        let gate = task.gate(method.spec.preset, extractor, folder, host)?;
        let criteria = method.criteria_for(task.model(), &task, folder, host)?;
        method.prepare_aeg(&task, folder, host)?;
        if let Some(folder) = folder.filter(|_| self.prepare_only) {
            folder.finish_preparation()?;
            let out = folder.path().display().to_string();
            let lines =
                vec![host.say(advice!("prepared. Shards can share it with {}", prepared = out))];
            return Ok(Report::new(
                lines,
                json!({"out": out, "similarity_threshold": gate.threshold()}),
            ));
        }

        let campaign = method
            .campaign_on(task.model(), task.data(), &task, gate, criteria.as_ref())?
            .random_seed(task.common.seed)
            .shard(self.shard.unwrap_or(Shard::WHOLE));
        let preparation = started.elapsed().as_secs_f64();
        let results = match folder {
            Some(folder) => host
                .stop
                .into_iter()
                .fold(campaign, Campaign::stop_when)
                .run_in(folder, host.on_event)?,
            None => campaign.run(host.on_event)?.noting(setup.warnings, setup.preprocessing),
        };
        Ok(summary::report(results, folder, Some(preparation), self.fail_above, host))
    }

    /// Finds the mistakes that running it would, and returns all that it reads.
    pub(super) fn rehearse(&self, common: &Common, host: &mut Host<'_>) -> Result<Inputs> {
        let ready = self.open(common, host)?;
        if let Some(out) = self.out.as_ref().filter(|out| out.exists()) {
            RunFolder::create_or_resume(out, self.setup(&ready, host)?)?;
        }
        Ok(ready.task.inputs(&ready.method.spec))
    }

    fn open<'a>(&'a self, common: &'a Common, host: &mut Host<'_>) -> Result<Ready<'a>> {
        if self.prepare_only && (self.shard.is_some() || self.prepared.is_some()) {
            return Err(
                advice!("{} takes neither {} nor {}", prepare_only, shard, prepared).error()
            );
        } else if self.out.is_none() && (self.prepare_only || self.prepared.is_some()) {
            return Err(advice!("{} and {} need an {}", prepare_only, prepared, out).error());
        }
        if !self.require.iter().all(Requirement::is_on_clean) {
            return Err(advice!(
                "a campaign can only {}; the others are for a sweep",
                require = "clean>=SHARE"
            )
            .error());
        }
        let search = self.search.over(&SearchSpec::default())?;
        let task = Task::open(&self.task, common, host)?;
        let method = Method::open(search, &task, host)?;
        Ok(Ready { extractor: task.extractor(method.spec.preset, host)?, task, method })
    }

    /// Files count by their contents, so a run can be resumed after they have moved.
    fn setup(
        &self,
        Ready { task, method, extractor }: &Ready<'_>,
        host: &mut Host<'_>,
    ) -> Result<Setup> {
        let (preset, gate) = (method.spec.preset, &self.task.gate);
        let mut settings = vec![
            ("model", task.model().fingerprint().to_string()),
            ("random seed", task.common.seed.to_string()),
            ("features", extractor.fingerprint().to_string()),
            ("similarity", gate.similarity(preset).to_string()),
            ("against", fingerprints(&task.against)),
        ];
        settings.extend(method.settings()?);
        let learns = method.needs_training_data() || gate.calibrates(preset);

        let mut setup = Setup::new()
            .command(&host.command)
            .reading(&task.inputs(&method.spec))
            .preprocessing(task.subject.preprocessing());
        (setup.spec, setup.warnings) = (task.common.spec.clone(), task.subject.warnings.clone());
        setup.warnings.extend(task.untrained(learns, host));
        setup.warnings.extend(method.departures(&self.search, gate, host));
        host.warn(&setup.warnings);
        if learns {
            setup = setup.data("training data", task.train())?;
        }
        let settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(settings.fold(setup, |setup, (name, value)| setup.setting(name, value)))
    }
}
