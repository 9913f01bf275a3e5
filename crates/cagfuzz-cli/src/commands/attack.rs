use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use cagfuzz::data::write_png;
use cagfuzz::robustness::{self, AttackOutcome, Attacked, Evaluation, Method, Norm};
use cagfuzz::{
    Claim, Dataset, Error, Finding, Inputs, Loaded, Model, Result, RngKey, Subject, answer,
    write_bytes,
};
use clap::Args;
use serde_json::json;

use super::metrics::attack_table;
use crate::Common;
use crate::args::{DataArgs, ForceArg, ModelArgs};
use crate::ui::{Report, Ui};

const MANIFEST: &str = "examples.csv";

#[derive(Args)]
pub(crate) struct Attack {
    /// fgsm, pgd, cw, jsma, deepfool, apgd-ce, apgd-t, square, or auto for the worst of the last three
    #[arg(long, default_value = "auto", value_name = "A")]
    attack: Method,
    /// linf or l2 [default: linf, or l2 for cw]
    #[arg(long)]
    norm: Option<Norm>,
    /// The largest change, on pixels in [0, 1], as in 8/255 or 0.5; cw, jsma and deepfool can do without
    #[arg(long, value_name = "E", value_parser = cagfuzz::robustness::parse_fraction, allow_hyphen_values = true)]
    eps: Option<f32>,
    /// Steps, in place of the attack's own number
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroU32>,
    /// How often pgd, apgd and square start afresh
    #[arg(long, default_value = "1", value_name = "N")]
    restarts: NonZeroU32,
    /// Keep attacking images that are already broken: slower, with more confident mistakes
    #[arg(long)]
    all_steps: bool,
    /// A new or empty folder for the examples that work in 8 bits, as PNG files and a manifest
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    data: DataArgs,
}

impl Attack {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let norm = self.norm.unwrap_or(self.attack.usual_norm());
        let attack = self.configure(norm, ui)?;
        let Subject { model, data, preprocessing, mut inputs, .. } =
            self.model.open_with(&self.data, None, self.force.checking(), common.device, ui)?;
        let folder = self.out.as_deref().map(|path| ExampleFolder::create(path, &mut inputs));
        let mut folder = folder.transpose()?;

        let (key, mut done) = (RngKey::new(common.seed).purpose("attack"), 0);
        ui.progress("Attacking", 0, data.len(), "");
        let mut found = attack.evaluate(&model, data.as_ref(), key, &mut |loaded, attacked| {
            ui.skipped(loaded.skipped());
            done += loaded.indices().len() + loaded.skipped().len();
            ui.progress("Attacking", done, data.len(), "");
            folder
                .as_mut()
                .map_or(Ok(()), |folder| folder.add(&model, loaded, attacked, data.as_ref()))
        })?;
        if found.correct == 0 {
            return Err(nothing_right(&self.data.data));
        }
        for index in found.broken.iter_mut().chain(&mut found.broken_rounded) {
            *index = data.position(*index);
        }
        found.warnings.iter().for_each(|warning| ui.warn(warning));

        let mut lines = self.summary(norm, &found);
        if let Some(folder) = folder {
            lines.push(format!("Examples: {}", folder.finish()?.display()));
        }
        let mut json = json!(found);
        json["attack"] = json!(self.attack);
        json["norm"] = json!(norm);
        json["eps"] = json!(self.eps);
        json["stages"] = found
            .stages
            .iter()
            .map(|(stage, count)| json!({"attack": stage, "broken": count}))
            .collect();
        Ok(Report { lines, json, passed: true }.stating(&preprocessing))
    }

    fn configure(&self, norm: Norm, ui: &mut Ui) -> Result<robustness::Attack> {
        let mut attack = match self.eps {
            Some(eps) => robustness::Attack::new(self.attack, norm, eps),
            None => robustness::Attack::unbounded(self.attack, norm),
        }?;
        if let Some(steps) = self.steps {
            attack = attack.steps(steps.get() as usize);
            if self.attack == Method::Fgsm {
                ui.warn("FGSM takes one step, so --steps is not used; pgd takes more.");
            }
        }
        let fixed_start = [Method::Fgsm, Method::CarliniWagner, Method::Jsma, Method::DeepFool];
        if self.restarts.get() > 1 && fixed_start.contains(&self.attack) {
            ui.warn(format_args!(
                "{} has no random start, so --restarts is not used.",
                self.attack
            ));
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
        let budget = self.eps.map_or("no budget".into(), |eps| format!("eps {eps}"));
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
    Error::file(data, "has no image that the model gets right; `cagfuzz check` can tell why")
}

/// Where examples are saved. Its manifest has the columns of a run's findings, so it is read as one.
struct ExampleFolder<'a> {
    path: &'a Path,
    claim: Claim,
    manifest: String,
}

impl<'a> ExampleFolder<'a> {
    fn create(path: &'a Path, inputs: &mut Inputs) -> Result<Self> {
        inputs.check_folder(path, &[])?;
        let taken = || Error::file(path, "is left as it is; give `--out` a new or empty folder");
        let is_shown =
            |entry: &std::fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        if path.is_file() || path.join(MANIFEST).exists() {
            return Err(taken());
        }
        // The claim comes first, so that no other writer can slip in between.
        let claim = inputs.claim(&path.join(MANIFEST), |_| false)?;
        if path.read_dir().into_iter().flatten().flatten().any(|entry| is_shown(&entry)) {
            return Err(taken());
        }
        Ok(Self { path, claim, manifest: "file,seed_index,label,predicted\n".into() })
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
            let (label, index) = (data.label(index).unwrap_or_default(), data.position(index));
            let predicted = Finding::class_number(answer(logits.row(row)));
            let file = format!("{index:05}-{label}-as-{predicted}.png");
            write_png(self.path.join(&file), images.shape(), images.image(row))?;
            self.manifest += &format!("{file},{index},{label},{predicted}\n");
        }
        Ok(())
    }

    fn finish(mut self) -> Result<PathBuf> {
        self.claim.write(|path| write_bytes(path, &self.manifest))?;
        Ok(self.claim.path().into())
    }
}
