use std::sync::atomic::Ordering;

use cagfuzz::{
    Campaign, EvolutionSearch, FeatureExtractor, Gate, ImageBatch, ImageShape, Matrix, Parametric,
    Part, RandomSearch, Result,
};

use crate::parts::{Brighter, campaign, data, images};

/// Three knobs that each add to the second pixel: up to 60 levels, up to 30, and none.
struct Knobs;

const REACH: [(&str, f32); 3] = [("strong", 60.0), ("weak", 30.0), ("idle", 0.0)];

impl Parametric for Knobs {
    fn name(&self) -> &str {
        "knobs"
    }

    fn genes(&self, _: ImageShape) -> usize {
        REACH.len()
    }

    fn parts(&self, _: ImageShape) -> Vec<Part> {
        REACH.iter().enumerate().map(|(gene, (name, _))| Part::new(*name, gene..gene + 1)).collect()
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        let added = |genome: &[f32]| {
            genome.iter().zip(REACH).map(|(gene, (_, reach))| gene * reach).sum::<f32>()
        };
        let turned = |(seed, genome): (&[u8], &[f32])| {
            [seed[0], (f32::from(seed[1]) + added(genome)).round() as u8]
        };
        images(&Vec::from_iter(seeds.iter().zip(genomes.iter()).map(turned)))
    }

    fn describe(&self, _: ImageShape, genome: &[f32]) -> String {
        format!("{genome:?}")
    }
}

#[test]
fn a_finding_keeps_only_the_changes_that_it_needs_and_barely_enough_of_them() -> Result<()> {
    // Gaps of 40 need the strong knob alone, and gaps of 75 both.
    let data = data(&[vec![([150, 110], 0); 20], vec![([150, 75], 0); 10]].concat())?;
    for seed in 0..5 {
        let model = Brighter::default();
        let results = campaign(&model, &data, 0.5)?
            .generator(EvolutionSearch::new(Knobs))
            .random_seed(seed)
            .run(&mut |_| {})?;
        let summary = results.summary();
        let causes: Vec<_> =
            summary.causes.iter().map(|group| (group.cause.as_str(), group.findings)).collect();
        assert_eq!(causes, [("strong", 20), ("strong + weak", 10)]);
        for finding in results.findings() {
            assert!((151..=153).contains(&finding.mutant[1]), "{finding:?}");
            assert!(finding.unshrunk.as_ref().is_some_and(|first| first.mutant[1] > 150));
            assert!((finding.margin * 255.0 + f32::from(finding.mutant[1] - 150)).abs() < 1e-3);
        }
        assert_eq!(
            model.0.load(Ordering::Relaxed),
            summary.seed_queries + summary.queries + summary.shrink_queries
        );
    }
    Ok(())
}

#[test]
fn shrinking_can_be_turned_off() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([150, 110], 0)])?);
    let results = campaign(&model, &data, 0.5)?
        .generator(RandomSearch::new(Knobs))
        .shrink(false)
        .run(&mut |_| {})?;
    assert_eq!(
        (results.findings()[0].cause(), results.summary().shrink_queries),
        ("strong + weak + idle", 0)
    );
    Ok(())
}

/// Finds all images alike, but for those whose second pixel is just above 150.
struct Fussy;

impl FeatureExtractor for Fussy {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        Matrix::new(
            1,
            images
                .iter()
                .map(|pixels| if (151..160).contains(&pixels[1]) { -1.0 } else { 1.0 })
                .collect(),
        )
    }
}

#[test]
fn a_shrunk_finding_still_passes_the_gate() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([150, 110], 0); 20])?);
    let results = Campaign::new(&model, &data, Gate::new(Fussy, 0.5)?)
        .generator(RandomSearch::new(Knobs))
        .run(&mut |_| {})?;
    assert_eq!(results.findings().len(), 20);
    for finding in results.findings() {
        assert!(
            (160..=163).contains(&finding.mutant[1]) && finding.similarity > 0.5,
            "{finding:?}"
        );
    }
    Ok(())
}
