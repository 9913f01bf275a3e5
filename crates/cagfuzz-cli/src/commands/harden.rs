use std::path::PathBuf;

use cagfuzz::harden::{Arm, CurrentModel, Hardener, Judge, Standing, Standings};
use cagfuzz::torch::Network;
use cagfuzz::{Error, Event, Gate, Model, Result, Results, RunFolder};
use clap::Args;
use serde_json::json;

use super::campaign;
use super::harden_files::Files;
use super::method::Method;
use super::task::Task;
use crate::Common;
use crate::args::{OracleName, SearchArgs, TaskArgs};
use crate::ui::{Report, Ui, table};

#[derive(Args)]
#[command(mut_arg("train", |train| train.required(true).help("The images to train on; none of --data is used for that")))]
#[command(mut_arg("seeds", |seeds| seeds.help("The images of --data that each fresh campaign and PGD see [default: 1000]")))]
pub(crate) struct Harden {
    /// The model to write, in the format of --model; the verdict goes beside it as HTML
    #[arg(long, value_name = "M2")]
    out: PathBuf,
    /// For a .pt2 model, also write safetensors that load_state_dict accepts
    #[arg(long, value_name = "F")]
    state_dict: Option<PathBuf>,
    /// Training steps
    #[arg(long, value_name = "N", default_value_t = Hardener::DEFAULT_STEPS)]
    steps: usize,
    /// Images in a step, of which three in eight are mutants
    #[arg(long, value_name = "N", default_value_t = Hardener::DEFAULT_BATCH)]
    batch: usize,
    /// Queries spent on finding each mutant
    #[arg(long, value_name = "N", default_value_t = Hardener::DEFAULT_TRIES)]
    tries: usize,
    /// The peak of the learning rate [default: 0.002, or 0.0001 with over a million weights]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f64>,
    /// Also train on the findings of this run, which was made from training images; repeatable
    #[arg(long, value_name = "RUN")]
    findings: Vec<PathBuf>,
    /// Train on --findings alone, as the published method does, with no search
    #[arg(long, requires = "findings")]
    no_search: bool,
    /// Skip the control and random augmentation, and their two trainings
    #[arg(long)]
    no_controls: bool,
    /// How far PGD may move each pixel in [0, 1]
    #[arg(long, value_name = "E", default_value = "8/255", value_parser = cagfuzz::robustness::parse_fraction)]
    eps: f32,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    task: TaskArgs,
}

impl Harden {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        if self.task.oracle()? != OracleName::Label {
            return Err(Error::invalid(
                "hardening learns from labels, so it takes no other --oracle, and no --against",
            ));
        }
        let search = self.search.over(&SearchArgs::default())?.counting_only();
        let task = Task::open(&self.task, common, ui)?;
        let current = CurrentModel::new(task.model());
        let mut warnings = [task.subject.warnings.clone(), current.training_warnings()?].concat();
        self.check_format(&task)?;
        let arms: &[_] = if self.no_controls {
            &[Arm::Hardened]
        } else {
            &[Arm::Hardened, Arm::Control, Arm::Augmented]
        };
        let mut files =
            Files::claim(task.inputs(&search), &self.out, self.state_dict.as_deref(), arms)?;
        ui.writing(&files.model);
        let on_train = self.task.checking()?.apply(task.model(), task.train(), &mut |event| {
            ui.reading("Checking the set-up", event)
        });
        on_train
            .map_err(|cause| Error::file(self.task.train.clone().unwrap_or_default(), cause))?;
        let runs = self
            .findings
            .iter()
            .map(|run| Ok(RunFolder::read(run)?.1))
            .collect::<Result<Vec<_>>>()?;
        let mut method = Method::open(search, &task, ui)?;
        warnings.extend(method.departures(&self.search, &self.task.gate));
        for (run, _) in self.findings.iter().zip(&runs).filter(|(_, results)| {
            results.summary().model != task.model().fingerprint().to_string()
        }) {
            warnings.push(format!("{} tested another model. Its findings are of use only if its classes are numbered as these are.", run.display()));
        }
        warnings.iter().for_each(|warning| ui.warn(warning));
        let extractor = self.task.gate.extractor(
            method.args.preset,
            task.model().input_shape(),
            common.device,
            ui,
        )?;
        let judge =
            Judge::new(task.model(), task.data(), &mut |event| ui.reading("Measuring", event))?
                .sample(self.task.seeds(), self.task.pick())
                .eps(self.eps)?
                .random_seed(common.seed);
        // One step is enough to refuse findings, data or settings before an AEG is trained for nothing.
        runs.iter()
            .fold(self.hardener(&current, &task), Hardener::findings)
            .steps(self.steps.min(1))
            .run(&mut |event| ui.reading("Checking", event))?;
        let gate = task.gate(method.args.preset, extractor, None, ui)?;
        method.prepare_aeg(&task, None, ui)?;

        let mut models = vec![(Arm::Original, task.model().clone())];
        for &arm in arms {
            let mut trained = self.train(arm, (&task, &method, &runs), &files, ui)?;
            if arm == Arm::Hardened {
                // It is read back from its file, so that the verdict is on what the user gets.
                let file = files.stage(&trained)?;
                trained =
                    self.task.model.spec().open_retrained(&file, task.model(), common.device)?;
            }
            models.push((arm, trained));
        }
        let measure = |(arm, model): &(Arm, Network)| {
            self.measure(*arm, model, &judge, (&task, &method, &gate), ui)
        };
        let standings = Standings::new(models.iter().map(measure).collect::<Result<_>>()?)?;
        self.report(&standings, warnings, gate.threshold(), &task, &mut files)
    }

    fn hardener<'a>(&self, current: &'a CurrentModel, task: &'a Task<'_>) -> Hardener<'a> {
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
        ui: &mut Ui,
    ) -> Result<Network> {
        let current = CurrentModel::new(task.model());
        let mut hardener = self.hardener(&current, task);
        if let Some(path) = files.checkpoint(arm) {
            hardener = hardener.checkpoint(path, json!(method.settings()?).to_string());
        }
        let (hardener, generators, stage) = match arm {
            Arm::Hardened => {
                let generators = if self.no_search {
                    Vec::new()
                } else {
                    method.generators(&method.args, &current)?
                };
                (runs.iter().fold(hardener, Hardener::findings), generators, "Hardening")
            }
            Arm::Augmented => (
                hardener.tries(1),
                method.generators(&method.args.unguided(), &current)?,
                "Random augmentation",
            ),
            _ => (hardener, Vec::new(), "Training the control"),
        };
        generators.into_iter().fold(hardener, Hardener::generator).run(&mut |event| match event {
            Event::Training { step, steps, loss, .. } => {
                ui.progress(stage, step, steps, format_args!("steps, loss {loss:.3}"))
            }
            other => ui.reading("Checking", other),
        })
    }

    fn measure(
        &self,
        arm: Arm,
        model: &Network,
        judge: &Judge<'_>,
        (task, method, gate): (&Task<'_>, &Method, &Gate),
        ui: &mut Ui,
    ) -> Result<Standing> {
        let (criteria, which) =
            (method.criteria_for(model, task, None, ui)?, format!(" ({})", arm.name()));
        judge.measure(
            arm,
            model,
            |images, on_event| {
                method
                    .campaign_on(model, images, task, gate.clone(), criteria.as_ref())?
                    .random_seed(task.common.seed)
                    .run(on_event)
            },
            &mut |event| match event {
                Event::Round(_) => campaign::show(event, self.task.queries(), &which, ui),
                other => ui.reading("Measuring", other),
            },
        )
    }

    fn check_format(&self, task: &Task<'_>) -> Result<()> {
        let format = task.model().extension();
        if self.out.extension().is_some_and(|given| {
            given != format
                && ["pt2", "onnx", "safetensors", "html"].iter().any(|known| given == *known)
        }) {
            return Err(Error::file(
                &self.out,
                format!(
                    "would hold a .{format} model, as --model does; name it so. For a .pt2 model's weights, add --state-dict"
                ),
            ));
        }
        if self.state_dict.is_some() && format != "pt2" {
            return Err(Error::invalid("--state-dict is for .pt2 models"));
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
    ) -> Result<Report> {
        let method = format!(
            "In brackets: 95% intervals over the images, for one training of each model. Each campaign is new, with the gate at {threshold:.3}; PGD moves pixels by up to {:.4}.",
            self.eps
        );
        let preprocessing = &task.subject.preprocessing;
        let notes =
            [warnings.clone(), vec![format!("Preprocessing: {preprocessing}."), method.clone()]];
        files.publish(&standings.html(&notes.concat(), &task.common.line())?)?;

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
        Ok(Report { lines, json, passed: true }.stating(preprocessing))
    }
}
