//! Models that give a NaN on some images.

use cagfuzz_core::{
    Cotangent, Fingerprint, ImageBatch, ImageShape, Matrix, MemoryDataset, Model, Result,
};
use cagfuzz_robustness::{Attack, AttackOutcome, Clever, DefenceMetrics, Evaluation, Method, Norm};

use crate::models::{Gradients, Linear, assert_refused, key};

/// A linear model whose gradient is NaN away from its `sound` images, as its logits may be.
struct Brittle {
    linear: Linear,
    sound: Matrix,
    logits_too: bool,
}

impl Brittle {
    /// Its images are of class 0, which is what the largest of NaNs would be taken for.
    fn new(logits_too: bool) -> (Self, ImageBatch) {
        let linear = Linear::random([1, 4, 4], 2, 1);
        let (images, labels) = linear.images(30, [100, 150]);
        let images = images.select(&Vec::from_iter((0..30).filter(|&row| labels[row] == 0)));
        assert!(images.len() > 5);
        (Self { linear, sound: images.to_pixels(), logits_too }, images)
    }

    fn spoil(&self, pixels: &Matrix, results: &Matrix, spoils: bool) -> Result<Matrix> {
        let rows = pixels.iter().zip(results.iter()).flat_map(|(point, row)| {
            let sound = !spoils || self.sound.iter().any(|image| image == point);
            row.iter().map(move |&value| if sound { value } else { f32::NAN })
        });
        Matrix::new(results.columns(), rows.collect())
    }
}

impl Model for Brittle {
    fn input_shape(&self) -> ImageShape {
        self.linear.shape
    }

    fn classes(&self) -> usize {
        2
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("brittle")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.spoil(&images.to_pixels(), &self.linear.logits(images)?, self.logits_too)
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        let mut spoilt =
            |logits: &Matrix| cotangent(&self.spoil(pixels, logits, self.logits_too)?);
        self.spoil(pixels, &self.linear.gradient(pixels, &mut spoilt)?, true)
    }
}

fn attacks() -> impl Iterator<Item = Attack> {
    use Method::*;
    let attack = |method| match method {
        CarliniWagner => Attack::new(method, Norm::L2, 0.1),
        _ => Attack::new(method, Norm::Linf, 0.04),
    };
    let methods = [Fgsm, Pgd, ApgdCe, ApgdTargeted, Square, Auto, CarliniWagner, DeepFool, Jsma];
    methods.into_iter().map(move |method| attack(method).unwrap().steps(20))
}

fn evaluate(attack: &Attack, model: &dyn Model, images: &ImageBatch) -> Evaluation {
    let data = MemoryDataset::new(images.clone(), vec![0; images.len()]).unwrap();
    attack.evaluate(model, &data, key(), &mut |_, _| Ok(())).unwrap()
}

#[test]
fn a_nan_is_never_the_right_answer() {
    let (model, images) = Brittle::new(true);
    for attack in attacks() {
        let found = evaluate(&attack, &model, &images);
        assert_eq!((found.correct, found.robust), (images.len(), 0), "{attack}");
        assert_eq!((found.metrics.acac.value, found.metrics.ass.count), (None, images.len()));
    }
    let black = ImageBatch::new(images.shape(), vec![0; 16]).unwrap();
    let attacked = attacks().next().unwrap().run(&model, &black, &[0], key()).unwrap();
    assert_eq!(attacked.outcomes(), [AttackOutcome::AlreadyWrong]);

    let [before, after] = [1.0, f32::NAN].map(|first| Matrix::new(2, vec![first, 0.0]).unwrap());
    assert_eq!(DefenceMetrics::new(&before, &after, &[0]).unwrap().csr.value, Some(1.0));
}

#[test]
fn a_lost_gradient_does_not_make_an_image_robust() {
    let (model, images) = Brittle::new(false);
    for attack in attacks() {
        let [found, twin] =
            [&model as &dyn Model, &model.linear].map(|model| evaluate(&attack, model, &images));
        assert_eq!(found.broken, twin.broken, "{attack}");
    }
    let found = evaluate(&attacks().nth(1).unwrap(), &model, &images);
    assert!(!found.broken.is_empty() && found.warnings[0].contains("NaN"), "{found:?}");
}

#[test]
fn clever_says_where_the_nan_is() {
    let clever = Clever::new(Norm::L2, 0.5).unwrap();
    let (mut model, images) = Brittle::new(true);
    assert_refused(clever.scores(&model, &images, key()), "logits hold a NaN or infinity within");
    let black = ImageBatch::new(images.shape(), vec![0; 16]).unwrap();
    assert_refused(clever.scores(&model, &black, key()), "logits for an image");
    model.linear.gradients = Gradients::NotANumber;
    assert_refused(clever.scores(&model.linear, &images, key()), "gradients hold a NaN");
}
