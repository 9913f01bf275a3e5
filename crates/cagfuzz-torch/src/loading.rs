//! Opening a model: the [`Loader`]'s settings, applied to a file or a module.

use std::path::Path;

use cagfuzz_core::{Error, ImageBatch, Model, Result, RngKey};
use cagfuzz_runtime::onnx::files::read;
use tch::nn::{ModuleT, VarStore};

use crate::backend::use_threads;
use crate::network::warning::WITHOUT_ONNX;
use crate::{Loader, Network, formats};

impl Loader {
    /// Reads the model at `path`: a `torch.export` archive, ONNX, TorchScript or safetensors.
    ///
    /// A TorchScript file is a program, so open only one that you trust.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Network> {
        let path = path.as_ref();
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let network = self.load(path, &read(path)?, Some(folder.unwrap_or(Path::new("."))))?;
        Ok(network.opened_from(
            std::path::absolute(path).map_err(|cause| Error::file(path, cause))?,
            self,
        ))
    }

    /// Reads a model from its file's bytes. `name` only names it in errors: no side file is read.
    pub fn parse(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<Network> {
        self.load(name.as_ref(), bytes, None)
    }

    /// Wraps your own tch module, which takes NCHW batches, as a network with logits and gradients.
    ///
    /// It needs an [`input_shape`](Self::input_shape). `variables` give the fingerprint, and must
    /// not change afterwards. Forward passes take turns, because a module cannot be shared.
    ///
    /// ```
    /// use cagfuzz_core::{ImageShape, Model};
    /// use tch::nn;
    ///
    /// let variables = nn::VarStore::new(tch::Device::Cpu);
    /// let dense = nn::linear(variables.root(), 64, 10, Default::default());
    /// let module = nn::seq().add_fn(|images| images.flatten(1, -1)).add(dense);
    /// let loader = cagfuzz_torch::Loader::new().input_shape(ImageShape::new(1, 8, 8)?);
    /// assert_eq!(loader.module(module, &variables)?.classes(), 10);
    /// # Ok::<(), cagfuzz_core::Error>(())
    /// ```
    pub fn module(&self, module: impl ModuleT + 'static, variables: &VarStore) -> Result<Network> {
        let network = formats::module::wrap(module, variables, self).and_then(tried);
        network.map_err(|cause| Error::context("the tch module", cause))
    }

    fn load(&self, name: &Path, bytes: &[u8], folder: Option<&Path>) -> Result<Network> {
        // Constants are computed while loading, and must not depend on the number of threads.
        use_threads(1);
        formats::read(name, bytes, folder, self).and_then(tried).map_err(|error| match error {
            Error::File { .. } => error,
            cause => Error::file(name, cause),
        })
    }
}

/// Runs images through `network` until one gets an answer, so that a model that cannot work fails now.
fn tried(network: Network) -> Result<Network> {
    let (shape, mut rng) = (network.input_shape(), RngKey::new(0).purpose("trial").rng());
    // A model may have no answer for some images, such as those with a black pixel.
    for (least, levels) in [(0, 256), (1, 254), (1, 64), (128, 1)] {
        let bytes = (0..shape.values()).map(|_| (least + rng.below(levels)) as u8);
        let logits = network.logits(&ImageBatch::new(shape, bytes.collect())?)?;
        if logits.values().iter().all(|logit| logit.is_finite()) {
            return Ok(if network.misses_onnx()? {
                network.with_warning(WITHOUT_ONNX)
            } else {
                network
            });
        }
    }
    Err(Error::invalid("gives a NaN or infinity on every test image; check its weights"))
}
