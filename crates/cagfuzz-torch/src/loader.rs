use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, ImageBatch, ImageShape, Model, Result, RngKey};
use tch::nn::{ModuleT, VarStore};

use crate::backend::use_threads;
use crate::network::{BlackBox, Forward};
use crate::{Architecture, Device, Network, Normalization, Scores, formats, limits};

/// Reads a model's file, whose format it tells from the content.
#[derive(Debug, Clone)]
#[must_use]
pub struct Loader {
    pub(crate) architecture: Option<Architecture>,
    pub(crate) input_shape: Option<ImageShape>,
    pub(crate) normalization: Option<Normalization>,
    pub(crate) output: Option<usize>,
    pub(crate) scores: Option<Scores>,
    pub(crate) device: Device,
}

impl Loader {
    /// A loader for the processor that takes all else from the file.
    pub fn new() -> Self {
        Self {
            architecture: None,
            input_shape: None,
            normalization: None,
            output: None,
            scores: None,
            device: Device::CPU,
        }
    }

    /// Says which network a safetensors file from another tool holds the weights of.
    pub fn architecture(self, architecture: Architecture) -> Self {
        Self { architecture: Some(architecture), ..self }
    }

    /// Sets the input where the file leaves it open. An architecture has its usual one by default.
    pub fn input_shape(self, shape: ImageShape) -> Self {
        Self { input_shape: Some(shape), ..self }
    }

    /// Sets the normalisation. The default is the one that [`Network::save`] stored, or else none.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization: Some(normalization), ..self }
    }

    /// Says which of the model's outputs holds the logits, counting its tensors from 1.
    ///
    /// By default it is the one that the model's names, layers or shapes point to. Where they leave
    /// a doubt, loading fails and lists the outputs.
    pub fn output(self, number: usize) -> Self {
        Self { output: Some(number), ..self }
    }

    /// Says what the model's outputs are. By default that is told from their values.
    pub fn scores(self, scores: Scores) -> Self {
        Self { scores: Some(scores), ..self }
    }

    /// Sets where the network runs.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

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
        network.map_err(|cause| Error::invalid(format!("the tch module: {cause}")))
    }

    fn load(&self, name: &Path, bytes: &[u8], folder: Option<&Path>) -> Result<Network> {
        // Constants are computed while loading, and must not depend on the number of threads.
        use_threads(1);
        formats::read(name, bytes, folder, self).and_then(tried).map_err(|error| match error {
            Error::File { .. } => error,
            Error::UnknownInputShape(cause) => {
                Error::UnknownInputShape(Error::file(name, cause).to_string())
            }
            cause => Error::file(name, cause),
        })
    }

    pub(crate) fn black_box(&self, forward: Arc<Forward>, of: Fingerprint) -> Result<Network> {
        let Some(shape) = self.input_shape else {
            return Err(Error::UnknownInputShape(
                "does not record its input size; give --input-shape CxHxW".into(),
            ));
        };
        let (model, mut warnings) = BlackBox::probe(forward, shape, of, self.output, self.device)?;
        if self.device != Device::CPU
            && std::env::var_os("NVIDIA_TF32_OVERRIDE").is_none_or(|value| value != "0")
        {
            warnings.push("On a GPU, this model's own convolutions may round to TF32, so findings near the boundary may not fail elsewhere. Set NVIDIA_TF32_OVERRIDE=0 to prevent that.".into());
        }
        Network::reading(Arc::new(model), self, warnings)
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
            return Ok(network);
        }
    }
    Err(Error::invalid("gives a NaN or infinity on every test image; check its weights"))
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| Error::file(path, format!("cannot be read: {cause}"));
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::file(path, "is not a file; name the model's own file"));
    }
    if metadata.len() > limits::FILE_BYTES {
        let limit = limits::FILE_BYTES >> 30;
        return Err(Error::file(path, format!("is over the limit of {limit} GiB for a model")));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let file = File::open(path).map_err(unreadable)?;
    file.take(metadata.len()).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
