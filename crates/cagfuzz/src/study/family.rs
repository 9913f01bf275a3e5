//! One model with its data: making it and its retrainings, each of which is kept in the study's folder.

use std::fs;

use cagfuzz_core::{Dataset, Error, Model, Result, RngKey, data_fingerprint};
use cagfuzz_data::{Reader, Resize};
use cagfuzz_torch::{Loader, Network, Trainer, Tuner};

use super::design::{self, Data, ORIGINAL, Retraining};
use super::folder::{Entry, Folder};
use super::metrics::Meter;
use super::{Row, Study};
use crate::harden::{CurrentModel, Hardener, check_held_out};
use crate::measure::check_fit;
use crate::run::Settings;
use crate::{Event, HubModel, OnEvent};

pub(super) struct Family<'a> {
    study: &'a Study,
    model: &'a design::Model,
    data: &'a Data,
    train: Box<dyn Dataset>,
    test: Box<dyn Dataset>,
    loader: Loader,
    /// The original, unless it is to be trained.
    given: Option<Network>,
}

impl<'a> Family<'a> {
    pub(super) fn open(study: &'a Study, model: &'a design::Model) -> Result<Self> {
        let data = study.design.data_of(model)?;
        let (loader, given, resize) = open_given(study, model, data)?;
        let resize = data.resize.map(|resize| resize.0).or(resize).unwrap_or_default();
        let shape = given.as_ref().map(Model::input_shape).or(data.shape);
        let reader = shape.into_iter().fold(Reader::new().resize(resize), Reader::shape);
        let own_names = given.as_ref().map(|network| network.class_names().to_vec());
        let names = data.classes.clone().or(own_names).filter(|names| !names.is_empty());
        let train =
            names.iter().cloned().fold(reader.clone(), Reader::classes).open(&data.train)?;
        // A test set that lacks a class would otherwise number the rest differently.
        let of_train =
            Vec::from_iter((0..).map_while(|class| Some(train.class_name(class)?.into())));
        let names = names.or(Some(of_train)).filter(|names| !names.is_empty());
        let reader = names.into_iter().fold(reader.shape(train.shape()), Reader::classes);
        let test = reader.open(&data.test)?;

        for (set, path) in [(&train, &data.train), (&test, &data.test)] {
            if let Some(index) = (0..set.len()).find(|&index| set.label(index).is_none()) {
                return Err(Error::file(path, format!("image {index} has no label")));
            }
            given.iter().try_for_each(|network| check_fit(network, set.as_ref()))?;
        }
        if let Some(network) = given.as_ref().filter(|_| !data.retrainings.is_empty()) {
            Tuner::new(network, 1)?;
        }
        Ok(Self { study, model, data, train, test, loader, given })
    }

    /// Its rows of the study, the original first, each with all that decides its values.
    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        check_held_out(self.train.as_ref(), self.test.as_ref())?;
        let (mut settings, measure) = (Settings::default(), &self.study.design.measure);
        settings.set("seed", self.study.random_seed);
        settings.set("training data", data_fingerprint(self.train.as_ref())?);
        settings.set("test data", data_fingerprint(self.test.as_ref())?);
        settings.set("attack", &self.data.attack);
        settings.set("profile_images", measure.profile_images);
        settings.set("attack_images", measure.attack_images);
        settings.set("clever_images", measure.clever_images);
        settings.set("clever_batches", measure.clever_batches);
        settings.set("clever_samples", measure.clever_samples);
        settings.set("clever_radii", list(measure.clever_radii.map(|radius| radius.0.0)));
        if let Some(network) = &self.given {
            settings.set("model", network.fingerprint());
        }
        settings.set_any("arch", self.model.arch.map(|arch| arch.0));
        settings.set_any("epochs", self.model.epochs);
        settings.set_any("learning_rate", self.model.learning_rate);
        settings.set_any("mean", self.model.mean.clone().map(list));
        settings.set_any("std", self.model.std.clone().map(list));

        let entry = |variant, settings| Entry {
            dataset: self.data.name.clone(),
            model: self.model.name.clone(),
            variant,
            settings,
        };
        let retrained = self.data.retrainings.iter().map(|retraining| {
            let mut settings = settings.clone();
            settings.set("retraining attack", &retraining.attack);
            settings.set("retraining examples", retraining.examples);
            settings.set("retraining steps", retraining.steps);
            settings.set_any("retraining learning_rate", retraining.learning_rate);
            entry(retraining.name(), settings)
        });
        Ok(std::iter::once(entry(ORIGINAL.into(), settings.clone())).chain(retrained).collect())
    }

    pub(super) fn row(
        &self,
        entry: &Entry,
        folder: &Folder,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Row> {
        let original = self.original(entry, folder, on_event)?;
        let meter = Meter {
            measure: &self.study.design.measure,
            attack: self.data.attack.build()?,
            train: self.train.as_ref(),
            test: self.test.as_ref(),
            random_seed: self.study.random_seed,
        };
        match self.data.retrainings.iter().find(|own| own.name() == entry.variant) {
            None => meter.row(entry, &original, None, on_event),
            Some(retraining) => {
                let retrained = self.retrained(&original, retraining, entry, folder, on_event)?;
                meter.row(entry, &retrained, Some(&original), on_event)
            }
        }
    }

    fn original(
        &self,
        kin: &Entry,
        folder: &Folder,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Network> {
        let arch = match (&self.given, self.model.arch) {
            (Some(network), _) => return Ok(network.clone()),
            (None, arch) => arch.ok_or_else(|| Error::invalid("it has no architecture"))?.0,
        };
        let entry = Entry { variant: ORIGINAL.into(), ..kin.clone() };
        let path = folder.file(&entry, "safetensors");
        if !path.exists() {
            let mut trainer = Trainer::new(arch)
                .seed(self.own_seed())
                .device(self.study.device)
                .normalization(self.model.normalization()?.unwrap_or_default())
                .checkpoint(folder.file(&entry, "checkpoint"));
            trainer = self.model.epochs.map(usize::from).into_iter().fold(trainer, Trainer::epochs);
            trainer = self.model.learning_rate.into_iter().fold(trainer, Trainer::learning_rate);
            let trained = trainer.train(self.train.as_ref(), &mut |at| {
                at.skipped.iter().for_each(|image| on_event(Event::Skipped(image)));
                on_event(Event::Training { step: at.step, steps: at.steps, loss: at.loss });
            })?;
            trained.save(&path)?;
        }
        self.loader.open(path)
    }

    /// Read back from its file, so that what is measured is what is kept.
    fn retrained(
        &self,
        original: &Network,
        retraining: &Retraining,
        entry: &Entry,
        folder: &Folder,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Network> {
        let [path, checkpoint] =
            [original.extension(), "checkpoint"].map(|ending| folder.file(entry, ending));
        if !path.exists() {
            let current = CurrentModel::new(original);
            let hardener = Hardener::new(&current, self.train.as_ref(), self.test.as_ref())
                .attack(retraining.attack.build()?, retraining.examples.get())
                .steps(retraining.steps.get())
                .random_seed(self.own_seed())
                .checkpoint(&checkpoint, retraining.attack.to_string());
            let hardener =
                retraining.learning_rate.into_iter().fold(hardener, Hardener::learning_rate);
            hardener.run(on_event)?.save(&path)?;
            // One that stays behind does no harm.
            let _ = fs::remove_file(checkpoint);
        }
        self.loader.open(path)?.with_normalization(original.normalization().clone())
    }

    /// Two models of one architecture start from different weights.
    fn own_seed(&self) -> u64 {
        let key = RngKey::new(self.study.random_seed).purpose(&self.model.name);
        key.rng().below(u32::MAX as usize) as u64
    }
}

/// The loader for a family's files, the model if it comes from one, and how that wants images resized.
fn open_given(
    study: &Study,
    model: &design::Model,
    data: &Data,
) -> Result<(Loader, Option<Network>, Option<Resize>)> {
    let normalization = model.normalization()?;
    let (loader, file, resize) = match model.hub_name() {
        Some(name) => {
            let hub = HubModel::fetch(name, &mut |_, _| {})?;
            (hub.loader, Some(hub.weights), Some(hub.resize))
        }
        None => (Loader::new(), model.file.clone(), None),
    };
    let loader = loader.device(study.device);
    let Some(file) = file else { return Ok((loader, None, None)) };
    let loader = model.arch.map(|arch| arch.0).into_iter().fold(loader, Loader::architecture);
    let loader = data.shape.into_iter().fold(loader, Loader::input_shape);
    let loader = normalization.into_iter().fold(loader, Loader::normalization);
    let network = loader.open(&file).map_err(|error| match error {
        Error::UnknownInputShape(_) => {
            Error::file(&file, "does not record its input size; give its data set a `shape`")
        }
        error => error,
    })?;
    Ok((loader, Some(network), resize))
}

fn list(values: impl IntoIterator<Item = f32>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(", ")
}
