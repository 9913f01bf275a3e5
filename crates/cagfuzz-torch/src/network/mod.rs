//! A model with its weights, ready to run.

mod black_box;
mod body;
mod candidates;
mod exported;
mod features;
mod gradient;
mod layered;
mod lipschitz;
mod model;
mod reading;
pub(crate) mod warning;

use std::path::PathBuf;
use std::sync::Arc;

use cagfuzz_core::{Error, ImageBatch, Model, Result};
use cagfuzz_runtime::{Pass, Results, Runtime, prepared};
use tch::Tensor;

use crate::backend::{OrBackend, even_chunk, images_to_tensor, map_chunks};
use crate::export::{Export, Origin};
use crate::graph::Tap;
use crate::normalization::normalized;
use crate::{Device, Loader, Normalization};
use body::Reading;

pub(crate) use black_box::{BlackBox, Forward};
pub(crate) use body::Body;
pub(crate) use candidates::{Candidates, Output};
pub(crate) use exported::Exported;
pub(crate) use layered::Layered;

/// An image classifier, from a [`Loader`](crate::Loader) or a [`Trainer`](crate::Trainer).
///
/// It runs batches of any size on the current rayon pool, with the same result for any number of
/// threads. Cloning is cheap.
#[derive(Debug, Clone)]
pub struct Network {
    body: Arc<dyn Body>,
    normalization: Normalization,
    device: Device,
    warnings: Vec<String>,
    class_names: Vec<String>,
    resize: Option<String>,
    every_element: bool,
    runtime: Runtime,
    pub(crate) frozen: Vec<String>,
    pub(crate) takes_bytes: bool,
    pub(crate) origin: Option<Origin>,
    reading: Reading,
}

impl Network {
    pub(crate) fn new(
        body: impl Body + 'static,
        normalization: Normalization,
        device: Device,
        warnings: Vec<String>,
    ) -> Result<Self> {
        Self::of(Arc::new(body), normalization, device, warnings)
    }

    fn of(
        body: Arc<dyn Body>,
        normalization: Normalization,
        device: Device,
        warnings: Vec<String>,
    ) -> Result<Self> {
        normalization.check(body.input_shape())?;
        Ok(Self {
            body,
            normalization,
            device,
            warnings,
            class_names: Vec::new(),
            resize: None,
            every_element: false,
            runtime: Runtime::Quickest,
            frozen: Vec::new(),
            takes_bytes: false,
            origin: None,
            reading: Reading::LOGITS,
        })
    }

    /// The same network with a name for each class, or with none.
    pub fn with_class_names(self, class_names: Vec<String>) -> Result<Self> {
        let (names, classes) = (class_names.len(), self.classes());
        if names != 0 && names != classes {
            return Err(Error::invalid(format!("has {names} class name(s) for {classes} classes")));
        }
        Ok(Self { class_names, ..self })
    }

    /// The name of each class, in the order of the logits. Empty if they are not known.
    pub fn class_names(&self) -> &[String] {
        &self.class_names
    }

    /// What its user should know about how the model was read, a sentence each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What it does to pixels before its first layer.
    pub fn normalization(&self) -> &Normalization {
        &self.normalization
    }

    /// How its file says that images are brought to its input size, as in `crop=0.875,bicubic`.
    pub fn resize(&self) -> Option<&str> {
        self.resize.as_deref()
    }

    pub(crate) fn resized_by(self, resize: Option<String>) -> Self {
        Self { resize, ..self }
    }

    /// The same weights, shared and not copied, behind another normalisation.
    pub fn with_normalization(&self, normalization: Normalization) -> Result<Self> {
        normalization.check(self.input_shape())?;
        Ok(Self { normalization, ..self.clone() })
    }

    /// The same network with every element of a tap as a neuron, channel after channel, in place of
    /// each channel's mean.
    #[must_use]
    pub fn with_every_element(&self) -> Self {
        Self { every_element: true, ..self.clone() }
    }

    /// The same network with its forward passes on `runtime`. A GPU and a black box have no choice.
    #[must_use]
    pub fn on(&self, runtime: Runtime) -> Self {
        Self { runtime, ..self.clone() }
    }

    /// The same network, whose further training leaves these `layers` as they are, BatchNorm's statistics included.
    ///
    /// A name also covers all that lie within it, as `layer1` does `layer1.0.conv1`. A training refuses one that covers no weight.
    #[must_use]
    pub fn freezing(&self, layers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { frozen: layers.into_iter().map(Into::into).collect(), ..self.clone() }
    }

    /// The same network with one more warning.
    #[must_use]
    pub fn with_warning(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Whether its own first step scales or shifts the pixels.
    pub fn normalizes_itself(&self) -> bool {
        self.takes_bytes || self.body.layered().is_ok_and(Layered::starts_with_arithmetic)
    }

    /// Which built-in architecture it is, if it is one.
    pub fn architecture(&self) -> Option<crate::Architecture> {
        self.body.layered().ok()?.architecture
    }

    pub(crate) fn exported_as(self, export: Export) -> Self {
        Self { origin: Some(Origin { export, file: None }), ..self }
    }

    /// Remembers the file of an export, for saving.
    pub(crate) fn opened_from(mut self, path: PathBuf, loader: &Loader) -> Self {
        if let Some(origin) = &mut self.origin {
            origin.file = Some((path, loader.clone()));
        }
        self
    }

    /// The same network in all but its layers' weights.
    pub(crate) fn with_layers(&self, layers: Layered) -> Self {
        let mut network = Self { body: Arc::new(layers), ..self.clone() };
        // Reading its scores again would bring back the old weights.
        network.reading.open = None;
        network
    }

    pub(crate) fn layered(&self) -> Result<&Layered> {
        self.body.layered()
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    /// How many of `rows` images go through the model together.
    fn chunk(&self, rows: usize) -> usize {
        let (values, most) =
            if self.device == Device::CPU { (1 << 24, 64) } else { (1 << 29, 2048) };
        let fitting: usize = values / self.body.values_per_image().max(1);
        even_chunk(rows, 1 << fitting.clamp(1, most).ilog2(), self.device)
    }

    /// A pass that is quicker than libtorch's, if there is one.
    fn pass(&self, taps: &[Tap], logits: bool) -> Result<Option<Arc<Pass>>> {
        let passes = self.body.layered().ok().and_then(|layered| layered.plan.passes.as_ref());
        passes.map_or(Ok(None), |passes| passes.pass(self.runtime, taps, logits))
    }

    /// Runs `pass` on chunks of `images`, which may be of any shape.
    fn run(&self, pass: &Pass, images: &ImageBatch) -> Result<Vec<Results>> {
        map_chunks(
            self.device,
            images.len(),
            even_chunk(images.len(), pass.batch(), self.device),
            |rows| {
                pass.run(&prepared(&images.slice(rows), self.input_shape(), &self.normalization))
            },
        )
    }

    pub(crate) fn misses_onnx(&self) -> Result<bool> {
        let passes = self.body.layered().ok().and_then(|layered| layered.plan.passes.as_ref());
        passes.map_or(Ok(false), |passes| passes.misses_onnx())
    }

    fn check_shape(&self, images: &ImageBatch) -> Result<()> {
        let (wanted, found) = (self.input_shape(), images.shape());
        (wanted == found)
            .then_some(())
            .ok_or_else(|| Error::invalid(format!("the model takes {wanted} images, not {found}")))
    }

    /// Runs `work` on normalised chunks of `images`.
    fn map_images<T: Send>(
        &self,
        images: &ImageBatch,
        work: impl Fn(&Tensor) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.check_shape(images)?;
        map_chunks(self.device, images.len(), self.chunk(images.len()), |rows| {
            let _no_grad = tch::no_grad_guard();
            let pixels = images_to_tensor(&images.slice(rows), self.device.0).or_backend()?;
            work(&normalized(&self.normalization, &pixels).or_backend()?)
        })
    }
}
