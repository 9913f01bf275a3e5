use std::path::PathBuf;

use cagfuzz::aeg::{Aeg, AegTrainer};
use cagfuzz::torch::Device;
use cagfuzz::{
    ContactSheet, Dataset, ImageBatch, ImageShape, Matrix, Parametric, Result, RngKey,
    sample_images,
};
use clap::{Args, Subcommand};
use serde_json::json;

use crate::Common;
use crate::args::{self, DataArgs};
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
    /// Training steps
    #[arg(long, value_name = "N", default_value_t = AegTrainer::DEFAULT_STEPS)]
    steps: usize,
    /// The input of the model that it will serve [default: the data's own shape]
    #[arg(long, value_name = "CxHxW", value_parser = args::image_shape)]
    input_shape: Option<ImageShape>,
    #[command(flatten)]
    data: DataArgs,
}

impl Train {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let data = self.data.open(&self.data.reader(self.input_shape, None)?.unlabelled())?;
        args::check_output_file(&self.out, |old| Aeg::open(old, Device::CPU).is_ok())?;
        let aeg = train(AegTrainer::new().steps(self.steps), data.as_ref(), common, ui)?;
        aeg.save(&self.out)?;

        let key = RngKey::new(common.seed).purpose("contact sheet");
        let count = data.shape().batch_len().max(SHEET_ROWS);
        let sample = centres(
            sample_images(data.as_ref(), count, key, &mut |event| ui.reading("Sampling", event))?
                .images(),
        )?;
        let error = aeg.reconstruction_error(&sample)?;
        let sheet = self.out.with_extension("sheet.png");
        contact_sheet(&aeg, &sample.slice(0..sample.len().min(SHEET_ROWS)), key)?.save(&sheet)?;

        let [out, sheet] = [&self.out, &sheet].map(|path| path.display().to_string());
        Ok(Report {
            lines: vec![
                format!(
                    "Wrote {out}. A round trip changes pixels in [0, 1] by {error:.4} on average."
                ),
                format!("Pictures (seed, round trip, {SHEET_MUTANTS} mutants): {sheet}"),
            ],
            json: json!({"reconstruction_error": error, "steps": self.steps, "out": out, "contact_sheet": sheet}),
            passed: true,
        })
    }
}

pub(super) fn train(
    trainer: AegTrainer,
    data: &dyn Dataset,
    common: &Common,
    ui: &mut Ui,
) -> Result<Aeg> {
    trainer.seed(common.seed).device(common.device).train(data, &mut |at| {
        ui.skipped(at.skipped);
        ui.progress(
            "Training the AEG",
            at.step,
            at.steps,
            format_args!("steps, cycle error {:.3}", at.cycle_error),
        );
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

fn contact_sheet(aeg: &Aeg, seeds: &ImageBatch, key: RngKey) -> Result<ContactSheet> {
    let mut columns = vec![seeds.clone(), aeg.round_trip(seeds)?];
    let mut rng = key.rng();
    for _ in 0..SHEET_MUTANTS {
        let genes = (0..seeds.len()).flat_map(|_| aeg.sample(seeds.shape(), &mut rng));
        columns.push(aeg.render(seeds, &Matrix::new(aeg.genes(seeds.shape()), genes.collect())?)?);
    }
    let tiles =
        (0..seeds.len()).flat_map(|row| columns.iter().flat_map(move |column| column.image(row)));
    ContactSheet::new(ImageBatch::new(seeds.shape(), tiles.copied().collect())?, columns.len())
}
