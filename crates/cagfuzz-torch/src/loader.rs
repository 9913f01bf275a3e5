use std::fs::File;
use std::io::Read;
use std::path::Path;

use cagfuzz_core::{Error, ImageShape, Result};

use crate::formats::safetensors;
use crate::{Architecture, Device, Network, Normalization, limits};

/// Reads a model's file, whose format it tells from the content.
#[derive(Debug, Clone)]
#[must_use]
pub struct Loader {
    pub(crate) architecture: Option<Architecture>,
    pub(crate) input_shape: Option<ImageShape>,
    pub(crate) normalization: Option<Normalization>,
    pub(crate) device: Device,
}

impl Loader {
    /// A loader for the processor that takes all else from the file.
    pub fn new() -> Self {
        Self { architecture: None, input_shape: None, normalization: None, device: Device::CPU }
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

    /// Sets where the network runs.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Reads the model at `path`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Network> {
        let path = path.as_ref();
        self.parse(path, &read(path)?)
    }

    /// Reads a model from its file's bytes. `name` only names it in errors.
    pub fn parse(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<Network> {
        let name = name.as_ref();
        safetensors::read(name, bytes, self).map_err(|error| match error {
            Error::File { .. } => error,
            cause => Error::file(name, cause),
        })
    }
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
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
