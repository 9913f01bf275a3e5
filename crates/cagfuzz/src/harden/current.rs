use std::sync::{PoisonError, RwLock};

use cagfuzz_core::{Cotangent, Fingerprint, ImageBatch, ImageShape, Matrix, Model, Result};

use super::trainable::{Trainable, Training};

/// A model whose weights follow a [`Hardener`](super::Hardener)'s training, for searches that take its gradients.
#[derive(Debug)]
pub struct CurrentModel<M> {
    pub(super) original: M,
    current: RwLock<M>,
}

impl<M: Trainable> CurrentModel<M> {
    /// One that starts as `original`, which is never changed.
    pub fn new(original: &M) -> Self {
        Self { original: original.clone(), current: RwLock::new(original.clone()) }
    }

    /// What its user should know about how it will train, a sentence each, or why it cannot be trained.
    pub fn training_warnings(&self) -> Result<Vec<String>> {
        Ok(self.original.training(1, None)?.warnings())
    }

    pub(super) fn set(&self, model: M) {
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = model;
    }

    fn get(&self) -> M {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl<M: Trainable> Model for CurrentModel<M> {
    fn input_shape(&self) -> ImageShape {
        self.original.input_shape()
    }

    fn classes(&self) -> usize {
        self.original.classes()
    }

    fn fingerprint(&self) -> Fingerprint {
        self.get().fingerprint()
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.get().logits(images)
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        self.get().gradient(pixels, cotangent)
    }
}
