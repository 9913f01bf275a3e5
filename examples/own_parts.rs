//! A campaign with a criterion and a generator of your own: `cargo run --release --example own_parts`.
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use cagfuzz::coverage::Tracker;
use cagfuzz::torch::Device;
use cagfuzz::{
    Activations, CellSet, Criterion, ImageBatch, ImageShape, Layout, Matrix, Parametric,
};
use cagfuzz::{Campaign, Dataset, DeepFeatures, Model, RandomSearch, Result, demo};

/// One cell for each pair of a winning class and a runner-up.
struct RivalPairs {
    layout: Layout,
    classes: usize,
}

impl Criterion for RivalPairs {
    fn name(&self) -> String {
        "rival pairs".into()
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn cells(&self) -> usize {
        self.classes * (self.classes - 1)
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        for row in activations.iter() {
            // The logits are the last layer.
            let mut logits = row[row.len() - self.classes..].to_vec();
            let winner = cagfuzz::predicted_class(&logits);
            logits.remove(winner);
            hits.insert(winner * logits.len() + cagfuzz::predicted_class(&logits));
        }
        Ok(())
    }
}

/// Light from one side. Its two genes are the slope of brightness across and down the image.
struct SideLight;

impl SideLight {
    const LIMIT: f32 = 0.5;
}

impl Parametric for SideLight {
    fn name(&self) -> &str {
        "side light"
    }

    fn genes(&self, _shape: ImageShape) -> usize {
        2
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        self.check_genomes(seeds, genomes)?;
        let shape = seeds.shape();
        let from_centre = |at: usize, side: usize| 2.0 * (at as f32 + 0.5) / side as f32 - 1.0;
        let mut lit = Vec::new();
        for (image, genome) in seeds.to_pixels().iter().zip(genomes.iter()) {
            for (place, pixel) in image.chunks(shape.channels()).enumerate() {
                let x = from_centre(place % shape.width(), shape.width());
                let y = from_centre(place / shape.width(), shape.height());
                let gain = 1.0 + Self::LIMIT * (genome[0] * x + genome[1] * y);
                lit.extend(pixel.iter().map(|value| value * gain));
            }
        }
        ImageBatch::from_pixels(shape, &lit)
    }

    fn describe(&self, _shape: ImageShape, genome: &[f32]) -> String {
        format!(
            "light {:+.2} across, {:+.2} down",
            genome[0] * Self::LIMIT,
            genome[1] * Self::LIMIT
        )
    }
}

fn main() -> Result<()> {
    let device = Device::auto();
    let (model, data) = (demo::model(device)?, demo::data()?);
    let features =
        DeepFeatures::resnet18(DeepFeatures::input_for(data.shape()), device, &mut |_, _| {})?;
    let gate = cagfuzz::calibrate_gate(features, &model, &data, 0, &mut |_| {})?;

    let results = Campaign::new(&model, &data, gate)
        .generator(RandomSearch::new(SideLight))
        .guide(Tracker::new(RivalPairs { layout: model.layout()?, classes: model.classes() }))
        .seeds(200)
        .queries(3000)
        .run(&mut |_| {})?;

    let summary = results.summary();
    println!("side light broke {} of {} seeds", summary.broken_seeds, summary.seeds);
    if let (Some(before), Some(after)) = (summary.guides[0].from_seeds, summary.guides[0].at_end) {
        println!("rival pairs went from {} to {after}", before.value());
    }
    for finding in results.findings().iter().take(5) {
        println!("image {}: {}", finding.seed.index(), finding.recipe);
    }
    Ok(())
}
