//! Criteria and surveys on a model of two pixels.

use std::sync::atomic::{AtomicUsize, Ordering};

use cagfuzz::coverage::CriterionSpec;
use cagfuzz::{
    Activations, Criteria, Dataset, Fingerprint, ImageBatch, ImageShape, Layout, Matrix,
    MemoryDataset, Model, Outputs, Result, RngKey, Survey, Trial, Trials,
};

/// Its logits, which are also its only layer, are the pixels times `gain`. It counts images.
struct Scaled {
    gain: f32,
    images: AtomicUsize,
}

impl Model for Scaled {
    fn input_shape(&self) -> ImageShape {
        ImageShape::new(1, 1, 2).expect("a sound shape")
    }

    fn classes(&self) -> usize {
        2
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.gain.to_le_bytes())
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.images.fetch_add(images.len(), Ordering::Relaxed);
        Matrix::new(2, images.bytes().iter().map(|&pixel| self.gain * f32::from(pixel)).collect())
    }

    fn layout(&self) -> Result<Layout> {
        Layout::new([("logits", 2)])
    }

    fn tapped(&self, images: &ImageBatch) -> Result<Outputs> {
        let logits = self.logits(images)?;
        Outputs::new(logits.clone(), Some(Activations::new(&self.layout()?, logits.into_values())?))
    }
}

fn model(gain: f32) -> Scaled {
    Scaled { gain, images: AtomicUsize::new(0) }
}

fn data(pixels: Vec<u8>) -> Result<MemoryDataset> {
    Ok(MemoryDataset::unlabelled(ImageBatch::new(ImageShape::new(1, 1, 2)?, pixels)?))
}

fn noise(images: usize, below: usize) -> Result<MemoryDataset> {
    let mut rng = RngKey::new(below as u64).rng();
    data((0..2 * images).map(|_| rng.below(below) as u8).collect())
}

fn specs(texts: &str) -> Result<Vec<CriterionSpec>> {
    texts.split(' ').map(str::parse).collect()
}

#[test]
fn one_pass_serves_every_criterion_and_each_can_guide() -> Result<()> {
    let specs = specs("nc:scale=pooled kmnc nbc snac tknc tknp lsc dsc mdsc cluster nlc")?;
    let (model, train, test) = (model(1.0), noise(400, 200)?, noise(300, 256)?);
    let criteria = Criteria::prepare(&specs, &model, &train, &mut |_| {})?;
    let survey = Survey::ranking(&criteria, &specs)?.of_model(&model, &test, &mut |_| {})?;
    assert_eq!(model.images.load(Ordering::Relaxed), 700);

    let images = test.load(&Vec::from_iter(0..300))?.images().clone();
    let trials =
        Trials::new(vec![Trial::new(0, 0, None); 300], images.clone(), model.tapped(&images)?)?;
    for (spec, tracker) in specs.iter().zip(survey.trackers()) {
        let mut guide = criteria.guide(spec)?;
        let gains = guide.commit(&trials)?;
        assert!(
            gains.iter().all(|&gain| gain >= 0.0) && gains.iter().any(|&gain| gain > 0.0),
            "{spec}"
        );
        assert_eq!(guide.coverage(), Some(tracker.coverage()), "{spec}");
    }
    Ok(())
}

#[test]
fn state_stays_with_its_model() -> Result<()> {
    let (specs, train) = (specs("tknc")?, noise(1, 9)?);
    let tracker =
        |gain| Criteria::prepare(&specs, &model(gain), &train, &mut |_| {})?.tracker(&specs[0]);
    let saved = tracker(1.0)?.to_bytes();
    tracker(1.0)?.restore_bytes(&saved)?;
    assert!(
        tracker(2.0)?
            .restore_bytes(&saved)
            .is_err_and(|error| error.to_string().contains("another model"))
    );
    Ok(())
}

#[test]
fn an_overflow_is_traced_to_its_layer_and_image() -> Result<()> {
    let mut pixels = vec![0; 600];
    pixels[2 * 290] = 255;
    let message =
        cagfuzz::profile(&model(1e37), &data(pixels)?, &mut |_| {}).unwrap_err().to_string();
    assert!(message.contains("`logits` holds a NaN or infinity for image 290"), "{message}");
    Ok(())
}
