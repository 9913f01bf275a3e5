use std::num::NonZeroUsize;
use std::path::PathBuf;

use cagfuzz_aeg::{Aeg, AegTrainer, PairedAeg};
use cagfuzz_core::{ImageBatch, ImageShape, Inputs, Matrix, Parametric, Result, RngKey};
use cagfuzz_torch::Device;
use serde_json::json;

use super::harden_files::claim_checkpoint;
use crate::spec::any_aeg::AnyAeg;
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

impl TrainAegSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let mut fit = Fit::new(self.input_shape);
        fit.unlabelled = self.preset.is_none();
        let data = self.data.open(&fit)?;
        host.warn(data.notes());
        let mut inputs = Inputs::from_iter(data.paths());
        let mut out = inputs.claim(required("out", &self.out)?, |old| {
            PairedAeg::is_in(old) || Aeg::open(old, Device::CPU).is_ok()
        })?;
        let checkpoint = claim_checkpoint(&mut inputs, &out, "checkpoint")?;
        let sheet = checkpoint.as_ref().map(|_| self.out.with_extension("sheet.png"));
        let mut sheet = sheet.map(|path| inputs.claim(&path, ContactSheet::is_in)).transpose()?;
        let aeg = AnyAeg::train(
            checkpoint.iter().map(|own| own.path()).fold(AegTrainer::new(), AegTrainer::checkpoint),
            self.steps,
            self.preset,
            data.as_ref(),
            common,
            host,
        )?;
        out.write(|path| aeg.save(path))?;

        let key = RngKey::new(common.seed).purpose("contact sheet");
        let count = data.shape().batch_len().max(SHEET_ROWS);
        let loaded = sample_images(data.as_ref(), count, key, host.on_event)?;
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
        let (file, out) = (out, self.out.display().to_string());
        let mut lines = vec![format!(
            "Wrote {out}. A round trip changes pixels in [0, 1] by {error:.4} on average."
        )];
        let mut json = json!({"reconstruction_error": error, "out": out});
        if let Some(sheet) = &mut sheet {
            sheet.write(|path| contact_sheet(shown, mutants)?.save(path))?;
            lines.push(format!("Pictures (seed, {legend}): {}", sheet.path().display()));
            json["contact_sheet"] = json!(sheet.path().display().to_string());
        }
        Ok(Report::new(lines, json).writing(&file))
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
