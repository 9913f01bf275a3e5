//! The package's `Model` as the library's.

use std::sync::Arc;

use cagfuzz::spec::{ModelSpec, OpenModel};
use cagfuzz::{
    Activations, Cotangent, Error, Fingerprint, ImageBatch, ImageShape, Layout, Matrix, Model,
    Normalization, Outputs, Result,
};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::bridge::{Remote, parsed, to_bytes, to_floats};

#[derive(Clone, Deserialize)]
struct Description {
    shape: ImageShape,
    classes: usize,
    identity: String,
    resize: Option<String>,
    normalization: Normalization,
    names: Vec<String>,
    layers: Vec<(String, usize)>,
    has_gradients: bool,
}

#[derive(Clone)]
struct Live {
    model: Remote,
    own: Description,
}

pub(crate) fn opener(host: Remote) -> Arc<OpenModel> {
    Arc::new(move |spec: &ModelSpec| {
        let (name, given) = (
            spec.file.clone().into_os_string(),
            json!({"shape": spec.input_shape, "output": spec.output, "scores": spec.scores, "normalizes": spec.normalizes()}),
        );
        let opened = host.call(move |host| {
            host.call_method1("open_model", (name, given.to_string()))?
                .extract::<Option<(Py<PyAny>, String)>>()
        });
        let (model, own) = opened.ok_or_else(|| {
            Error::UnknownInputShape("the model does not say what images it takes".into())
        })?;
        let own: Description = parsed(&own)?;
        own.normalization.check(own.shape)?;
        let resize = own.resize.as_deref().map(str::parse).transpose()?;
        Ok((Arc::new(Live { model: host.beside(model), own }) as Arc<dyn Model>, resize))
    })
}

impl Live {
    /// The arguments of a pass.
    fn given(&self, images: &ImageBatch) -> Result<(Vec<u8>, String)> {
        if images.shape() != self.own.shape {
            return Err(Error::invalid(format!(
                "the model takes {} images, not {}",
                self.own.shape,
                images.shape()
            )));
        }
        Ok((images.bytes().into(), json!(self.own.normalization).to_string()))
    }
}

impl Model for Live {
    fn input_shape(&self) -> ImageShape {
        self.own.shape
    }

    fn classes(&self) -> usize {
        self.own.classes
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.own.identity).and(self.own.normalization.to_bytes())
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        let given = self.given(images)?;
        Matrix::new(
            self.own.classes,
            self.model.call(|model| to_floats(&model.call_method1("logits", given)?)),
        )
    }

    fn layout(&self) -> Result<Layout> {
        if self.own.layers.is_empty() {
            return Err(Error::Unsupported("only a torch module with convolutions or dense layers shows its layers, so this model has no coverage".into()));
        }
        Ok(Layout::new(self.own.layers.clone())?.with_model(self.fingerprint()))
    }

    fn tapped(&self, images: &ImageBatch) -> Result<Outputs> {
        let (layout, given) = (self.layout()?, self.given(images)?);
        let (logits, neurons, extremes) = self.model.call(|model| {
            let parts = model.call_method1("tapped", given)?;
            let part = |at: usize| to_floats(&parts.get_item(at)?);
            Ok((part(0)?, part(1)?, part(2)?))
        });
        let activations =
            Activations::new(&layout, neurons)?.with_extremes(extremes.as_chunks().0.to_vec())?;
        Outputs::new(Matrix::new(self.own.classes, logits)?, Some(activations))
    }

    fn check_gradients(&self) -> Result<()> {
        let refusal = || {
            Error::Unsupported(
                "only a torch module whose output has a gradient gives gradients".into(),
            )
        };
        self.own.has_gradients.then_some(()).ok_or_else(refusal)
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        self.check_gradients()?;
        let given = (to_bytes(pixels.values()), json!(self.own.normalization).to_string());
        let (logits, backward) = self.model.call(|model| {
            let both = model.call_method1("recorded", given)?;
            Ok((to_floats(&both.get_item(0)?)?, both.get_item(1)?.unbind()))
        });
        let weights = to_bytes(cotangent(&Matrix::new(self.own.classes, logits)?)?.values());
        // It is dropped under the GIL, which frees its graph at once.
        let gradients = self
            .model
            .call(move |model| to_floats(&backward.into_bound(model.py()).call1((weights,))?));
        Matrix::new(pixels.columns(), gradients)
    }

    fn class_names(&self) -> &[String] {
        &self.own.names
    }

    fn pixels(&self) -> Normalization {
        self.own.normalization.clone()
    }

    fn with_pixels(&self, normalization: Normalization) -> Option<Box<dyn Model>> {
        normalization.check(self.own.shape).ok()?;
        Some(Box::new(Self {
            model: self.model.clone(),
            own: Description { normalization, ..self.own.clone() },
        }))
    }
}
