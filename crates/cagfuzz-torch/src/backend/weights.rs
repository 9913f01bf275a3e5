use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cagfuzz_core::{Error, Result, write_atomically};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tch::{Kind, TchError, Tensor};

use super::{OrBackend, all_finite};

/// The one metadata entry that we write. More would come out in hash order, and change the bytes.
const METADATA_KEY: &str = "cagfuzz";
const MAX_FILE_BYTES: u64 = 8 << 30;
const TYPES: [(Dtype, Kind); 7] = [
    (Dtype::F64, Kind::Double),
    (Dtype::F32, Kind::Float),
    (Dtype::F16, Kind::Half),
    (Dtype::BF16, Kind::BFloat16),
    (Dtype::I64, Kind::Int64),
    (Dtype::I32, Kind::Int),
    (Dtype::U8, Kind::Uint8),
];
/// Of those, the ones that are read. Narrow whole numbers would be quantised weights.
const READABLE: usize = 5;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    kind: String,
    format: u32,
    header: T,
}

/// A safetensors file, with the header that CAGFuzz adds to those it writes.
#[derive(Debug)]
pub struct WeightsFile {
    path: PathBuf,
    envelope: Option<String>,
    tensors: BTreeMap<String, Tensor>,
}

impl WeightsFile {
    /// Writes float tensors, with a `header` that describes a `kind` of network in a `format` version.
    pub fn write(
        path: &Path,
        kind: &str,
        format: u32,
        header: &impl Serialize,
        tensors: &[(String, Tensor)],
    ) -> Result<()> {
        let envelope = serde_json::to_string(&Envelope { kind: kind.to_owned(), format, header });
        write(
            path,
            (METADATA_KEY, envelope.map_err(|cause| Error::unwritable(path, cause))?),
            tensors,
        )
    }

    /// Writes tensors for PyTorch, each in its own type, with no header of ours.
    pub fn write_plain(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
        write(path, ("format", "pt".into()), tensors)
    }

    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause| Error::unreadable(path, cause);
        if path.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 30;
            return Err(Error::file(path, format!("is over the limit of {limit} GiB for weights")));
        }
        Self::parse(path, &std::fs::read(path).map_err(unreadable)?)
    }

    /// Reads a file's bytes. `path` only names it in errors.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let damaged =
            |cause| Error::file(path, Error::context("is not a whole safetensors file", cause));
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let mut tensors = BTreeMap::new();
        for (name, view) in SafeTensors::deserialize(bytes).map_err(damaged)?.iter() {
            let Some(&(_, kind)) =
                TYPES[..READABLE].iter().find(|(dtype, _)| *dtype == view.dtype())
            else {
                return Err(Error::file(
                    path,
                    format!(
                        "tensor `{name}` is of type {:?}; save the weights as floats",
                        view.dtype()
                    ),
                ));
            };
            // safetensors has checked that the bytes fill the shape, which libtorch would not.
            let size: Vec<i64> = view.shape().iter().map(|&side| side as i64).collect();
            let tensor = Tensor::f_from_data_size(view.data(), &size, kind).or_backend();
            tensors.insert(name.to_owned(), tensor.map_err(|cause| Error::file(path, cause))?);
        }
        let envelope = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
        Ok(Self { path: path.to_owned(), envelope: envelope.cloned(), tensors })
    }

    /// The kind of network that its header names, if it has one that can be read.
    pub fn kind(&self) -> Option<String> {
        let envelope: Envelope<serde::de::IgnoredAny> =
            serde_json::from_str(self.envelope.as_ref()?).ok()?;
        Some(envelope.kind)
    }

    /// The header, or `None` if another tool wrote the file. Another kind or a newer format is an error.
    pub fn header<T: DeserializeOwned>(&self, kind: &str, newest_format: u32) -> Result<Option<T>> {
        let Some(text) = &self.envelope else {
            return Ok(None);
        };
        let damaged = |cause| self.error(format!("has a damaged header ({cause})"));
        let envelope: Envelope<serde_json::Value> = serde_json::from_str(text).map_err(damaged)?;
        if envelope.kind != kind {
            let found = envelope.kind;
            return Err(
                self.error(format!("holds weights of kind `{found}`, where `{kind}` is needed"))
            );
        }
        if envelope.format > newest_format {
            return Err(self.error(format!(
                "is in format {}, and this CAGFuzz reads up to {newest_format}; upgrade it",
                envelope.format
            )));
        }
        serde_json::from_value(envelope.header).map(Some).map_err(damaged)
    }

    /// Gives each tensor the name that `rename` returns, or drops it.
    pub(crate) fn rename(&mut self, rename: impl Fn(&str) -> Option<String>) {
        let tensors = std::mem::take(&mut self.tensors).into_iter();
        self.tensors =
            tensors.filter_map(|(name, tensor)| Some((rename(&name)?, tensor))).collect();
    }

    /// The names of the tensors not yet taken, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The shape of the tensor `name`, if there is one.
    pub fn size(&self, name: &str) -> Option<Vec<i64>> {
        self.tensors.get(name).map(Tensor::size)
    }

    /// Removes the tensor `name` as 32-bit floats, checking that it is finite and of shape `size`.
    pub fn take(&mut self, name: &str, size: &[i64]) -> Result<Tensor> {
        let Some(tensor) = self.tensors.remove(name) else {
            return Err(self.error(format!("has no tensor `{name}`")));
        };
        if tensor.size() != size {
            return Err(self.error(format!(
                "tensor `{name}` has shape {:?}, where {size:?} is needed",
                tensor.size()
            )));
        }
        let tensor = tensor.f_to_kind(Kind::Float).or_backend()?;
        if !all_finite(&tensor).or_backend()? {
            return Err(self.error(format!("tensor `{name}` holds a NaN or infinity")));
        }
        Ok(tensor)
    }

    /// An error that names this file.
    pub fn error(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::file(&self.path, cause)
    }
}

fn write(path: &Path, (key, value): (&str, String), tensors: &[(String, Tensor)]) -> Result<()> {
    let contents = tensors
        .iter()
        .map(|(_, tensor)| tensor_bytes(tensor))
        .collect::<Result<Vec<_>, _>>()
        .or_backend()?;
    let mut views = Vec::new();
    for ((name, tensor), bytes) in tensors.iter().zip(&contents) {
        let Some(&(dtype, _)) = TYPES.iter().find(|(_, kind)| *kind == tensor.kind()) else {
            return Err(Error::unwritable(
                path,
                format!("tensor `{name}` is of type {:?}", tensor.kind()),
            ));
        };
        let shape = tensor.size().iter().map(|&side| side as usize).collect();
        views.push((
            name,
            TensorView::new(dtype, shape, bytes).map_err(|cause| Error::unwritable(path, cause))?,
        ));
    }
    let bytes = safetensors::serialize(views, Some(HashMap::from([(key.to_owned(), value)])))
        .map_err(|cause| Error::unwritable(path, cause))?;
    write_atomically(path, |file| {
        file.write_all(&bytes).map_err(|cause| Error::unwritable(path, cause))
    })
}

/// Tensors that several threads may read. A `Tensor` is not `Sync`, so each takes its own handles.
#[derive(Debug)]
pub struct SharedTensors(Mutex<Vec<Tensor>>);

impl SharedTensors {
    /// Shares `tensors`.
    pub fn new(tensors: Vec<Tensor>) -> Self {
        Self(Mutex::new(tensors))
    }

    pub(crate) fn handle(&self, index: usize) -> Tensor {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[index].shallow_clone()
    }

    /// New handles to the same storage.
    pub fn handles(&self) -> Vec<Tensor> {
        let tensors = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tensors.iter().map(Tensor::shallow_clone).collect()
    }
}

/// A tensor's values as they lie in memory, in the order of its indices.
pub(crate) fn tensor_bytes(tensor: &Tensor) -> Result<Vec<u8>, TchError> {
    let mut bytes = vec![0; tensor.numel() * tensor.f_kind()?.elt_size_in_bytes()];
    tensor.f_copy_data_u8(&mut bytes, tensor.numel())?;
    Ok(bytes)
}
