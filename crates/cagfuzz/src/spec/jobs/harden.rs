use std::path::PathBuf;

use cagfuzz_core::{Error, Result, advice};
use cagfuzz_torch::Network;
use serde_json::json;

use super::harden_files::Files;
use super::tested::run_of_classifier;
use crate::harden::{self, Arm, Assessor, CurrentModel, Hardener, Standing, Standings};
use crate::spec::checking::Checking;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::method::Method;
use crate::spec::parts::OracleName;
use crate::spec::report::{Report, table};
use crate::spec::search::SearchSpec;
use crate::spec::task::{Task, TaskSpec};
use crate::spec::values::{Fraction, required};
use crate::{Event, Gate, Results};

settings! {
    /// Retrains a model on its own failures, and finds out whether that helped.
    pub struct HardenSpec {
        /// The model, its training data, and the data and budget of the campaigns that measure it.
        task: TaskSpec,
        /// How mutants are sought.
        search: SearchSpec,
        /// The model to write. The verdict goes beside it.
        out: PathBuf,
        /// For a `.pt2` model, where to write its weights for `load_state_dict`.
        state_dict: Option<PathBuf>,
        /// See [`Hardener::steps`].
        steps: usize = harden::DEFAULT_STEPS,
        /// See [`Hardener::batch`].
        batch: usize = harden::DEFAULT_BATCH,
        /// See [`Network::freezing`].
        freeze: Vec<String>,
        /// See [`Hardener::tries`].
        tries: usize = harden::DEFAULT_TRIES,
        /// See [`Hardener::learning_rate`].
        learning_rate: Option<f64>,
        /// Runs whose findings are trained on too.
        findings: Vec<PathBuf>,
        /// Whether to train on those alone.
        no_search: bool,
        /// Whether to skip the control and random augmentation.
        no_controls: bool,
        /// How far PGD may move each pixel.
        eps: Fraction = Fraction(8.0 / 255.0),
    }
}

impl HardenSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        if self.task.oracle()? != OracleName::Label {
            return Err(advice!(
                "hardening learns from labels, so it takes no other {}, and no {}",
                oracle,
                against
            )
            .error());
        } else if self.no_search && self.findings.is_empty() {
            return Err(advice!("{} needs {} to train on", no_search, findings).error());
        }
        let train = self.task.train.clone().unwrap_or_default();
        required("train", &train).and(required("out", &self.out))?;
        let search = self.search.over(&SearchSpec::default())?.counting_only();
        let task = Task::open(&self.task, common, host)?;
        let original = &self.trainable(&task)?;
        let current = CurrentModel::new(original);
        let mut warnings = [task.subject.warnings.clone(), current.training_warnings()?].concat();
        self.check_format(original)?;
        let arms: &[_] = if self.no_controls {
            &[Arm::Hardened]
        } else {
            &[Arm::Hardened, Arm::Control, Arm::Augmented]
        };
        let mut files =
            Files::claim(task.inputs(&search), &self.out, self.state_dict.as_deref(), arms)?;
        let on_train = Checking::unless(self.task.force).apply(original, task.train(), host);
        on_train.map_err(|cause| Error::file(train, cause))?;
        let runs = self
            .findings
            .iter()
            .map(|run| Ok(run_of_classifier(run)?.1))
            .collect::<Result<Vec<_>>>()?;
        let mut method = Method::open(search, &task, host)?;
        warnings.extend(method.departures(&self.search, &self.task.gate, host));
        for (run, _) in self.findings.iter().zip(&runs).filter(|(_, results)| {
            results.summary().model != task.model().fingerprint().to_string()
        }) {
            warnings.push(format!("{} tested another model. Its findings are of use only if its classes are numbered as these are.", run.display()));
        }
        host.warn(&warnings);
        let extractor = task.extractor(method.spec.preset, host)?;
        host.stage("Measuring");
        let assessor = Assessor::new(task.model(), task.data(), host.on_event)?
            .sample(self.task.most_seeds(), self.task.pick)
            .eps(self.eps.0)?
            .random_seed(common.seed);
        // One step is enough to refuse findings, data or settings before an AEG is trained for nothing.
        runs.iter()
            .fold(self.hardener(&current, &task), Hardener::findings)
            .steps(self.steps.min(1))
            .run(host.on_event)?;
        let gate = task.gate(method.spec.preset, extractor, None, host)?;
        method.prepare_aeg(&task, None, host)?;

        let mut models = vec![(Arm::Original, original.clone())];
        for &arm in arms {
            let mut trained = self.train(arm, (&task, &method, &runs), &files, host)?;
            if arm == Arm::Hardened {
                // It is read back from its file, so that the verdict is on what the user gets.
                let file = files.stage(&trained)?;
                trained = self.task.model.open_retrained(&file, original, common.device)?;
            }
            models.push((arm, trained));
        }
        let measure = |(arm, model): &(Arm, Network)| {
            self.measure(*arm, model, &assessor, (&task, &method, &gate), host)
        };
        let standings = Standings::new(models.iter().map(measure).collect::<Result<_>>()?)?;
        self.report(&standings, warnings, gate.threshold(), &task, &mut files, host)
    }

    fn trainable(&self, task: &Task<'_>) -> Result<Network> {
        Ok(task.subject.network()?.freezing(self.freeze.iter().map(|name| name.trim())))
    }

    fn hardener<'a>(
        &self,
        current: &'a CurrentModel<Network>,
        task: &'a Task<'_>,
    ) -> Hardener<'a, Network> {
        let hardener = Hardener::new(current, task.train(), task.data())
            .steps(self.steps)
            .batch(self.batch)
            .tries(self.tries);
        self.learning_rate
            .into_iter()
            .fold(hardener, Hardener::learning_rate)
            .random_seed(task.common.seed)
    }

    fn train(
        &self,
        arm: Arm,
        (task, method, runs): (&Task<'_>, &Method, &[Results]),
        files: &Files,
        host: &mut Host<'_>,
    ) -> Result<Network> {
        let current = CurrentModel::new(&self.trainable(task)?);
        let mut hardener = self.hardener(&current, task);
        if let Some(path) = files.checkpoint(arm) {
            hardener = hardener.checkpoint(path, json!(method.settings()?).to_string());
        }
        let (hardener, generators, stage) = match arm {
            Arm::Hardened => {
                let generators = if self.no_search {
                    Vec::new()
                } else {
                    method.for_training(&method.spec, &current)?
                };
                (runs.iter().fold(hardener, Hardener::findings), generators, "Hardening")
            }
            Arm::Augmented => (
                hardener.tries(1),
                method.for_training(&method.spec.unguided(), &current)?,
                "Random augmentation",
            ),
            _ => (hardener, Vec::new(), "Training the control"),
        };
        host.stage(stage);
        generators.into_iter().fold(hardener, Hardener::generator).run(host.on_event)
    }

    fn measure(
        &self,
        arm: Arm,
        model: &Network,
        assessor: &Assessor<'_>,
        (task, method, gate): (&Task<'_>, &Method, &Gate),
        host: &mut Host<'_>,
    ) -> Result<Standing> {
        (host.on_event)(Event::Item {
            name: arm.name(),
            done: arm as usize,
            total: if self.no_controls { 2 } else { 4 },
        });
        let criteria = method.criteria_for(model, task, None, host)?;
        host.stage("Measuring");
        assessor.measure(
            arm,
            model,
            |images, on_event| {
                method
                    .campaign_on(model, images, task, gate.clone(), criteria.as_ref())?
                    .random_seed(task.common.seed)
                    .run(on_event)
            },
            host.on_event,
        )
    }

    fn check_format(&self, model: &Network) -> Result<()> {
        let format = model.extension();
        if self.out.extension().is_some_and(|given| {
            given != format
                && ["pt2", "onnx", "safetensors", "html"].iter().any(|known| given == *known)
        }) {
            return Err(Error::file(
                &self.out,
                format!("would hold a .{format} model, as the original is"),
            )
            .advise(advice!("name it so. For a .pt2 model's weights, add {}", state_dict)));
        }
        if self.state_dict.is_some() && format != "pt2" {
            return Err(advice!("{} is for .pt2 models", state_dict).error());
        }
        Ok(())
    }

    fn report(
        &self,
        standings: &Standings,
        warnings: Vec<String>,
        threshold: f32,
        task: &Task<'_>,
        files: &mut Files,
        host: &Host<'_>,
    ) -> Result<Report> {
        let method = format!(
            "In brackets: 95% intervals over the images, for one training of each model. Each campaign is new, with the gate at {threshold:.3}; PGD moves pixels by up to {:.4}.",
            self.eps.0
        );
        let preprocessing = &task.subject.preprocessing();
        let notes =
            [warnings.clone(), vec![format!("Preprocessing: {preprocessing}."), method.clone()]];
        files.publish(&standings.html(&notes.concat(), &host.command)?)?;

        let out = self.out.display().to_string();
        let page = files.page.as_ref().map(|page| page.path().display().to_string());
        let beside = page.as_ref().map(|page| format!(" This verdict: {page}")).unwrap_or_default();
        let ending = vec![String::new(), format!("Wrote {out}.{beside}")];
        let lines = [
            table(&standings.table()),
            vec![method, String::new()],
            standings.verdict.clone(),
            ending,
        ]
        .concat();
        let mut json = json!(standings);
        (json["out"], json["report"], json["warnings"], json["similarity_threshold"]) =
            (json!(out), json!(page), json!(warnings), json!(threshold));
        Ok(Report::new(lines, json).stating(preprocessing).writing(&files.model))
    }
}
