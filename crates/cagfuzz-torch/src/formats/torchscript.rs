//! TorchScript, which libtorch runs as a black box.

use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, Result};
use tch::{CModule, IValue, TchError, Tensor};

use super::archive::Archive;
use crate::backend::OrBackend;
use crate::{Loader, Network};

pub(super) fn read(mut archive: Archive<'_>, bytes: &[u8], loader: &Loader) -> Result<Network> {
    // libtorch trusts what it unpacks, so damage must be found first.
    archive.verify()?;
    let unloadable = |cause| Error::context("cannot be loaded as TorchScript", cause);
    let loaded = CModule::load_data_on_device(&mut &*bytes, loader.device.0).or_backend();
    let mut module = loaded.map_err(|cause| unloadable(first_line(&cause)))?;
    module.f_set_eval().or_backend()?;
    let forward = move |images: &Tensor| {
        // The optimiser swaps kernels after a few runs, which would change results mid-campaign.
        tch::jit::f_set_graph_executor_optimize(false).or_backend()?;
        let output = module.forward_is(&[IValue::Tensor(images.shallow_clone())]);
        Ok(tensors(&[], without_traceback(output)?))
    };
    loader.black_box(Arc::new(forward), Fingerprint::of(bytes))
}

fn first_line(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

/// The interpreter's errors are a Python traceback, with the cause on the last line.
fn without_traceback<T>(result: Result<T, TchError>) -> Result<T> {
    result.or_backend().map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().rev().find(|line| line.contains("Error: "));
        Error::Backend(cause.map_or_else(|| first_line(&error), str::to_owned))
    })
}

/// Every tensor in a result, in order, with the keys that lead to it.
fn tensors(keys: &[String], value: IValue) -> Vec<(Vec<String>, Tensor)> {
    match value {
        IValue::Tensor(tensor) => vec![(keys.to_vec(), tensor)],
        IValue::TensorList(all) => all.into_iter().map(|tensor| (keys.to_vec(), tensor)).collect(),
        IValue::Tuple(all) | IValue::GenericList(all) => {
            all.into_iter().flat_map(|value| tensors(keys, value)).collect()
        }
        IValue::GenericDict(all) => {
            let within = |(key, value): (IValue, IValue)| {
                tensors(&Vec::from_iter(keys.iter().cloned().chain(key.try_into().ok())), value)
            };
            all.into_iter().flat_map(within).collect()
        }
        _ => Vec::new(),
    }
}
