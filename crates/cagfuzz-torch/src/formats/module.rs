//! A module written in Rust with tch.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use cagfuzz_core::{Error, Fingerprint, Result};
use tch::Tensor;
use tch::nn::{ModuleT, VarStore};

use crate::backend::OrBackend;
use crate::backend::tensor_bytes;
use crate::{Loader, Network};

pub(crate) fn wrap(
    module: impl ModuleT + 'static,
    variables: &VarStore,
    loader: &Loader,
) -> Result<Network> {
    if variables.device() != loader.device.0 {
        return Err(Error::invalid(format!(
            "the module's variables are on {:?}, but the loader's device is {:?}",
            variables.device(),
            loader.device.0
        )));
    }
    let mut fingerprint = Fingerprint::of("tch module");
    for (name, tensor) in BTreeMap::from_iter(variables.variables()) {
        fingerprint = fingerprint.and(name).and(tensor_bytes(&tensor).or_backend()?);
    }
    // A module holds tensors, which are not `Sync`.
    let module = Mutex::new(module);
    let forward = move |images: &Tensor| {
        let module = module.lock().unwrap_or_else(PoisonError::into_inner);
        // A panic is the only way that tch's layers have to report an error.
        match catch_unwind(AssertUnwindSafe(|| module.forward_t(images, false))) {
            Ok(output) => Ok(vec![(Vec::new(), output)]),
            Err(_) => Err(Error::Backend("the module panicked".into())),
        }
    };
    loader.black_box(Arc::new(forward), fingerprint)
}
