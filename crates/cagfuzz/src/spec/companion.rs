use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::{Dataset, Error, Model, Normalization, Result, advice};
use serde_json::Value;

use super::checking::Checking;
use super::fields::{Parse, read_all, write_all};
use super::host::Host;
use super::model::{ModelSpec, Opened};
use crate::device::Device;

/// A second model, for the same images and classes. A spec gives its file, or a table of its settings.
#[derive(Debug, Clone)]
pub struct Companion(pub ModelSpec);

impl Parse for Companion {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        let Some(table) = value.as_object().filter(|table| table.contains_key("model")) else {
            return Ok(Self(ModelSpec::new(PathBuf::parse(value, folder)?)));
        };
        let mut model = ModelSpec::default();
        read_all(&mut model, table.clone(), folder).map(|()| Self(model))
    }

    fn value(&self) -> Value {
        let mut table = write_all(&self.0);
        // A custom model has no file, and must still be read back as a model.
        table.entry("model").or_insert("".into());
        table.into()
    }
}

/// Writes its file.
impl fmt::Display for Companion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.file.display().fmt(f)
    }
}

impl Companion {
    /// Opens it beside `first`, a model of as many `classes`, and checks it on `data`.
    pub(super) fn open(
        &self,
        (first, classes): (&ModelSpec, usize),
        data: &dyn Dataset,
        checking: Checking,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Arc<dyn Model>> {
        let model = self.load(first, data, device, host)?.model;
        if model.classes() != classes {
            let cause =
                format!("has {} classes, and the model under test {classes}", model.classes());
            return Err(Error::file(&self.0.file, cause));
        }
        let outcome = checking.apply(model.as_ref(), data, host);
        self.passing(outcome, host).map(|()| model)
    }

    /// Passes on the `outcome` of its check, under its own name.
    pub(super) fn passing(&self, outcome: Result<Vec<String>>, host: &mut Host<'_>) -> Result<()> {
        let warnings = outcome.map_err(|cause| {
            Error::file(&self.0.file, cause).advise(advice!(
                "a second model's own settings go right after its name, as one value"
            ))
        })?;
        host.warn(warnings.iter().map(|warning| format!("{self}: {warning}")));
        Ok(())
    }

    /// With no normalisation in its settings or its file, it takes that of `first`.
    fn load(
        &self,
        first: &ModelSpec,
        data: &dyn Dataset,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Opened> {
        let (spec, shape) = (&self.0, data.shape());
        let misfit = |own: &Opened| {
            Error::file(
                &spec.file,
                format!(
                    "takes {} images, and the model under test {shape}",
                    own.model.input_shape()
                ),
            )
        };
        let shaped = ModelSpec { input_shape: spec.input_shape.or(Some(shape)), ..spec.clone() };
        let mut opened = shaped.open(device, host).map_err(|cause| {
            let other = spec.open(device, host).ok().filter(|own| own.model.input_shape() != shape);
            other.map_or(cause, |own| misfit(&own))
        })?;
        if opened.model.input_shape() != shape {
            return Err(misfit(&opened));
        }
        let lacks_one = spec.custom.0.is_none()
            && !spec.normalizes()
            && opened.model.pixels() == Normalization::default();
        if lacks_one && first.normalizes() {
            host.warn([format!(
                "{self} is given the normalisation of the model under test, having none of its own."
            )]);
            opened = opened.normalized_as(first)?;
        }
        opened.meeting(data, host.on_event)
    }
}
