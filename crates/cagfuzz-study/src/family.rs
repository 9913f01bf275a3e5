//! One model with its data: making it and its retrainings, each of which is kept in the study's folder.

use std::fs;
use std::path::Path;

use cagfuzz::data::Resize;
use cagfuzz::torch::{Loader, Network, Normalization, Trainer};
use cagfuzz::{Dataset, Error, ImageBatch, Inputs, MemoryDataset, Model, Result, RngKey};

use crate::Row;
use crate::design::{self, Data, Design, ORIGINAL, Retraining};
use crate::folder::{Entry, Folder};
use crate::metrics::Meter;
use cagfuzz::Terms;
use cagfuzz::harden::{CurrentModel, Hardener, check_examples, overlap};
use cagfuzz::passes::check_fit;
use cagfuzz::spec::{Checking, Fit, Host, Subject};
use cagfuzz::{Event, OnEvent, Pick, Preprocessing, Subset};

/// What holds for every family of a study.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub(crate) design: &'a Design,
    pub(crate) random_seed: u64,
    pub(crate) device: cagfuzz::torch::Device,
    pub(crate) force: bool,
}

pub(crate) struct Family<'a> {
    study: Options<'a>,
    model: &'a design::Model,
    data: &'a Data,
    train: Box<dyn Dataset>,
    test: Box<dyn Dataset>,
    resize: Resize,
    notes: Vec<String>,
    /// The original, unless it is to be trained.
    given: Option<Network>,
}

impl<'a> Family<'a> {
    pub(crate) fn open(
        study: Options<'a>,
        model: &'a design::Model,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        let data = study.design.data_of(model)?;
        let (spec, fit) = (data.spec(), Fit::new(data.shape));
        let (given, train, test, resize, notes) = if model.file.is_some() {
            let (own, checking) = (model.spec(data), Checking::unless(study.force));
            let subject = Subject::open(
                &own,
                &spec,
                Some(&data.train),
                checking,
                study.device,
                &mut Host::new(&mut |event| on_event(event)),
            )?;
            let network = subject.network()?.clone();
            let train = subject.train.ok_or_else(|| Error::invalid("it has no training data"))?;
            (Some(network), train, subject.data, subject.resize, subject.warnings)
        } else {
            let train = spec.open_other(&data.train, &fit)?;
            let (resize, test) = (spec.resize_for(&fit), spec.open(&fit.like(train.as_ref()))?);
            let notes = [train.notes(), test.notes()].concat();
            (None, train, test, resize, notes)
        };
        Ok(Self { study, model, data, train, test, resize, notes, given })
    }

    /// Finds the mistakes that would otherwise show only when its turn came.
    pub(crate) fn check(&self, out: &Path) -> Result<()> {
        let mut largest = Vec::new();
        for (set, path) in [(&self.train, &self.data.train), (&self.test, &self.data.test)] {
            if let Some(index) = (0..set.len()).find(|&index| set.label(index).is_none()) {
                return Err(Error::file(path, format!("image {index} has no label")));
            }
            largest.extend((0..set.len()).filter_map(|index| set.label(index)).max());
        }
        overlap(self.train.as_ref(), self.test.as_ref())?;
        let inputs =
            [self.train.paths(), self.test.paths(), Vec::from_iter(self.model.file.clone())];
        Inputs::from_iter(inputs.concat()).check_folder(out, &[""])?;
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
    pub(crate) fn entries(&self) -> Result<Vec<Entry>> {
        let [mut making, mut measuring] = [(); 2].map(|()| Terms::default());
        making.set("seed", self.study.random_seed);
        making.set_data("training data", self.train.as_ref())?;
        making.set_data("test data", self.test.as_ref())?;
        making.set_any("model", self.given.as_ref().map(Model::fingerprint));
        making.set_any("arch", self.model.arch.map(|arch| arch.0));
        making.set_any("epochs", self.model.epochs);
        making.set_any("images", self.model.images);
        making.set_any("learning_rate", self.model.learning_rate);
        making.set_any("mean", self.model.mean.clone().map(list));
        making.set_any("std", self.model.std.clone().map(list));
        making.set_any("bgr", self.model.bgr.then_some(true));
        let measure = &self.study.design.measure;
        measuring.set("attack", self.data.attack.build()?);
        measuring.set("profile_images", measure.profile_images);
        measuring.set("attack_images", measure.attack_images);
        let usual = design::Measure::default().condition_images;
        measuring.set_any(
            "condition_images",
            Some(measure.condition_images).filter(|&own| own != usual),
        );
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

    pub(crate) fn row(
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
            preprocessing: Preprocessing::of(&original, Some(self.resize)),
        };
        let Some(retraining) = self.data.retrainings.iter().find(|own| own.name() == entry.variant)
        else {
            let mut row = meter.row(entry, &original, None, on_event)?;
            row.warnings.retain(|warning| !self.notes.contains(warning));
            row.warnings.extend(self.notes.clone());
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
            .normalization(self.model.spec(self.data).normalization(&Normalization::default())?);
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
            let key = RngKey::new(self.own_seed()).purpose("images");
            let some = self
                .model
                .images
                .map(|count| Subset::new(self.train.as_ref(), count.get(), Pick::Stratified, key));
            let trained = trainer.train(
                some.as_ref().map_or(self.train.as_ref(), |some| some),
                &mut |at| {
                    at.skipped.iter().for_each(|image| on_event(Event::Skipped(image)));
                    on_event(Event::Training { step: at.step, steps: at.steps, loss: at.loss });
                },
            )?;
            trained.save(&path)?;
        }
        Loader::new().device(self.study.device).open(path)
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
        self.model.spec(self.data).open_retrained(&path, original, self.study.device)
    }

    /// Two models of one architecture start from different weights.
    fn own_seed(&self) -> u64 {
        let key = RngKey::new(self.study.random_seed).purpose(&self.model.name);
        key.rng().below(u32::MAX as usize) as u64
    }
}

fn list(values: impl IntoIterator<Item = f32>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(", ")
}
