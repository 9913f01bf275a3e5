//! A network as a [`Model`].

use cagfuzz_core::{
    Activations, Cotangent, Error, Fingerprint, ImageBatch, ImageShape, Layout, Matrix, Model,
    Normalization, Outputs, Result,
};

use super::{Network, gradient};
use crate::backend::tensor_to_vec;

impl Model for Network {
    fn input_shape(&self) -> ImageShape {
        self.body.input_shape()
    }

    fn classes(&self) -> usize {
        self.body.classes()
    }

    fn fingerprint(&self) -> Fingerprint {
        self.body.fingerprint().and(self.normalization.to_bytes())
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.check_shape(images)?;
        let chunks = match self.pass(&[], true)? {
            Some(pass) => self.run(&pass, images)?.into_iter().map(|chunk| chunk.logits).collect(),
            None => self.map_images(images, |x| tensor_to_vec(&self.body.logits(x)?))?,
        };
        Matrix::new(self.classes(), chunks.concat())
    }

    fn layout(&self) -> Result<Layout> {
        Ok(self.body.layered()?.layout(self.every_element)?.with_model(self.fingerprint()))
    }

    fn tapped(&self, images: &ImageBatch) -> Result<Outputs> {
        let (layered, layout) = (self.body.layered()?, self.layout()?);
        let (mut logits, mut neurons, mut extremes) = (Vec::new(), Vec::new(), Vec::new());
        self.check_shape(images)?;
        // Winograd's rounding reaches past a window, and would make a constant element seem to vary.
        let pass = if self.every_element { None } else { self.pass(&layered.plan.taps, true)? };
        let chunks = match pass {
            Some(pass) => self.run(&pass, images)?,
            None => self.map_images(images, |x| layered.tapped(x, self.every_element))?,
        };
        for chunk in chunks {
            logits.extend(chunk.logits);
            neurons.extend(chunk.neurons);
            extremes.extend_from_slice(chunk.extremes.as_chunks().0);
        }
        let activations = Activations::new(&layout, neurons)?.with_extremes(extremes)?;
        Outputs::new(Matrix::new(self.classes(), logits)?, Some(activations))
    }

    fn check_gradients(&self) -> Result<()> {
        self.body.without_gradients().map_or(Ok(()), |why| Err(Error::Unsupported(why.into())))
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        self.check_gradients()?;
        gradient::of_pixels(self, pixels, cotangent, gradient::KEPT_VALUES)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn class_names(&self) -> &[String] {
        &self.class_names
    }

    fn pixels(&self) -> Normalization {
        self.normalization.clone()
    }

    fn with_pixels(&self, normalization: Normalization) -> Option<Box<dyn Model>> {
        Some(Box::new(self.with_normalization(normalization).ok()?))
    }
}
