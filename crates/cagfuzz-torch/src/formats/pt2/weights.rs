use std::collections::HashMap;

use cagfuzz_core::{Error, Result};
use tch::Tensor;

use super::schema::{self, Payload, Payloads, Signature, SymInt};
use super::{parse, too_old};
use crate::backend::OrBackend;
use crate::formats::archive::Archive;
use crate::import::{Stored, tensor_from_bytes};
use crate::limits;

/// An archive's parameters, buffers and constants, read when first needed.
pub(super) struct Weights<'a> {
    archive: Archive<'a>,
    /// The name in the state dict, for each name in the graph.
    names: HashMap<String, String>,
    /// By name in the state dict, with paths from the archive's root.
    payloads: HashMap<String, Payload>,
    /// The entry read last. The weights of some models all lie in one.
    recent: Option<(String, Vec<u8>)>,
}

impl<'a> Weights<'a> {
    pub(super) fn open(mut archive: Archive<'a>, signature: &Signature) -> Result<Self> {
        let mut payloads = HashMap::new();
        for group in ["weights", "constants"] {
            let index = format!("data/{group}/model_{group}_config.json");
            if !archive.has(&index) {
                return Err(too_old());
            }
            let listed: Payloads = parse(&index, &archive.read(&index, limits::GRAPH_BYTES)?)?;
            for (name, mut payload) in listed.config {
                payload.path_name = format!("data/{group}/{}", payload.path_name);
                payloads.insert(name, payload);
            }
        }
        let specs = signature.input_specs.iter().filter_map(|spec| spec.parameter.as_ref());
        let names =
            specs.map(|spec| (spec.arg.name.clone(), spec.parameter_name.clone())).collect();
        Ok(Self { archive, names, payloads, recent: None })
    }

    pub(super) fn load(&mut self, value: &str) -> Result<Option<Stored>> {
        let Some(name) = self.names.get(value).cloned() else {
            return Ok(None);
        };
        let tensor = self.tensor(&name);
        let tensor = tensor.map_err(|cause| Error::invalid(format!("weight `{name}`: {cause}")))?;
        Ok(Some(Stored { name, tensor }))
    }

    fn tensor(&mut self, name: &str) -> Result<Tensor> {
        let payload = self.payloads.get(name).ok_or_else(|| Error::invalid("it is not stored"))?;
        let meta = payload.tensor_meta.as_ref().filter(|_| !payload.use_pickle);
        let Some((meta, Some(kind))) = meta.map(|meta| (meta, schema::kind(meta.dtype))) else {
            return Err(Error::invalid("only plain tensors are supported, not quantised ones"));
        };
        let outside = || Error::invalid("its shape, strides and offset do not fit its data");
        let fixed = |sides: &[SymInt]| {
            let within =
                |side: &SymInt| side.as_int.filter(|n| (0..=limits::TOTAL_VALUES).contains(n));
            sides.iter().map(within).collect::<Option<Vec<i64>>>().ok_or_else(outside)
        };
        let (shape, strides) = (fixed(&meta.sizes)?, fixed(&meta.strides)?);
        let first = fixed(std::slice::from_ref(&meta.storage_offset))?[0] as usize;
        limits::count(&shape)?;
        if strides.len() != shape.len() {
            return Err(outside());
        }
        let span = 1 + shape.iter().zip(&strides).map(|(side, by)| (side - 1) * by).sum::<i64>();

        let path = &payload.path_name;
        let (_, bytes) = match self.recent.take().filter(|(recent, _)| recent == path) {
            Some(same) => self.recent.insert(same),
            None => {
                self.recent.insert((path.clone(), self.archive.read(path, limits::FILE_BYTES)?))
            }
        };
        let size = kind.elt_size_in_bytes();
        let bytes = bytes.get(first * size..(first + span as usize) * size).ok_or_else(outside)?;
        let strided = tensor_from_bytes(bytes, &[span], kind)?.f_as_strided(shape, strides, 0);
        strided.and_then(|tensor| tensor.f_contiguous()).or_backend()
    }
}
