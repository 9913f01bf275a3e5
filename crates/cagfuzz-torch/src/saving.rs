//! Writing a network in the format that it was read from.

use std::collections::BTreeSet;
use std::path::Path;

use cagfuzz_core::{Error, Result, write_bytes};

use crate::Network;
use crate::backend::{OrBackend, WeightsFile};
use crate::export::{Changes, Export, Origin};
use crate::formats::{self, safetensors};
use crate::network::Layered;

impl Network {
    /// Writes it in the format that it was read from, whatever `path` is called.
    ///
    /// A built-in architecture becomes a safetensors file that loads with no settings. For `.pt2` and
    /// ONNX, the original file must still be there: all but its weights is copied from it, and ONNX's
    /// side files are taken in. The original is never replaced.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if self.origin.is_none() {
            return safetensors::write(
                path,
                self.layered().ok(),
                self.normalization(),
                self.class_names(),
            );
        }
        write_bytes(path, self.export(path)?)
    }

    /// Writes the weights of a `.pt2` model as a safetensors file that PyTorch's `load_state_dict` accepts.
    pub fn save_state_dict(&self, path: impl AsRef<Path>) -> Result<()> {
        if self.extension() != "pt2" {
            return Err(Error::Unsupported("only a .pt2 model has a state dict to write".into()));
        }
        WeightsFile::write_plain(path.as_ref(), &formats::state_dict(&self.export(path.as_ref())?)?)
    }

    /// The usual extension of what [`save`](Self::save) writes: `pt2`, `onnx` or `safetensors`.
    pub fn extension(&self) -> &'static str {
        match self.origin.as_ref().map(|origin| &origin.export) {
            Some(Export::Pt2 { .. }) => "pt2",
            Some(Export::Onnx { .. }) => "onnx",
            None => "safetensors",
        }
    }

    pub(crate) fn is_onnx(&self) -> bool {
        self.extension() == "onnx"
    }

    /// The weights that its author trains, if its file says.
    pub(crate) fn parameter_names(&self) -> Option<&BTreeSet<String>> {
        match &self.origin.as_ref()?.export {
            Export::Pt2 { parameters } => Some(parameters),
            Export::Onnx { .. } => None,
        }
    }

    /// Whether a change to this weight would reach the file.
    pub(crate) fn stores(&self, name: &str) -> bool {
        match self.origin.as_ref().map(|origin| &origin.export) {
            Some(Export::Onnx { initializers }) => initializers.contains(name),
            _ => !name.is_empty(),
        }
    }

    /// The bytes of the original file with these weights, which are read back to be sure.
    fn export(&self, out: &Path) -> Result<Vec<u8>> {
        let Some(Origin { export, file: Some((path, loader)) }) = &self.origin else {
            return Err(Error::Unsupported(
                "a model that was read from memory cannot be saved".into(),
            ));
        };
        if out
            .canonicalize()
            .is_ok_and(|out| path.canonicalize().is_ok_and(|original| original == out))
        {
            return Err(Error::file(
                out,
                "is the model that was read, and is left as it is; give another name",
            ));
        }
        let model = self.layered()?;
        let weights = model.weights.handles();
        let stored = model.graph.weights().filter(|(name, _)| self.stores(name));
        let changes: Changes<'_> = stored.map(|(name, index)| (name, &weights[index])).collect();
        let bytes = export
            .rewrite(&cagfuzz_runtime::onnx::files::read(path)?, path.parent(), &changes)
            .map_err(|cause| Error::file(path, cause))?;
        let loader = loader.clone().scores(self.scores());
        if !loader.parse(out, &bytes)?.layered().and_then(|written| same_weights(model, written))? {
            return Err(Error::file(
                path,
                "has changed since it was read, or holds weights in a way that cannot be written back",
            ));
        }
        Ok(bytes)
    }
}

/// To within what a file of 16-bit floats rounds away.
fn same_weights(model: &Layered, written: &Layered) -> Result<bool> {
    let (own, theirs) = (model.weights.handles(), written.weights.handles());
    let mut same = model.graph.weights().eq(written.graph.weights());
    for (_, index) in model.graph.weights() {
        same = same
            && own[index].size() == theirs[index].size()
            && own[index]
                .f_to_device(tch::Device::Cpu)
                .and_then(|own| own.f_allclose(&theirs[index], 1e-2, 1e-7, true))
                .or_backend()?;
    }
    Ok(same)
}
