use std::path::{Path, PathBuf};
use std::time::Instant;

use cagfuzz_core::{Inputs, Result, advice};
use cagfuzz_data::holds_boxes;
use serde_json::json;

use super::summary;
use crate::detection::{self, Evaluation, Objects};
use crate::spec::checking::Checking;
use crate::spec::features::Extractor;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::method::{Method, fingerprints};
use crate::spec::report::Report;
use crate::spec::search::SearchSpec;
use crate::spec::task::{Task, TaskSpec};
use crate::spec::values::Rate;
use crate::spec::witness::WitnessSpec;
use crate::sweep::{Requirement, Ruling};
use crate::{Campaign, RunFolder, Setup, Shard, Share, Tested, Witness};

settings! {
    /// A campaign.
    pub struct FuzzSpec {
        /// What is searched.
        task: TaskSpec,
        /// How.
        search: SearchSpec,
        /// Who is asked afterwards whether the findings keep their labels.
        witness: WitnessSpec,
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
    extractor: Extractor,
    /// Unless it is still to be made.
    witness: Option<Witness>,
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
        if task.detects() {
            let matches = detection::match_all(task.model(), task.data(), host.on_event)?;
            let clean = Evaluation::new(matches.iter().map(|own| &own.1)).whole();
            return Ok(self
                .require
                .iter()
                .map(|own| own.rule_on_precision(clean, "on clean images"))
                .collect());
        }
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
        let (folder, Ready { task, mut method, extractor, witness }) = (folder.as_ref(), ready);
        if let Some((folder, other)) = folder.zip(self.prepared.as_ref()) {
            folder.share_preparation(other)?;
        }
        let gate = task.gate(method.spec.preset, extractor, folder, host)?;
        let criteria = method.criteria_for(task.model(), &task, folder, host)?;
        method.prepare_aeg(&task, folder, host)?;
        let train = task.subject.train.as_deref().filter(|own| own.paths() != task.data().paths());
        let witness = match witness {
            Some(given) => given,
            None if task.detects() && matches!(self.witness, WitnessSpec::Auto) => Witness::absent(
                advice!("give a stronger detector as {}", witness).worded(&host.word),
            ),
            None => self.witness.make(train, task.common.device, host)?,
        };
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

        let objects = Objects::new(task.data());
        let campaign = method
            .campaign_on(
                task.model(),
                if task.detects() { &objects } else { task.data() },
                &task,
                gate,
                criteria.as_ref(),
            )?
            .random_seed(task.common.seed)
            .witness(witness)
            .shard(self.shard.unwrap_or(Shard::WHOLE));
        let preparation = started.elapsed().as_secs_f64();
        let results = match folder {
            Some(folder) => host
                .stop
                .into_iter()
                .fold(campaign, Campaign::stop_when)
                .run_in(folder, host.on_event)?,
            None => campaign.run(host.on_event)?.noting(&setup),
        };
        Ok(summary::report(results, folder, Some(preparation), self.fail_above, host))
    }

    /// Finds the mistakes that running it would, and returns all that it reads.
    pub(super) fn rehearse(&self, common: &Common, host: &mut Host<'_>) -> Result<Inputs> {
        let ready = self.open(common, host)?;
        if let Some(out) = self.out.as_ref().filter(|out| out.exists()) {
            RunFolder::create_or_resume(out, self.setup(&ready, host)?)?;
        }
        Ok(self.inputs(&ready))
    }

    fn inputs(&self, ready: &Ready<'_>) -> Inputs {
        let mut inputs = ready.task.inputs(&ready.method.spec);
        inputs.extend(self.witness.model().map(|own| &own.0.file));
        inputs
    }

    /// A witness that the search has seen would only repeat what the search has learnt to satisfy.
    fn given_witness(
        &self,
        task: &Task<'_>,
        method: &Method,
        host: &mut Host<'_>,
    ) -> Result<Option<Witness>> {
        let Some(given) = self.witness.model() else { return Ok(None) };
        // It needs no check, since one that is set up wrongly misses the seeds, and results say so.
        let first = (&self.task.model, task.model().classes());
        let model = if task.detects() {
            given.open_detector(
                (task.data(), &self.task.data),
                Checking::Forced,
                task.common.device,
                host,
            )?
        } else {
            given.open(first, task.data(), Checking::NoLabels, task.common.device, host)?
        };
        let mut involved =
            [&task.subject.model].into_iter().chain(&task.against).chain(&method.surrogates);
        let is_gate = |file: &Path| {
            file == given.0.file
                || file
                    .canonicalize()
                    .is_ok_and(|own| given.0.file.canonicalize().is_ok_and(|other| own == other))
        };
        let gate = self
            .task
            .gate
            .features()
            .filter(|own| *own != "resnet18")
            .unwrap_or(Path::new("hf:timm/resnet18.a1_in1k"));
        if involved.any(|other| other.fingerprint() == model.fingerprint()) || is_gate(gate) {
            return Err(advice!("the {} takes part in the search or is its gate, so it cannot vouch for it; give another", witness).error());
        }
        Ok(Some(Witness::new(given.to_string(), model)))
    }

    fn open<'a>(&'a self, common: &'a Common, host: &mut Host<'_>) -> Result<Ready<'a>> {
        if self.prepare_only && (self.shard.is_some() || self.prepared.is_some()) {
            return Err(
                advice!("{} takes neither {} nor {}", prepare_only, shard, prepared).error()
            );
        } else if self.out.is_none() && (self.prepare_only || self.prepared.is_some()) {
            return Err(advice!("{} and {} need an {}", prepare_only, prepared, out).error());
        }
        self.require
            .iter()
            .try_for_each(|own| own.check_measure(holds_boxes(&self.task.data.path)))?;
        if !self.require.iter().all(Requirement::is_on_clean) {
            return Err(advice!(
                "a campaign can only {}; the others are for a sweep",
                require = "clean>=SHARE"
            )
            .error());
        }
        let search = self.search.over(&SearchSpec::default())?;
        let task = Task::open_any(&self.task, common, host)?;
        let method = Method::open(search, &task, host)?;
        let witness = self.given_witness(&task, &method, host)?;
        Ok(Ready { extractor: task.extractor(method.spec.preset, host)?, task, method, witness })
    }

    /// Files count by their contents, so a run can be resumed after they have moved.
    fn setup(
        &self,
        ready @ Ready { task, method, extractor, .. }: &Ready<'_>,
        host: &mut Host<'_>,
    ) -> Result<Setup> {
        let (preset, gate) = (method.spec.preset, &self.task.gate);
        let mut settings = vec![
            ("model", task.model().fingerprint().to_string()),
            ("random seed", task.common.seed.to_string()),
            ("features", extractor.fingerprint.to_string()),
            ("similarity", gate.similarity(preset).to_string()),
            ("against", fingerprints(&task.against)),
        ];
        settings.extend(method.settings()?.into_iter().chain(task.subject.lent_setting(host)));
        let learns = method.needs_training_data() || gate.calibrates(preset);

        let mut setup = Setup::new()
            .command(&host.command)
            .reading(&self.inputs(ready))
            .preprocessing(task.subject.preprocessing());
        (setup.spec, setup.warnings) = (task.common.spec.clone(), task.subject.warnings.clone());
        setup.tested = Some(Tested {
            model: self.task.model.file.display().to_string(),
            data: self.task.data.path.display().to_string(),
            clean: task.subject.clean,
            precision: task.subject.precision,
        });
        setup.warnings.extend(task.untrained(learns, host));
        setup.warnings.extend(method.departures(&self.search, gate, host));
        host.warn(&setup.warnings);
        // Stored runs record it with any AEG that was not given.
        if learns || method.lacks_aeg() {
            setup = setup.data("training data", task.train())?;
        }
        let settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(settings.fold(setup, |setup, (name, value)| setup.setting(name, value)))
    }
}
