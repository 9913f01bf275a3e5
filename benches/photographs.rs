//! The CycleGAN on photographs: how its findings transfer beside plain pixel steps, and how well it learns a planted change.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER CAGFUZZ_THIRD_MODEL=FILE cargo bench --bench photographs [-- transfer|change]`, where the folder
//! holds `imagenet/` and `photos/`, and the file is an export of another ImageNet model, with its normalisation inside.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::env::{args, var_os};
use std::path::{Path, PathBuf};

use cagfuzz::aeg::{Aeg, AegTrainer};
use cagfuzz::data::Reader;
use cagfuzz::torch::{Device, Loader, Network};
use cagfuzz::{
    Campaign, Conditions, DeepFeatures, Generator, HubModel, ImageBatch, ImageShape, MarginGuide,
    Matrix, MemoryDataset, Model, Parametric, Pick, Result, RngKey, SurrogateSearch, accuracy,
    calibrate_gate, transfer,
};

const SEEDS: usize = 30;
/// 15 forward and 15 backward.
const PASSES_A_SEED: usize = 30;
const L2: f32 = 9.0;

fn main() -> Result<()> {
    let Some(folder) = var_os("CAGFUZZ_TEST_DATA").map(PathBuf::from) else {
        println!("Not run: the photographs benchmark needs CAGFUZZ_TEST_DATA.");
        return Ok(());
    };
    let parts = Vec::from_iter(args().skip(1).filter(|word| !word.starts_with('-')));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    match var_os("CAGFUZZ_THIRD_MODEL") {
        Some(third) if wants("transfer") => beside_pixels(&folder, &Loader::new().open(third)?)?,
        None if wants("transfer") => println!("Not run: transfer needs CAGFUZZ_THIRD_MODEL."),
        _ => {}
    }
    if wants("change") { planted_change(&folder) } else { Ok(()) }
}

fn hub_model(name: &str) -> Result<(Network, Reader)> {
    let hub = HubModel::fetch(name, &mut |_, _| {})?;
    let (model, resize) =
        (hub.loader.open(&hub.weights)?, hub.config.and_then(|config| config.resize));
    let reader = Reader::new().shape(model.input_shape()).resize(resize.unwrap_or_default());
    Ok((model, reader))
}

/// The AEG's rival: a gene for each value, within the same distance.
struct Pixels;

impl Pixels {
    fn unit(shape: ImageShape) -> f32 {
        L2 / (shape.values() as f32).sqrt()
    }
}

impl Parametric for Pixels {
    fn name(&self) -> &str {
        "pixels"
    }

    fn genes(&self, shape: ImageShape) -> usize {
        shape.values()
    }

    fn describe(&self, _: ImageShape, _: &[f32]) -> String {
        "pixel steps".into()
    }

    fn project(&self, genome: &mut [f32]) {
        let rms = (genome.iter().map(|gene| gene * gene).sum::<f32>() / genome.len() as f32).sqrt();
        genome.iter_mut().for_each(|gene| *gene /= rms.max(1.0));
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        let (pixels, unit) = (seeds.to_pixels(), Self::unit(seeds.shape()));
        let moved =
            pixels.values().iter().zip(genomes.values()).map(|(pixel, gene)| pixel + unit * gene);
        ImageBatch::from_pixels(seeds.shape(), &Vec::from_iter(moved))
    }

    fn pull_back(&self, seeds: &ImageBatch, _: &Matrix, gradients: &Matrix) -> Result<Matrix> {
        let unit = Self::unit(seeds.shape());
        Matrix::new(
            gradients.columns(),
            gradients.values().iter().map(|slope| unit * slope).collect(),
        )
    }
}

fn beside_pixels(folder: &Path, third: &Network) -> Result<()> {
    let ((model, reader), (surrogate, _)) =
        (hub_model("timm/resnet50.a1_in1k")?, hub_model("timm/resnet18.a1_in1k")?);
    let data = reader.open(folder.join("imagenet/labels.csv"))?;
    // The default gate is the surrogate itself, whose features the search tears apart.
    let dinov2 = HubModel::fetch("facebook/dinov2-small", &mut |_, _| {})?;
    let features = DeepFeatures::new(dinov2.loader.for_features().open(dinov2.weights)?);
    let gate = calibrate_gate(features, &model, data.as_ref(), 0, &mut |_| {})?;
    let aeg = Aeg::general(Device::CPU)?.with_limit(Aeg::SURROGATE_LIMIT)?.in_detail();
    let rivals: [Box<dyn Generator>; 2] = [
        Box::new(SurrogateSearch::new(aeg, &model, vec![&surrogate])?),
        Box::new(SurrogateSearch::new(Pixels, &model, vec![&surrogate])?),
    ];
    println!("The gate is DINOv2 at {:.3}.", gate.threshold());
    println!(
        "| search | seeds tried | broken | median L2 | gate rejected | fool the third model too | seconds |"
    );
    for rival in rivals {
        let campaign = Campaign::new(&model, data.as_ref(), gate.clone())
            .generator(rival)
            .guide(MarginGuide::default());
        let results = campaign
            .seeds(SEEDS)
            .pick(Pick::First)
            .queries(SEEDS * PASSES_A_SEED)
            .shrink(false)
            .run(&mut |_| {})?;
        let (summary, fooled) = (results.summary(), &transfer(&results, third)?[0]);
        let own = &summary.generators[0];
        println!(
            "| {} | {} | {} | {:.2} | {} | {} of {} | {:.0} |",
            own.name,
            summary.tried_seeds,
            own.broken_seeds,
            own.median_l2.unwrap_or(f64::NAN),
            own.rejected,
            fooled.fooled,
            fooled.eligible,
            summary.search_seconds
        );
    }
    Ok(())
}

/// Learns from half of the photographs as they are and the other half changed, and predicts the first half's accuracy.
fn planted_change(folder: &Path) -> Result<()> {
    let (model, reader) = hub_model("timm/resnet18.a1_in1k")?;
    let data = reader.open(folder.join("photos/labels.csv"))?;
    let half = |first| data.load(&Vec::from_iter((first..data.len()).step_by(2)));
    let (lab, other, key) = (half(0)?, half(1)?, RngKey::new(0));
    let labels = Vec::from_iter(lab.indices().iter().filter_map(|&index| data.label(index)));
    let right = |images: ImageBatch| {
        let found = accuracy(&model, &MemoryDataset::new(images, labels.clone())?, &mut |_| {})?;
        Ok::<_, cagfuzz::Error>(100.0 * found.ratio().unwrap_or(f64::NAN))
    };
    println!(
        "Clean accuracy: {:.1}%.\n| planted change | true accuracy | predicted |",
        right(lab.images().clone())?
    );
    for plan in [
        &[("white_balance", 3.0), ("low_light", 3.0)][..],
        &[("contrast", 2.0), ("gaussian_blur", 1.0)],
    ] {
        let planted = |images: &ImageBatch| {
            plan.iter().try_fold(images.clone(), |images, &(name, severity)| {
                name.parse::<Conditions>()?.render(&images, &[severity], key)
            })
        };
        let [from, to] =
            [lab.images().clone(), planted(other.images())?].map(MemoryDataset::unlabelled);
        let learned = Conditions::default().with(AegTrainer::new().train_change(
            &from,
            &to,
            &mut |_| {},
        )?)?;
        println!(
            "| {plan:?} | {:.1}% | {:.1}% |",
            right(planted(lab.images())?)?,
            right(learned.render(lab.images(), &[5.0], key)?)?
        );
    }
    Ok(())
}
