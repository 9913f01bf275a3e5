use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Dataset, Error, ImageShape, Inputs, Normalization, Result, advice};
use cagfuzz_torch::{Architecture, Loader, Trainer};
use serde_json::json;

use super::harden_files::{claim_checkpoint, has_verdict};
use crate::spec::data::{DataSpec, Fit};
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::model::ModelSpec;
use crate::spec::report::Report;
use crate::spec::values::required;
use crate::{Event, Preprocessing};

settings! {
    /// Trains a built-in architecture.
    pub struct TrainSpec {
        /// Which.
        arch: Option<Architecture>,
        /// The images.
        data: DataSpec,
        /// The safetensors file to write.
        out: PathBuf,
        /// Held-out data to measure accuracy on.
        test: Option<PathBuf>,
        /// See [`Trainer::epochs`].
        epochs: Option<usize>,
        /// See [`Trainer::batch`].
        batch: Option<usize>,
        /// See [`Trainer::learning_rate`].
        learning_rate: Option<f64>,
        /// By default, the data's own.
        input_shape: Option<ImageShape>,
        /// See [`ModelSpec::mean`].
        mean: Vec<f32>,
        /// See [`ModelSpec::std`].
        std: Vec<f32>,
        /// See [`ModelSpec::bgr`].
        bgr: bool,
    }
}

impl TrainSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let (spec, fit) = (&self.data, Fit::new(self.input_shape));
        let (data, resize) = (spec.open(&fit)?, spec.resize_for(&fit));
        let fit = fit.like(data.as_ref());
        let test = self.test.as_ref().map(|path| spec.open_other(path, &fit)).transpose()?;
        let sets = || test.iter().chain([&data]);
        host.warn(sets().flat_map(|set| set.notes()));
        if spec.classes.is_none() && spec.label_offset == 0 {
            check_classes(data.as_ref(), &spec.path)?;
        }
        let mut inputs = Inputs::from_iter(sets().flat_map(|set| set.paths()));
        let mut out = inputs.claim(required("out", &self.out)?, |old| {
            !has_verdict(old)
                && Loader::new().open(old).is_ok_and(|old| old.architecture().is_some())
        })?;
        let checkpoint = claim_checkpoint(&mut inputs, &out, "checkpoint")?;
        let trainer = checkpoint
            .iter()
            .map(|own| own.path())
            .fold(self.trainer(common)?, Trainer::checkpoint);

        host.stage("Training");
        let network = trainer.train(data.as_ref(), &mut |at| {
            host.skipped(&at.skipped);
            (host.on_event)(Event::Training { step: at.step, steps: at.steps, loss: at.loss });
        })?;
        out.write(|path| network.save(path))?;

        let (judged, measured_on) = test.map_or((data, "training"), |test| (test, "test"));
        host.stage("Measuring accuracy");
        let accuracy = crate::accuracy(&network, judged.as_ref(), host.on_event)?;
        let (file, out) = (out, self.out.display().to_string());
        let ratio = accuracy.ratio().ok_or_else(|| {
            Error::invalid(format!(
                "wrote {out}, but the {measured_on} data has no labelled images to measure it on"
            ))
        })?;
        Ok(Report::new(vec![format!(
                "Wrote {out}. It gets {:.2}% of {} {measured_on} images right.",
                100.0 * ratio,
                accuracy.labelled
            )],
json!({"accuracy": ratio, "measured_on": measured_on, "images": accuracy.labelled, "correct": accuracy.correct, "out": out}),
).writing(&file)        .stating(&Preprocessing::of(&network, Some(resize))))
    }

    fn trainer(&self, common: &Common) -> Result<Trainer> {
        let normalization = ModelSpec {
            mean: self.mean.clone(),
            std: self.std.clone(),
            bgr: self.bgr,
            ..ModelSpec::default()
        }
        .normalization(&Normalization::default())?;
        let mut trainer =
            Trainer::new(self.arch.ok_or_else(|| advice!("{} is required", arch).error())?)
                .random_seed(common.seed)
                .device(common.device)
                .normalization(normalization);
        if let Some(epochs) = self.epochs {
            trainer = trainer.epochs(epochs);
        }
        if let Some(batch) = self.batch {
            trainer = trainer.batch(batch);
        }
        if let Some(rate) = self.learning_rate {
            trainer = trainer.learning_rate(rate);
        }
        Ok(trainer)
    }
}

/// Numbers such as angles or years name classes, and would give a model an output for every number below them.
fn check_classes(data: &dyn Dataset, path: &Path) -> Result<()> {
    let classes = BTreeSet::from_iter((0..data.len()).filter_map(|index| data.label(index)));
    match classes.last() {
        Some(&last)
            if last >= 2 * classes.len()
                && data.class_name(last).is_none_or(|name| name.parse() == Ok(last)) =>
        {
            let cause = format!(
                "has {} classes, with numbers up to {last}, so most of the model's outputs would have no images",
                classes.len()
            );
            Err(Error::file(path, cause).advise(advice!(
                "{} numbers them from 0, and {} lists all that are wanted",
                class_order = "numeric",
                classes
            )))
        }
        _ => Ok(()),
    }
}
