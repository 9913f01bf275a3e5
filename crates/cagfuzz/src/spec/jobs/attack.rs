use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Claim, Dataset, Error, Inputs, Loaded, Model, Result, RngKey, Sample, answer};
use cagfuzz_data::write_png;
use cagfuzz_robustness::{self as robustness, AttackOutcome, Attacked, Evaluation, Method, Norm};
use serde_json::json;

use super::metrics::attack_table;
use super::render::claim_image_folder;
use crate::Finding;
use crate::sample_table::write_table;
use crate::spec::checking::Checking;
use crate::spec::data::DataSpec;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::model::ModelSpec;
use crate::spec::report::Report;
use crate::spec::subject::Subject;
use crate::spec::values::Fraction;

const MANIFEST: &str = "examples.csv";

settings! {
    /// Attacks a model within a budget, and measures the examples.
    pub struct AttackSpec {
        /// The model.
        model: ModelSpec,
        /// The images.
        data: DataSpec,
        /// Whether to go on with a set-up that fails its check.
        force: bool,
        /// Which attack.
        attack: Method = Method::Auto,
        /// By default, the attack's usual one.
        norm: Option<Norm>,
        /// The largest change, on pixels from 0 to 1.
        eps: Option<Fraction>,
        /// By default, the attack's own number.
        steps: Option<NonZeroU32>,
        /// How often an attack with a random start begins afresh.
        restarts: NonZeroU32 = NonZeroU32::MIN,
        /// Whether images that are already broken are attacked further.
        all_steps: bool,
        /// A new or empty folder for the examples that work in 8 bits.
        out: Option<PathBuf>,
    }
}

impl AttackSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let norm = self.norm.unwrap_or(self.attack.usual_norm());
        let attack = self.configure(norm, host)?;
        let subject = Subject::open(
            &self.model,
            &self.data,
            None,
            Checking::unless(self.force),
            common.device,
            host,
        )?;
        let (preprocessing, Subject { model, data, mut inputs, .. }) =
            (subject.preprocessing(), subject);
        let model = model.as_ref();
        let folder = self.out.as_deref().map(|path| ExampleFolder::create(path, &mut inputs));
        let mut folder = folder.transpose()?;

        let (key, mut done) = (RngKey::new(common.seed).purpose("attack"), 0);
        host.stage("Attacking");
        host.progress(0, data.len());
        let mut found = attack.evaluate(model, data.as_ref(), key, &mut |loaded, attacked| {
            host.skipped(loaded.skipped());
            done += loaded.indices().len() + loaded.skipped().len();
            host.progress(done, data.len());
            folder
                .as_mut()
                .map_or(Ok(()), |folder| folder.add(model, loaded, attacked, data.as_ref()))
        })?;
        if found.correct == 0 {
            return Err(nothing_right(&self.data.path));
        }
        let samples = Vec::from_iter(found.broken.iter().map(|&index| data.sample(index)));
        for index in found.broken.iter_mut().chain(&mut found.broken_rounded) {
            *index = data.position(*index);
        }
        host.warn(&found.warnings);

        let mut lines = self.summary(norm, &found);
        if let Some(folder) = folder {
            lines.push(format!("Examples: {}", folder.finish()?.display()));
        }
        let mut json = json!(found);
        json["attack"] = json!(self.attack);
        json["norm"] = json!(norm);
        json["eps"] = json!(self.eps.map(|eps| eps.0));
        json["broken_samples"] = json!(samples);
        json["stages"] = found
            .stages
            .iter()
            .map(|(stage, count)| json!({"attack": stage, "broken": count}))
            .collect();
        Ok(Report::new(lines, json).stating(&preprocessing))
    }

    fn configure(&self, norm: Norm, host: &mut Host<'_>) -> Result<robustness::Attack> {
        let mut attack = match self.eps {
            Some(Fraction(eps)) => robustness::Attack::new(self.attack, norm, eps),
            None => robustness::Attack::unbounded(self.attack, norm),
        }?;
        if let Some(steps) = self.steps {
            attack = attack.steps(steps.get() as usize);
            if self.attack == Method::Fgsm {
                host.warn(["FGSM takes one step, so the steps are not used; pgd takes more."]);
            }
        }
        let fixed_start = [Method::Fgsm, Method::CarliniWagner, Method::Jsma, Method::DeepFool];
        if self.restarts.get() > 1 && fixed_start.contains(&self.attack) {
            host.warn([format!(
                "{} has no random start, so the restarts are not used.",
                self.attack
            )]);
        }
        Ok(attack.restarts(self.restarts.get() as usize).stop_early(!self.all_steps))
    }

    fn summary(&self, norm: Norm, found: &Evaluation) -> Vec<String> {
        let share = |count: usize| {
            format!(
                "{count} of {} ({:.1}%)",
                found.images,
                100.0 * count as f64 / found.images as f64
            )
        };
        let budget = self.eps.map_or("no budget".into(), |eps| format!("eps {}", eps.0));
        let mut lines = vec![
            format!("Attack: {}, {norm}, {budget}; {} queries.", self.attack, found.queries),
            format!("Right untouched: {}.", share(found.correct)),
            format!(
                "Still right: {}; after rounding to 8 bits, {}.",
                share(found.robust),
                share(found.robust_rounded)
            ),
        ];
        if found.stages.len() > 1 {
            let stages = found.stages.iter().map(|(stage, count)| format!("{stage} {count}"));
            lines.push(format!("Broken by: {}.", Vec::from_iter(stages).join(", then ")));
        }
        lines.extend(attack_table(&found.metrics));
        lines
    }
}

pub(super) fn nothing_right(data: &Path) -> Error {
    Error::file(data, "has no image that the model gets right; a check can tell why")
}

/// Where examples are saved. Its manifest has the columns of a run's findings, so it is read as one.
struct ExampleFolder<'a> {
    path: &'a Path,
    claim: Claim,
    rows: Vec<(Vec<String>, Sample)>,
}

impl<'a> ExampleFolder<'a> {
    fn create(path: &'a Path, inputs: &mut Inputs) -> Result<Self> {
        Ok(Self { path, claim: claim_image_folder(path, MANIFEST, inputs)?, rows: Vec::new() })
    }

    fn add(
        &mut self,
        model: &dyn Model,
        loaded: &Loaded,
        attacked: &Attacked,
        data: &dyn Dataset,
    ) -> Result<()> {
        let (images, outcomes) = (attacked.images(), attacked.rounded_outcomes());
        let logits = model.logits(images)?;
        for row in (0..images.len()).filter(|&row| outcomes[row] == AttackOutcome::Broken) {
            let index = loaded.indices()[row];
            let sample = data.sample(index);
            let (label, index) = (data.label(index).unwrap_or_default(), data.position(index));
            let predicted = Finding::class_number(answer(logits.row(row)));
            let file = format!("{index:05}-{label}-as-{predicted}.png");
            write_png(self.path.join(&file), images.shape(), images.image(row))?;
            self.rows.push((vec![file, index.to_string(), label.to_string(), predicted], sample));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<PathBuf> {
        let rows = self.rows.iter().map(|(cells, sample)| (cells.clone(), sample));
        self.claim
            .write(|path| write_table(path, &["file", "seed_index", "label", "predicted"], rows))?;
        Ok(self.claim.path().into())
    }
}
