//! A model, an extractor and a generator for images of two pixels.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cagfuzz::{
    Activations, Campaign, Cotangent, FeatureExtractor, Fingerprint, Gate, Generator, ImageBatch,
    ImageShape, Layout, MarginGuide, Matrix, MemoryDataset, Model, Mutants, Outputs, Parametric,
    Parents, Recipe, Result, RngKey,
};

pub(crate) fn images(pixels: &[[u8; 2]]) -> Result<ImageBatch> {
    ImageBatch::new(ImageShape::new(1, 1, 2)?, pixels.concat())
}

pub(crate) fn data(rows: &[([u8; 2], usize)]) -> Result<MemoryDataset> {
    let (pixels, labels): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    MemoryDataset::new(images(&pixels)?, labels)
}

/// Names the brighter pixel: its logits, which are also its only layer, are the pixels. It counts queries.
#[derive(Default)]
pub(crate) struct Brighter(pub(crate) AtomicUsize);

impl Model for Brighter {
    fn input_shape(&self) -> ImageShape {
        ImageShape::new(1, 1, 2).expect("a sound shape")
    }

    fn classes(&self) -> usize {
        2
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("brighter")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.0.fetch_add(images.len(), Ordering::Relaxed);
        Ok(images.to_pixels())
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        self.0.fetch_add(2 * pixels.rows(), Ordering::Relaxed);
        cotangent(pixels)
    }

    fn layout(&self) -> Result<Layout> {
        Layout::new([("logits", 2)])
    }

    fn tapped(&self, images: &ImageBatch) -> Result<Outputs> {
        let logits = self.logits(images)?;
        let activations = Activations::new(&self.layout()?, logits.values().to_vec())?;
        Outputs::new(logits, Some(activations))
    }
}

/// Uses the pixels as features, and counts images.
#[derive(Default, Clone)]
pub(crate) struct Pixels(pub(crate) Arc<AtomicUsize>);

impl FeatureExtractor for Pixels {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        self.0.fetch_add(images.len(), Ordering::Relaxed);
        Ok(images.to_pixels())
    }
}

/// Adds 10 to the parent's second pixel, so that its mutants drift ever further from their seed.
pub(crate) struct Drift(pub(crate) &'static str);

impl Generator for Drift {
    fn name(&self) -> &str {
        self.0
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let further = |parent: &Recipe| {
            let amount = parent.genome().first().unwrap_or(&0.0) + 10.0;
            Recipe::new(vec![amount], format!("+{amount}, \"right\""))
        };
        let recipes: Vec<_> = parents.recipes().iter().map(further).collect();
        Mutants::new(self.replay(parents.seeds(), &recipes)?, recipes)
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        let drifted = seeds
            .iter()
            .zip(recipes)
            .map(|(seed, recipe)| [seed[0], seed[1].saturating_add(recipe.genome()[0] as u8)]);
        images(&drifted.collect::<Vec<_>>())
    }
}

/// Moves each pixel by up to 0.2.
pub(crate) struct Nudge;

impl Parametric for Nudge {
    fn name(&self) -> &str {
        "nudge"
    }

    fn genes(&self, _: ImageShape) -> usize {
        2
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        let pixels = seeds.to_pixels().into_values().into_iter().zip(genomes.values());
        ImageBatch::from_pixels(
            seeds.shape(),
            &pixels.map(|(pixel, gene)| pixel + 0.2 * gene).collect::<Vec<_>>(),
        )
    }

    fn pull_back(&self, _: &ImageBatch, _: &Matrix, gradients: &Matrix) -> Result<Matrix> {
        Matrix::new(2, gradients.values().iter().map(|slope| 0.2 * slope).collect())
    }

    fn describe(&self, _: ImageShape, genome: &[f32]) -> String {
        format!("{genome:?}")
    }
}

/// Random images, each labelled with its brighter pixel.
pub(crate) fn scattered(count: usize) -> Result<MemoryDataset> {
    let mut rng = RngKey::new(5).rng();
    let pixels = (0..count).map(|_| [(); 2].map(|()| rng.below(256) as u8));
    data(&Vec::from_iter(pixels.map(|pixels| (pixels, usize::from(pixels[1] > pixels[0])))))
}

/// As [`Brighter`], with this many levels added to the second pixel. It gives no gradients.
pub(crate) struct Biased(pub(crate) f32);

impl Model for Biased {
    fn input_shape(&self) -> ImageShape {
        Brighter::default().input_shape()
    }

    fn classes(&self) -> usize {
        2
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.0.to_le_bytes())
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        Matrix::new(
            2,
            images
                .iter()
                .flat_map(|pixels| [f32::from(pixels[0]), f32::from(pixels[1]) + self.0])
                .collect(),
        )
    }
}

/// A campaign gated by the angle between pixels, steered by margin.
pub(crate) fn campaign<'a>(
    model: &'a dyn Model,
    data: &'a MemoryDataset,
    threshold: f32,
) -> Result<Campaign<'a>> {
    Ok(Campaign::new(model, data, Gate::new(Pixels::default(), threshold)?)
        .guide(MarginGuide::default()))
}
