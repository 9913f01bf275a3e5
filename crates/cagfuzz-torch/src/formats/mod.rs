//! The files that models come in, told apart by their content.

mod archive;
pub(crate) mod module;
mod onnx;
mod pt2;
pub(crate) mod safetensors;
mod torchscript;

use std::path::Path;

use cagfuzz_core::{Error, Result, advice};

use self::archive::Archive;
use crate::export::{Changes, Export};
use crate::network::warning::HOW_TO_EXPORT;
use crate::{Loader, Network};

pub(crate) use pt2::state_dict;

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
        return Err(advice!("holds its own layers; {} is for safetensors files only", arch).error());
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
