use std::sync::Arc;

use cagfuzz_core::{Sample, Sight};

/// An image that the model gets right, which mutants descend from. Cloning shares the pixels.
#[derive(Debug, Clone)]
pub struct Seed {
    index: usize,
    label: usize,
    pub(crate) image: Arc<[u8]>,
    margin: f32,
    confidence: Option<f32>,
    sample: Arc<Sample>,
    sight: Option<Arc<Sight>>,
}

impl Seed {
    /// The image at `index` of the data set, with its class and that class's margin.
    pub fn new(index: usize, label: usize, image: &[u8], margin: f32) -> Self {
        Self {
            index,
            label,
            image: image.into(),
            margin,
            confidence: None,
            sample: Sample::at(index).into(),
            sight: None,
        }
    }

    /// Adds what the user knows it by.
    #[must_use]
    pub fn with_sample(self, sample: Sample) -> Self {
        Self { sample: sample.into(), ..self }
    }

    /// What the user knows it by.
    pub fn sample(&self) -> &Sample {
        &self.sample
    }

    /// Adds its objects, and what a detector made of them.
    #[must_use]
    pub fn with_sight(self, sight: Sight) -> Self {
        Self { sight: Some(sight.into()), ..self }
    }

    /// Its objects and what a detector made of them, if the model is one.
    pub fn sight(&self) -> Option<&Sight> {
        self.sight.as_deref()
    }

    /// Adds the probability that the model gave its class.
    #[must_use]
    pub fn with_confidence(self, confidence: f32) -> Self {
        Self { confidence: Some(confidence), ..self }
    }

    /// The probability that the model gave its class, if that is known.
    pub fn confidence(&self) -> Option<f32> {
        self.confidence
    }

    /// Its position in the data set.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its class.
    pub fn label(&self) -> usize {
        self.label
    }

    /// Its pixels.
    pub fn image(&self) -> &[u8] {
        &self.image
    }

    /// How far it is from failing, in logits.
    pub fn margin(&self) -> f32 {
        self.margin
    }
}
