//! Every trait, implemented with its required methods and no more than a campaign needs.

use cagfuzz::coverage::Tracker;
use cagfuzz::{
    Activations, Campaign, Candidate, CellSet, Cotangent, Criterion, Dataset, FeatureExtractor,
    Feedback, Fingerprint, Gate, Generator, GradientSearch, ImageBatch, ImageShape, Judgement,
    Layout, Loaded, Matrix, Model, Mutants, Oracle, Outputs, Parametric, Parents, Recipe, Result,
    Rng, Scheduler, Trials,
};

/// Calls a one-pixel image bright, which is class 1, above one half.
struct Brightness(ImageShape);

fn logits(pixels: &Matrix) -> Result<Matrix> {
    Matrix::new(2, pixels.values().iter().flat_map(|&pixel| [0.5, pixel]).collect())
}

impl Model for Brightness {
    fn input_shape(&self) -> ImageShape {
        self.0
    }
    fn classes(&self) -> usize {
        2
    }
    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("brightness")
    }
    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        logits(&images.to_pixels())
    }
    fn layout(&self) -> Result<Layout> {
        Layout::new([("pixel", 1)])
    }
    fn tapped(&self, images: &ImageBatch) -> Result<Outputs> {
        let activations = Activations::new(&self.layout()?, images.to_pixels().into_values())?;
        Outputs::new(self.logits(images)?, Some(activations))
    }
    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        Matrix::new(1, cotangent(&logits(pixels)?)?.iter().map(|row| row[1]).collect())
    }
}

/// Pixels of 140 and 250, both bright.
struct TwoPixels(ImageShape);

impl Dataset for TwoPixels {
    fn len(&self) -> usize {
        2
    }
    fn shape(&self) -> ImageShape {
        self.0
    }
    fn label(&self, _index: usize) -> Option<usize> {
        Some(1)
    }
    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        let mut loaded = Loaded::new(self.0);
        indices.iter().try_for_each(|&index| loaded.push(index, &[[140, 250][index]]))?;
        Ok(loaded)
    }
}

struct RawPixels;

impl FeatureExtractor for RawPixels {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        Ok(images.to_pixels())
    }
}

struct Darken;

impl Generator for Darken {
    fn name(&self) -> &str {
        "darken"
    }
    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let recipes = vec![Recipe::new(vec![30.0], "darker by 30"); parents.visits().len()];
        Mutants::new(self.replay(parents.seeds(), &recipes)?, recipes)
    }
    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        let darker = seeds
            .bytes()
            .iter()
            .zip(recipes)
            .map(|(pixel, recipe)| pixel - recipe.genome()[0] as u8);
        ImageBatch::new(seeds.shape(), darker.collect())
    }
}

/// Moves the pixel by up to a tenth.
struct Nudge;

impl Parametric for Nudge {
    fn name(&self) -> &str {
        "nudge"
    }
    fn genes(&self, _shape: ImageShape) -> usize {
        1
    }
    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        let pixels = seeds.to_pixels();
        let moved =
            pixels.values().iter().zip(genomes.values()).map(|(pixel, gene)| pixel + 0.1 * gene);
        ImageBatch::from_pixels(seeds.shape(), &Vec::from_iter(moved))
    }
    fn pull_back(
        &self,
        _seeds: &ImageBatch,
        _genomes: &Matrix,
        gradients: &Matrix,
    ) -> Result<Matrix> {
        Matrix::new(1, gradients.values().iter().map(|slope| 0.1 * slope).collect())
    }
    fn describe(&self, _shape: ImageShape, genome: &[f32]) -> String {
        format!("nudged by {}", genome[0])
    }
}

struct Halves(Layout);

impl Criterion for Halves {
    fn name(&self) -> String {
        "halves".into()
    }
    fn layout(&self) -> &Layout {
        &self.0
    }
    fn cells(&self) -> usize {
        2
    }
    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        activations.iter().for_each(|row| hits.insert(usize::from(row[0] > 0.5)));
        Ok(())
    }
}

struct KeepAll;

impl Feedback for KeepAll {
    fn name(&self) -> String {
        "all".into()
    }
    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        Ok(vec![1.0; trials.rows().len()])
    }
    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        self.gains(trials)
    }
}

struct ByMargin;

impl Oracle for ByMargin {
    fn name(&self) -> &str {
        "margin"
    }
    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        Ok((0..trials.rows().len()).map(|row| Judgement::new(trials.margin(row))).collect())
    }
}

struct AtRandom;

impl Scheduler for AtRandom {
    fn pick(&mut self, queue: &[Candidate], count: usize, rng: &mut Rng) -> Vec<usize> {
        (0..count).map(|_| rng.below(queue.len())).collect()
    }
}

#[test]
fn a_campaign_runs_on_parts_that_are_all_the_users_own() -> Result<()> {
    let shape = ImageShape::new(1, 1, 1)?;
    let (model, data) = (Brightness(shape), TwoPixels(shape));
    let (generator, guide): (Box<dyn Generator>, Box<dyn Feedback>) =
        (Box::new(Darken), Box::new(KeepAll));
    let results = Campaign::new(&model, &data, Gate::new(RawPixels, 0.5)?)
        .generator(generator)
        .generator(GradientSearch::new(Nudge, &model))
        .guide(guide)
        .watch(Tracker::new(Halves(model.layout()?)))
        .oracle(ByMargin)
        .scheduler(AtRandom)
        .queries(400)
        .run(&mut |_| {})?;
    // Each generator reaches the boundary from 140, and neither from 250.
    assert_eq!(
        Vec::from_iter(results.findings().iter().map(|finding| finding.seed.index())),
        [0, 0]
    );
    assert_eq!(results.summary().guides[1].at_end.and_then(|coverage| coverage.ratio()), Some(1.0));
    Ok(())
}
