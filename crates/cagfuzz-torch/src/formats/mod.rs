//! The files that models come in, told apart by their content.

mod archive;
pub(crate) mod module;
mod onnx;
mod pt2;
pub(crate) mod safetensors;
mod torchscript;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cagfuzz_core::{Error, Result};
use tch::Tensor;

use self::archive::Archive;
use crate::{Loader, Network};

pub(crate) use pt2::state_dict;

pub(crate) const HOW_TO_EXPORT: &str = "In Python, build the model, load its weights, put its \
    normalisation in front with `torch.nn.Sequential`, and run \
    `torch.export.save(torch.export.export(model.eval(), (images,)), \"model.pt2\")`";

/// New values for stored tensors, by the names that their author knows them by.
pub(crate) type Changes<'a> = BTreeMap<&'a str, &'a Tensor>;

/// A format that holds layers, with what it says of its weights.
#[derive(Debug, Clone)]
pub(crate) enum Export {
    Pt2 { parameters: BTreeSet<String> },
    Onnx { initializers: BTreeSet<String> },
}

impl Export {
    /// A file of this format, with `changes` made to its weights.
    pub(crate) fn rewrite(
        &self,
        bytes: &[u8],
        folder: Option<&Path>,
        changes: &Changes<'_>,
    ) -> Result<Vec<u8>> {
        match self {
            Self::Pt2 { .. } => pt2::rewrite(bytes, changes),
            Self::Onnx { .. } => onnx::rewrite(bytes, folder, changes),
        }
    }
}

/// Reads a model. `folder` is where side files may lie, if it has come from disk.
pub(crate) fn read(
    name: &Path,
    bytes: &[u8],
    folder: Option<&Path>,
    loader: &Loader,
) -> Result<Network> {
    if let [_, _, _, _, 0, 0, 0, 0, b'{', ..] = bytes {
        return safetensors::read(name, bytes, loader);
    }
    let network = match bytes {
        [b'P', b'K', 3, 4, ..] => read_archive(bytes, loader),
        // The key of the field `ir_version`, which every writer puts first.
        [0x08, ..] => onnx::read(bytes, folder, loader),
        [0x80, 2..=5, ..] => Err(pickled()),
        [] => Err(Error::invalid("is empty")),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            Err(Error::invalid("is a Git LFS pointer; fetch the model with `git lfs pull`"))
        }
        _ => Err(unknown()),
    }?;
    if loader.architecture.is_some() {
        return Err(Error::invalid("holds its own layers; --arch is for safetensors files only"));
    }
    Ok(network)
}

fn read_archive(bytes: &[u8], loader: &Loader) -> Result<Network> {
    let archive = Archive::open(bytes)?;
    if archive.has("archive_format") {
        pt2::read(archive, loader)
    } else if archive.has("serialized_exported_program.json") {
        Err(pt2::too_old())
    } else if archive.has("constants.pkl") {
        torchscript::read(archive, bytes, loader)
    } else if archive.has("data.pkl") {
        Err(pickled())
    } else {
        Err(unknown())
    }
}

fn pickled() -> Error {
    Error::invalid(format!(
        "is a pickled state dict or module from `torch.save`, which cannot run without its Python \
         code. {HOW_TO_EXPORT}"
    ))
}

fn unknown() -> Error {
    Error::invalid("is not a .pt2, ONNX, TorchScript or safetensors file")
}
