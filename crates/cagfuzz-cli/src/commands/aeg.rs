use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use cagfuzz::aeg::{Aeg, AegStep, AegTrainer, PairedAeg};
use cagfuzz::torch::Device;
use cagfuzz::{
    ContactSheet, Dataset, Error, Fit, ImageBatch, ImageShape, Inputs, Matrix, Parametric, Result,
    RngKey, sample_images,
};
use clap::{Args, Subcommand};
use serde_json::json;

use super::harden_files::claim_checkpoint;
use crate::Common;
use crate::args::{self, DataArgs, Preset};
use crate::ui::{Report, Ui};

const SHEET_ROWS: usize = 10;
const SHEET_MUTANTS: usize = 8;
/// Larger images are judged by their centres, so that this too costs the same at any size.
const JUDGED_SIDE: usize = 256;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Train the generator on a data set, and draw a contact sheet of its output
    Train(Train),
}

#[derive(Args)]
pub(crate) struct Train {
    /// The .safetensors file to write; the contact sheet goes beside it
    #[arg(long, value_name = "F")]
    out: PathBuf,
    /// Train the published generator: a CycleGAN for each pair of classes
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// Training steps [default: 1500, or 400 for each pair with --preset paper]
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroUsize>,
    /// The input of the model that it will serve [default: the data's own shape]
    #[arg(long, value_name = "CxHxW", value_parser = args::image_shape)]
    input_shape: Option<ImageShape>,
    #[command(flatten)]
    data: DataArgs,
}

/// An AEG of either kind.
pub(super) enum AnyAeg {
    Latent(Aeg),
    Paired(PairedAeg),
}

impl Train {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let mut fit = Fit::new(self.input_shape);
        fit.unlabelled = self.preset.is_none();
        let data = self.data.spec()?.open(&fit)?;
        data.notes().iter().for_each(|note| ui.warn(note));
        let mut inputs = Inputs::from_iter(data.paths());
        let mut out = inputs
            .claim(&self.out, |old| PairedAeg::is_in(old) || Aeg::open(old, Device::CPU).is_ok())?;
        ui.writing(&out);
        let checkpoint = claim_checkpoint(&mut inputs, &out, "checkpoint")?;
        let sheet = checkpoint.as_ref().map(|_| self.out.with_extension("sheet.png"));
        let mut sheet = sheet.map(|path| inputs.claim(&path, ContactSheet::is_in)).transpose()?;
        let aeg = AnyAeg::train(
            checkpoint.iter().map(|own| own.path()).fold(AegTrainer::new(), AegTrainer::checkpoint),
            self.steps,
            self.preset,
            data.as_ref(),
            common,
            ui,
        )?;
        out.write(|path| aeg.save(path))?;

        let key = RngKey::new(common.seed).purpose("contact sheet");
        let count = data.shape().batch_len().max(SHEET_ROWS);
        let loaded =
            sample_images(data.as_ref(), count, key, &mut |event| ui.reading("Sampling", event))?;
        let labels: Vec<_> = loaded.indices().iter().map(|&index| data.label(index)).collect();
        let usable: Vec<_> = (0..labels.len())
            .filter(|&row| self.preset.is_none() || labels[row].is_some())
            .collect();
        let (sample, classes) = (
            centres(&loaded.images().select(&usable))?,
            Vec::from_iter(labels.into_iter().flatten()),
        );
        let shown = sample.slice(0..sample.len().min(SHEET_ROWS));
        let (returned, mutants, legend) = match &aeg {
            AnyAeg::Latent(aeg) => (
                aeg.round_trip(&sample)?,
                latent_mutants(aeg, &shown, key)?,
                format!("round trip, {SHEET_MUTANTS} mutants"),
            ),
            AnyAeg::Paired(aeg) => {
                let trips = (0..PairedAeg::CHECKPOINTS)
                    .map(|checkpoint| aeg.round_trip(&shown, &classes[..shown.len()], checkpoint));
                (
                    aeg.round_trip(&sample, &classes, PairedAeg::CHECKPOINTS - 1)?,
                    trips.collect::<Result<_>>()?,
                    "round trip at each checkpoint".into(),
                )
            }
        };
        let error = sample.mean_difference(&returned)?;
        let out = self.out.display().to_string();
        let mut lines = vec![format!(
            "Wrote {out}. A round trip changes pixels in [0, 1] by {error:.4} on average."
        )];
        let mut json = json!({"reconstruction_error": error, "out": out});
        if let Some(sheet) = &mut sheet {
            sheet.write(|path| contact_sheet(shown, mutants)?.save(path))?;
            lines.push(format!("Pictures (seed, {legend}): {}", sheet.path().display()));
            json["contact_sheet"] = json!(sheet.path().display().to_string());
        }
        Ok(Report { lines, json, passed: true })
    }
}

impl AnyAeg {
    /// Opens one, and checks that it can serve `data`.
    pub(super) fn open(path: &Path, data: &dyn Dataset, device: Device) -> Result<Self> {
        let unfit = |cause| Error::file(path, cause);
        if PairedAeg::is_in(path) {
            let aeg = PairedAeg::open(path, device)?;
            return aeg.check_data(data).map(|()| Self::Paired(aeg)).map_err(unfit);
        }
        let aeg = Aeg::open(path, device)?;
        aeg.check_shape(data.shape()).map(|()| Self::Latent(aeg)).map_err(unfit)
    }

    pub(super) fn train(
        trainer: AegTrainer,
        steps: Option<NonZeroUsize>,
        preset: Option<Preset>,
        data: &dyn Dataset,
        common: &Common,
        ui: &mut Ui,
    ) -> Result<Self> {
        let trainer = steps
            .map(NonZeroUsize::get)
            .into_iter()
            .fold(trainer, AegTrainer::steps)
            .random_seed(common.seed)
            .device(common.device);
        let on_step = &mut |at: &AegStep<'_>| {
            ui.skipped(at.skipped);
            ui.progress(
                "Training the AEG",
                at.step,
                at.steps,
                format_args!("steps, cycle error {:.3}", at.cycle_error),
            );
        };
        match preset {
            None => trainer.train(data, on_step).map(Self::Latent),
            Some(Preset::Paper) => trainer.train_paired(data, on_step).map(Self::Paired),
        }
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        match self {
            Self::Latent(aeg) => aeg.save(path),
            Self::Paired(aeg) => aeg.save(path),
        }
    }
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

fn contact_sheet(seeds: ImageBatch, mutants: Vec<ImageBatch>) -> Result<ContactSheet> {
    let columns = [vec![seeds.clone()], mutants].concat();
    let tiles =
        (0..seeds.len()).flat_map(|row| columns.iter().flat_map(move |column| column.image(row)));
    ContactSheet::new(ImageBatch::new(seeds.shape(), tiles.copied().collect())?, columns.len())
}
