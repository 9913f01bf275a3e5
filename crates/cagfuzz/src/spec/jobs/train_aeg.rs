use std::num::NonZeroUsize;
use std::path::PathBuf;

use cagfuzz_aeg::{Aeg, AegTrainer, LearnedChange, PairedAeg};
use cagfuzz_core::{
    Dataset, ImageBatch, ImageShape, Inputs, Matrix, Parametric, Result, RngKey, advice,
};
use cagfuzz_torch::Device;
use cagfuzz_transforms::Conditions;
use serde_json::json;

use super::harden_files::claim_checkpoint;
use crate::spec::aeg_file::{AnyAeg, progress, trainer};
use crate::spec::data::{DataSpec, Fit};
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::parts::Preset;
use crate::spec::report::Report;
use crate::spec::values::required;
use crate::{ContactSheet, sample_images};

const SHEET_ROWS: usize = 10;
const SHEET_MUTANTS: usize = 8;
/// Larger images are judged by their centres, so that this too costs the same at any size.
const JUDGED_SIDE: usize = 256;

settings! {
    /// Trains the AEG, and draws a contact sheet of its output.
    pub struct TrainAegSpec {
        /// The images.
        data: DataSpec,
        /// More images, of any size, for the CycleGAN's other side.
        also: Option<PathBuf>,
        /// With this, it learns the change from the data to these images, as a condition.
        to: Option<PathBuf>,
        /// The safetensors file to write.
        out: PathBuf,
        /// With this, the published generator: a CycleGAN for each pair of classes.
        preset: Option<Preset>,
        /// See [`AegTrainer::steps`].
        steps: Option<NonZeroUsize>,
        /// That of the model that it will serve: by default, the data's own.
        input_shape: Option<ImageShape>,
    }
}

/// What a training has to show: rows of pictures, what their columns are, and a sentence with its figure.
struct Shown {
    columns: Vec<ImageBatch>,
    legend: String,
    measure: (&'static str, &'static str, f64),
}

impl TrainAegSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        if [self.also.is_some(), self.to.is_some(), self.preset.is_some()]
            .into_iter()
            .filter(|&given| given)
            .count()
            > 1
        {
            return Err(advice!("give only one of {}, {} and {}", also, to, preset).error());
        }
        let mut fit = Fit::new(self.input_shape);
        fit.unlabelled = self.preset.is_none();
        let data = self.data.open(&fit)?;
        fit.shape = self.to.as_ref().map(|_| data.shape()).or(fit.shape);
        let other = self
            .to
            .as_ref()
            .or(self.also.as_ref())
            .map(|path| self.data.open_other(path, &fit))
            .transpose()?;
        let sets = || [&data].into_iter().chain(&other);
        sets().for_each(|set| host.warn(set.notes()));
        let mut inputs = Inputs::from_iter(sets().flat_map(|set| set.paths()));
        let mut out = inputs.claim(required("out", &self.out)?, |old| match self.to {
            Some(_) => LearnedChange::open(old).is_ok(),
            None => PairedAeg::is_in(old) || Aeg::open(old, Device::CPU).is_ok(),
        })?;
        let checkpoint = claim_checkpoint(&mut inputs, &out, "checkpoint")?;
        let sheet = checkpoint.as_ref().map(|_| self.out.with_extension("sheet.png"));
        let mut sheet = sheet.map(|path| inputs.claim(&path, ContactSheet::is_in)).transpose()?;
        let trainer = checkpoint
            .iter()
            .map(|own| own.path())
            .fold(trainer(self.steps, common), AegTrainer::checkpoint);

        let (data, key) = (data.as_ref(), RngKey::new(common.seed).purpose("contact sheet"));
        let shown = match other.as_deref() {
            Some(to) if self.to.is_some() => {
                let change = trainer.train_change(data, to, &mut progress(host))?;
                out.write(|path| change.save(path))?;
                show_change(change, [data, to], key, host)?
            }
            also => {
                let aeg = match also {
                    Some(also) => {
                        AnyAeg::Latent(trainer.train_on_both([data, also], &mut progress(host))?)
                    }
                    None => AnyAeg::train(&trainer, self.preset, data, host)?,
                };
                out.write(|path| aeg.save(path))?;
                show_aeg(&aeg, data, key, host)?
            }
        };
        let (path, (name, subject, amount)) = (self.out.display().to_string(), shown.measure);
        let mut lines = vec![format!(
            "Wrote {path}. {subject} changes pixels in [0, 1] by {amount:.4} on average."
        )];
        lines.extend(
            self.to
                .as_ref()
                .map(|_| host.say(advice!("test a model under it with {}", learned = path))),
        );
        let mut json = json!({name: amount, "out": path});
        if let Some(sheet) = &mut sheet {
            sheet.write(|path| contact_sheet(&shown.columns)?.save(path))?;
            lines.push(format!("Pictures (seed, {}): {}", shown.legend, sheet.path().display()));
            json["contact_sheet"] = json!(sheet.path().display().to_string());
        }
        Ok(Report::new(lines, json).writing(&out))
    }
}

fn show_aeg(aeg: &AnyAeg, data: &dyn Dataset, key: RngKey, host: &mut Host<'_>) -> Result<Shown> {
    let loaded = sample_images(data, data.shape().batch_len().max(SHEET_ROWS), key, host.on_event)?;
    let labels: Vec<_> = loaded.indices().iter().map(|&index| data.label(index)).collect();
    let usable =
        (0..labels.len()).filter(|&row| matches!(aeg, AnyAeg::Latent(_)) || labels[row].is_some());
    let sample = centres(&loaded.images().select(&Vec::from_iter(usable)))?;
    let (seeds, classes) = (
        sample.slice(0..sample.len().min(SHEET_ROWS)),
        Vec::from_iter(labels.into_iter().flatten()),
    );
    let (returned, mutants, legend) = match aeg {
        AnyAeg::Latent(aeg) => (
            aeg.round_trip(&sample)?,
            latent_mutants(aeg, &seeds, key)?,
            format!("round trip, {SHEET_MUTANTS} mutants"),
        ),
        AnyAeg::Paired(aeg) => {
            let trips = (0..PairedAeg::CHECKPOINTS)
                .map(|checkpoint| aeg.round_trip(&seeds, &classes[..seeds.len()], checkpoint));
            (
                aeg.round_trip(&sample, &classes, PairedAeg::CHECKPOINTS - 1)?,
                trips.collect::<Result<_>>()?,
                "round trip at each checkpoint".into(),
            )
        }
    };
    let measure = ("reconstruction_error", "A round trip", sample.mean_difference(&returned)?);
    Ok(Shown { columns: [vec![seeds], mutants].concat(), legend, measure })
}

fn show_change(
    change: LearnedChange,
    sets: [&dyn Dataset; 2],
    key: RngKey,
    host: &mut Host<'_>,
) -> Result<Shown> {
    let [seeds, aims] =
        sets.map(|set| centres(sample_images(set, SHEET_ROWS, key, host.on_event)?.images()));
    let (seeds, change) = (seeds?, Conditions::default().with(change)?);
    let [half, whole] = [2.5, 5.0].map(|severity| change.render(&seeds, &[severity], key));
    let whole = whole?;
    Ok(Shown {
        measure: ("mean_change", "At severity 5 it", seeds.mean_difference(&whole)?),
        columns: vec![seeds, half?, whole, aims?],
        legend: "severity 2.5, severity 5, an image of the other set".into(),
    })
}

fn centres(images: &ImageBatch) -> Result<ImageBatch> {
    let whole = images.shape();
    let part = ImageShape::new(
        whole.channels(),
        whole.height().min(JUDGED_SIDE),
        whole.width().min(JUDGED_SIDE),
    )?;
    let corner = [(whole.height() - part.height()) / 2, (whole.width() - part.width()) / 2];
    images.crop(part, (0..images.len()).map(|image| (image, corner)))
}

/// The round trips of `seeds`, and then some mutants.
fn latent_mutants(aeg: &Aeg, seeds: &ImageBatch, key: RngKey) -> Result<Vec<ImageBatch>> {
    let mut columns = vec![aeg.round_trip(seeds)?];
    let mut rng = key.rng();
    for _ in 0..SHEET_MUTANTS {
        let genes = (0..seeds.len()).flat_map(|_| aeg.sample(seeds.shape(), &mut rng));
        columns.push(aeg.render(seeds, &Matrix::new(aeg.genes(seeds.shape()), genes.collect())?)?);
    }
    Ok(columns)
}

fn contact_sheet(columns: &[ImageBatch]) -> Result<ContactSheet> {
    let rows = columns.iter().map(ImageBatch::len).min().unwrap_or(0);
    let tiles = (0..rows).flat_map(|row| columns.iter().flat_map(move |column| column.image(row)));
    ContactSheet::new(ImageBatch::new(columns[0].shape(), tiles.copied().collect())?, columns.len())
}
