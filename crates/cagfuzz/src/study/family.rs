//! One model with its data: making it and its retrainings, each of which is kept in the study's folder.

use std::fs;
use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Dataset, Error, ImageBatch, MemoryDataset, Model, Result, RngKey, data_fingerprint,
};
use cagfuzz_data::{Reader, Resize};
use cagfuzz_torch::{Loader, Network, Normalization, Trainer};

use super::design::{self, Data, ORIGINAL, Retraining};
use super::folder::{Entry, Folder};
use super::metrics::Meter;
use super::{Row, Study};
use crate::harden::{CurrentModel, Hardener, check_examples, overlap};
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
            names.iter().cloned().fold(reader.clone(), Reader::class_names).open(&data.train)?;
        // A test set that lacks a class would otherwise number the rest differently.
        let of_train =
            Vec::from_iter((0..).map_while(|class| Some(train.class_name(class)?.into())));
        let names = names.or(Some(of_train)).filter(|names| !names.is_empty());
        let reader = names.into_iter().fold(reader.shape(train.shape()), Reader::class_names);
        let test = reader.open(&data.test)?;
        Ok(Self { study, model, data, train, test, loader, given })
    }

    /// Finds the mistakes that would otherwise show only when its turn came.
    pub(super) fn check(&self, out: &Path) -> Result<()> {
        let mut largest = Vec::new();
        for (set, path) in [(&self.train, &self.data.train), (&self.test, &self.data.test)] {
            if let Some(index) = (0..set.len()).find(|&index| set.label(index).is_none()) {
                return Err(Error::file(path, format!("image {index} has no label")));
            }
            largest.extend((0..set.len()).filter_map(|index| set.label(index)).max());
        }
        overlap(self.train.as_ref(), self.test.as_ref())?;
        let is_inside = |file: &&PathBuf| {
            file.canonicalize()
                .is_ok_and(|file| out.canonicalize().is_ok_and(|out| file.starts_with(out)))
        };
        if let Some(file) = self.model.file.iter().find(is_inside) {
            return Err(Error::file(
                file,
                "lies inside `--out`, where it could be replaced; copy it elsewhere",
            ));
        }
        let network = match &self.given {
            Some(network) => network.clone(),
            // One step on two blank images builds the architecture for this data.
            None => {
                let shape = self.train.shape();
                let blank = ImageBatch::new(shape, vec![0; 2 * shape.values()])?;
                self.trainer()?
                    .epochs(1)
                    .train(&MemoryDataset::new(blank, vec![0, largest[0]])?, &mut |_| {})?
            }
        };
        [&self.train, &self.test]
            .into_iter()
            .try_for_each(|set| check_fit(&network, set.as_ref()))?;
        self.data.retrainings.iter().try_for_each(|retraining| {
            check_examples(self.train.shape(), retraining.examples.get())?;
            CurrentModel::new(&network).training_warnings().map(drop)
        })
    }

    /// Its rows of the study, the original first, each with all that decides its values.
    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        let [mut making, mut measuring] = [(); 2].map(|()| Settings::default());
        making.set("seed", self.study.random_seed);
        making.set("training data", data_fingerprint(self.train.as_ref())?);
        making.set("test data", data_fingerprint(self.test.as_ref())?);
        making.set_any("model", self.given.as_ref().map(Model::fingerprint));
        making.set_any("arch", self.model.arch.map(|arch| arch.0));
        making.set_any("epochs", self.model.epochs);
        making.set_any("learning_rate", self.model.learning_rate);
        making.set_any("mean", self.model.mean.clone().map(list));
        making.set_any("std", self.model.std.clone().map(list));
        making.set_any("bgr", self.model.bgr.then_some(true));
        let measure = &self.study.design.measure;
        measuring.set("attack", self.data.attack.build()?);
        measuring.set("profile_images", measure.profile_images);
        measuring.set("attack_images", measure.attack_images);
        measuring.set("clever_images", measure.clever_images);
        measuring.set("clever_batches", measure.clever_batches);
        measuring.set("clever_samples", measure.clever_samples);
        measuring.set("clever_radii", list(measure.clever_radii.map(|radius| radius.0.0)));

        let (dataset, model) = (self.data.name.clone(), self.model.name.clone());
        let mut entries =
            vec![Entry { dataset, model, variant: ORIGINAL.into(), making, measuring }];
        for retraining in &self.data.retrainings {
            let mut entry = Entry { variant: retraining.name(), ..entries[0].clone() };
            entry.making.set("retraining attack", retraining.attack.build()?);
            entry.making.set("retraining examples", retraining.examples);
            entry.making.set("retraining steps", retraining.steps);
            entry.making.set_any("retraining learning_rate", retraining.learning_rate);
            entries.push(entry);
        }
        Ok(entries)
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
        let Some(retraining) = self.data.retrainings.iter().find(|own| own.name() == entry.variant)
        else {
            let mut row = meter.row(entry, &original, None, on_event)?;
            let [shared, seen] = overlap(self.train.as_ref(), self.test.as_ref())?;
            row.warnings.extend((shared > 0).then(|| {
                format!("{shared} of {seen} sampled training images are test images too.")
            }));
            return Ok(row);
        };
        let retrained = self.retrained(&original, retraining, entry, folder, on_event)?;
        let mut row = meter.row(entry, &retrained, Some(&original), on_event)?;
        row.warnings.extend(CurrentModel::new(&original).training_warnings()?);
        Ok(row)
    }

    fn trainer(&self) -> Result<Trainer> {
        let arch = self.model.arch.ok_or_else(|| Error::invalid("it has no architecture"))?;
        let trainer = Trainer::new(arch.0)
            .random_seed(self.own_seed())
            .device(self.study.device)
            .normalization(self.model.normalization(&Normalization::default())?);
        let trainer = self.model.epochs.map(usize::from).into_iter().fold(trainer, Trainer::epochs);
        Ok(self.model.learning_rate.into_iter().fold(trainer, Trainer::learning_rate))
    }

    fn original(
        &self,
        kin: &Entry,
        folder: &Folder,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Network> {
        if let Some(network) = &self.given {
            return Ok(network.clone());
        }
        let entry = Entry { variant: ORIGINAL.into(), ..kin.clone() };
        let path = folder.file(&entry, "safetensors");
        if !path.exists() {
            let trainer = self.trainer()?.checkpoint(folder.file(&entry, "checkpoint"));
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
                .checkpoint(&checkpoint, "");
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
    let loader = model.output.into_iter().fold(loader, Loader::output);
    let network = loader.open(&file).map_err(|error| match error {
        Error::UnknownInputShape(_) => {
            Error::file(&file, "does not record its input size; give its data set a `shape`")
        }
        error => error,
    })?;
    let network = network.with_normalization(model.normalization(network.normalization())?)?;
    Ok((loader, Some(network), resize))
}

fn list(values: impl IntoIterator<Item = f32>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(", ")
}
