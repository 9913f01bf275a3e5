//! Lowers an exported program to the model graph. `.pt2` and ONNX differ only before this point.
//!
//! An export also computes its own shapes. Those steps become nodes like any other, which are
//! evaluated when an operator needs their value and pruned afterwards.

mod arg;
mod builder;
mod call;
pub(crate) mod common;
mod input;
mod layout;
mod liveness;
mod output;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cagfuzz_core::{Error, Result};
use tch::{Kind, Tensor};

use crate::backend::{OrBackend, SharedTensors};
use crate::network::{Candidates, Exported, Output};
use crate::{Loader, Network, limits};

pub(crate) use arg::Arg;
pub(crate) use builder::Stored;
pub(crate) use call::{Call, Effect, Lower, Step, unsupported};
pub(crate) use input::Input;

/// An export, apart from its weights.
#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) input: String,
    /// The input's sides, batch first; `None` where the export leaves one open.
    pub(crate) sides: Vec<Option<i64>>,
    /// Whether the input is of bytes, from 0 to 255.
    pub(crate) bytes: bool,
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<Output>,
    /// The ONNX opset, which changes what some operators mean.
    pub(crate) opset: i64,
    pub(crate) warnings: Vec<String>,
}

/// Reads the stored tensor that steps refer to by a name, if there is one.
pub(crate) type Store<'a> = dyn FnMut(&str) -> Result<Option<Stored>> + 'a;

/// The network that `program` describes.
pub(crate) fn import(program: Program, store: &mut Store<'_>, loader: &Loader) -> Result<Network> {
    let Program { input, sides, bytes, steps, outputs, opset, mut warnings } = program;
    if steps.len() > limits::NODES {
        let limit = limits::NODES;
        return Err(Error::invalid(format!("the model is over the limit of {limit} operators")));
    }
    let candidates = Candidates { all: &outputs, batch: sides.first().copied().flatten() };
    let logits = output::choose(&input, &steps, candidates, loader.output, &mut warnings)?;
    let (steps, lost_write) = liveness::needed(&steps, logits);
    refuse_unsupported(&steps)?;
    if let Some(Step { operator, layer, .. }) = lost_write {
        return Err(Error::Unsupported(format!(
            "{operator} in `{layer}` overwrites a view of a tensor that is read later, which is \
             not supported; build a new tensor instead, as with `torch.cat`"
        )));
    }

    let (mut net, image) = Input::of(&sides, bytes, loader.input_shape)?.begin(warnings)?;
    let mut values = HashMap::from([(input.as_str(), image)]);
    for step in steps {
        for name in step.reads() {
            if !values.contains_key(name) {
                let stored = store(name)?.ok_or_else(|| unknown(name))?;
                values.insert(name, net.stored(stored)?);
            }
        }
        let results = Call::lower(step, &mut net, &values, opset).map_err(|cause| {
            Error::context(format!("{} in `{}`", step.operator, step.layer), cause)
        })?;
        values.extend(step.outputs.iter().map(String::as_str).zip(results));
    }
    let logits = *values.get(logits).ok_or_else(|| unknown(logits))?;
    let graph = output::finish(&net.graph, &net.weights, logits)?;

    let weights = net.weights.iter().map(|weight| weight.f_to_kind(Kind::Float).or_backend());
    let weights = SharedTensors::new(weights.collect::<Result<_>>()?);
    let source = Exported { graph, weights, device: loader.device };
    Network::reading(Arc::new(source), loader, net.warnings)
}

fn refuse_unsupported(steps: &[&Step]) -> Result<()> {
    let unsupported = steps.iter().filter(|step| step.lower.is_none());
    let names: BTreeSet<&str> = unsupported.map(|step| step.operator.as_str()).collect();
    if names.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(names).join(", ");
    let random = ["bernoulli", "rand"].iter().any(|word| names.to_lowercase().contains(word));
    let cause = format!("uses operators that are not supported: {names}");
    if random {
        return Err(Error::invalid(format!(
            "{cause}. Call `model.eval()` before exporting, to switch its random layers off"
        )));
    }
    Err(Error::Unsupported(cause))
}

fn unknown(name: &str) -> Error {
    Error::Unsupported(format!(
        "reads `{name}`, which is not the image, a weight or a supported output of an earlier operator"
    ))
}

/// A tensor of `shape` from little-endian `bytes`, which must fill it exactly.
pub(crate) fn tensor_from_bytes(bytes: &[u8], shape: &[i64], kind: Kind) -> Result<Tensor> {
    let needed = limits::count(shape)? as usize * kind.elt_size_in_bytes();
    if bytes.len() != needed {
        let found = bytes.len();
        return Err(Error::invalid(format!("shape {shape:?} needs {needed} bytes, not {found}")));
    }
    Tensor::f_from_data_size(bytes, shape, kind).or_backend()
}
