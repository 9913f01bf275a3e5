//! Each search does what sets it apart.

use std::sync::atomic::Ordering;

use cagfuzz::{
    Campaign, Cotangent, EvolutionSearch, FeatureExtractor, Fingerprint, Gate, GradientSearch,
    ImageBatch, ImageShape, MarginGuide, Matrix, MemoryDataset, Model, Parametric, RandomSearch,
    Result, SurrogateSearch,
};

use crate::parts::{Biased, Brighter, Nudge, Pixels, campaign, data};

/// A linear model of one row of pixels: each class is a bias and a weight for each pixel.
struct Linear(Vec<(f32, Vec<f32>)>);

impl Linear {
    fn of_pixels(&self, pixels: &Matrix) -> Result<Matrix> {
        let logit = |pixels: &[f32], (bias, weights): &(f32, Vec<f32>)| {
            bias + pixels.iter().zip(weights).map(|(pixel, weight)| pixel * weight).sum::<f32>()
        };
        Matrix::new(
            self.0.len(),
            pixels
                .iter()
                .flat_map(|pixels| self.0.iter().map(move |class| logit(pixels, class)))
                .collect(),
        )
    }

    /// Mid-grey images of class 0.
    fn seeds(&self, count: usize) -> Result<MemoryDataset> {
        MemoryDataset::new(
            ImageBatch::new(self.input_shape(), vec![128; count * self.input_shape().values()])?,
            vec![0; count],
        )
    }
}

impl Model for Linear {
    fn input_shape(&self) -> ImageShape {
        ImageShape::new(1, 1, self.0[0].1.len()).expect("a sound shape")
    }

    fn classes(&self) -> usize {
        self.0.len()
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("linear")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.of_pixels(&images.to_pixels())
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        let slope = |by_logit: &[f32], pixel: usize| {
            by_logit.iter().zip(&self.0).map(|(share, (_, weights))| share * weights[pixel]).sum()
        };
        let by_logit = cotangent(&self.of_pixels(pixels)?)?;
        Matrix::new(
            pixels.columns(),
            by_logit
                .iter()
                .flat_map(|row| (0..pixels.columns()).map(move |pixel| slope(row, pixel)))
                .collect(),
        )
    }
}

/// Moves each pixel by up to 0.2. Its gradients come from finite differences.
struct EachPixel;

impl Parametric for EachPixel {
    fn name(&self) -> &str {
        "each pixel"
    }

    fn genes(&self, shape: ImageShape) -> usize {
        shape.values()
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        Nudge.render(seeds, genomes)
    }

    fn describe(&self, _: ImageShape, _: &[f32]) -> String {
        String::new()
    }
}

/// Finds all images alike, but for those whose first pixel is bright.
struct GuardsFirstPixel;

impl FeatureExtractor for GuardsFirstPixel {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        Matrix::new(
            1,
            images.iter().map(|pixels| if pixels[0] > 145 { -1.0 } else { 1.0 }).collect(),
        )
    }
}

#[test]
fn evolution_learns_a_corner_that_random_steps_do_not_reach() -> Result<()> {
    // Failing takes eight genes that add up to 7.
    let model = Linear(vec![(54.2, vec![0.0; 8]), (0.0, vec![10.0; 8])]);
    let data = model.seeds(40)?;
    let broken = |campaign: Campaign<'_>| {
        campaign
            .queries(400)
            .shrink(false)
            .run(&mut |_| {})
            .map(|results| results.summary().broken_seeds)
    };
    let evolved = broken(campaign(&model, &data, 0.0)?.generator(EvolutionSearch::new(EachPixel)))?;
    let climbed = broken(campaign(&model, &data, 0.0)?.generator(RandomSearch::new(EachPixel)))?;
    assert!(evolved >= 30 && climbed <= 2, "{evolved} against {climbed}");
    Ok(())
}

#[test]
fn a_failure_that_the_gate_rejects_steers_the_search_to_another() -> Result<()> {
    // Class 1 is the nearer rival, but lies where the gate forbids.
    let model = Linear(vec![(0.0, vec![0.0; 2]), (-6.0, vec![10.0, 0.0]), (-6.5, vec![0.0, 10.0])]);
    let data = model.seeds(10)?;
    let guarded = || {
        Ok::<_, cagfuzz::Error>(
            Campaign::new(&model, &data, Gate::new(GuardsFirstPixel, 0.5)?)
                .guide(MarginGuide::default())
                .queries(300),
        )
    };
    for campaign in [
        guarded()?.generator(GradientSearch::new(EachPixel, &model)),
        guarded()?.generator(EvolutionSearch::new(EachPixel)),
    ] {
        let results = campaign.run(&mut |_| {})?;
        assert!(results.summary().generators[0].rejected > 0);
        assert_eq!(
            Vec::from_iter(results.findings().iter().map(|finding| finding.predicted)),
            [2; 10]
        );
    }
    Ok(())
}

#[test]
fn a_surrogate_lends_its_gradients_to_a_model_that_has_none_within_its_own_budget() -> Result<()> {
    let (model, data) = (Biased(0.0), data(&[([160, 120], 0), ([120, 160], 1), ([250, 0], 0)])?);
    let surrogate = Brighter::default();
    let search = SurrogateSearch::new(Nudge, &model, vec![&surrogate])?;
    let results = Campaign::new(&model, &data, Gate::new(Pixels::default(), 0.9)?)
        .generator(search)
        .queries(101)
        .run(&mut |_| {})?;
    let summary = results.summary();
    assert_eq!((summary.broken_seeds, summary.queries, summary.surrogate_passes), (2, 50, 100));
    assert_eq!(surrogate.0.load(Ordering::Relaxed), 100);

    let wider = Linear(vec![(0.0, vec![0.0; 3]); 2]);
    let refusal = SurrogateSearch::new(Nudge, &model, vec![&wider]).map(drop).unwrap_err();
    assert!(refusal.to_string().contains("a surrogate takes 1x1x3"), "{refusal}");
    Ok(())
}
