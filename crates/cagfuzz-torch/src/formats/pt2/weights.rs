use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use cagfuzz_core::{Error, Result};
use tch::{Kind, Tensor};

use super::schema::{self, Payload, Payloads, Signature, SymInt};
use super::schema::{parse, too_old};
use crate::backend::OrBackend;
use crate::backend::tensor_bytes;
use crate::export::Changes;
use crate::formats::archive::Archive;
use crate::import::{Stored, tensor_from_bytes};
use crate::limits;

/// An archive's parameters, buffers and constants, read when first needed.
pub(super) struct Weights<'a> {
    archive: Archive<'a>,
    /// The name in the state dict, for each name in the graph.
    names: HashMap<String, String>,
    /// By name in the state dict, with paths from the archive's root.
    payloads: BTreeMap<String, Payload>,
    /// The entry read last. The weights of some models all lie in one.
    recent: Option<(String, Vec<u8>)>,
}

impl<'a> Weights<'a> {
    pub(super) fn open(mut archive: Archive<'a>, signature: &Signature) -> Result<Self> {
        let mut payloads = BTreeMap::new();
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
        let tensor = tensor.map_err(|cause| Error::context(format!("weight `{name}`"), cause))?;
        Ok(Some(Stored { name, tensor }))
    }

    /// The names of the weights that the model's author trains. If all are frozen, that was only for the export.
    pub(super) fn parameters(&self) -> BTreeSet<String> {
        let all = || self.payloads.iter().filter(|(_, payload)| payload.is_param);
        let learns =
            |payload: &Payload| payload.tensor_meta.as_ref().is_some_and(|own| own.requires_grad);
        let any_learns = all().any(|(_, payload)| learns(payload));
        all()
            .filter(|(_, payload)| !any_learns || learns(payload))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(super) fn state_dict(mut self) -> Result<Vec<(String, Tensor)>> {
        let listed = self
            .payloads
            .iter()
            .filter(|(_, payload)| payload.path_name.starts_with("data/weights/"));
        let names: Vec<_> = listed.map(|(name, _)| name.clone()).collect();
        names.into_iter().map(|name| self.tensor(&name).map(|tensor| (name, tensor))).collect()
    }

    /// The archive with `changes` made to its floats, each in its own place and type.
    pub(super) fn rewrite(mut self, changes: &Changes<'_>) -> Result<Vec<u8>> {
        let mut entries = BTreeMap::new();
        for (name, values) in changes {
            let place = self.place(name)?;
            // A stride of 0 repeats one value, and only a constant is stored that way.
            if !matches!(place.kind, Kind::Half | Kind::BFloat16 | Kind::Float | Kind::Double)
                || place.strides.contains(&0)
            {
                continue;
            }
            if !entries.contains_key(&place.entry) {
                entries.insert(
                    place.entry.clone(),
                    self.archive.read(&place.entry, limits::FILE_BYTES)?,
                );
            }
            let bytes = entries
                .get_mut(&place.entry)
                .and_then(|entry| entry.get_mut(place.bytes.clone()))
                .ok_or_else(outside)?;
            let (span, mut view) = place.view(bytes)?;
            view.f_copy_(values).or_backend()?;
            bytes.copy_from_slice(&tensor_bytes(&span).or_backend()?);
        }
        self.archive.with_entries(&entries)
    }

    fn tensor(&mut self, name: &str) -> Result<Tensor> {
        let place = self.place(name)?;
        let (_, bytes) = match self.recent.take().filter(|(recent, _)| *recent == place.entry) {
            Some(same) => self.recent.insert(same),
            None => self.recent.insert((
                place.entry.clone(),
                self.archive.read(&place.entry, limits::FILE_BYTES)?,
            )),
        };
        place
            .view(bytes.get(place.bytes.clone()).ok_or_else(outside)?)?
            .1
            .f_contiguous()
            .or_backend()
    }

    fn place(&self, name: &str) -> Result<Place> {
        let payload = self.payloads.get(name).ok_or_else(|| Error::invalid("it is not stored"))?;
        let meta = payload.tensor_meta.as_ref().filter(|_| !payload.use_pickle);
        let Some((meta, Some(kind))) = meta.map(|meta| (meta, schema::kind(meta.dtype))) else {
            return Err(Error::invalid("only plain tensors are supported, not quantised ones"));
        };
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
        let size = kind.elt_size_in_bytes();
        Ok(Place {
            entry: payload.path_name.clone(),
            bytes: first * size..(first + span as usize) * size,
            kind,
            shape,
            strides,
        })
    }
}

/// Where one tensor lies in an entry of the archive.
struct Place {
    entry: String,
    bytes: Range<usize>,
    kind: Kind,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

impl Place {
    /// A copy of all the values in its `bytes`, and the tensor as a view of that.
    fn view(&self, bytes: &[u8]) -> Result<(Tensor, Tensor)> {
        let span = tensor_from_bytes(
            bytes,
            &[(bytes.len() / self.kind.elt_size_in_bytes()) as i64],
            self.kind,
        )?;
        let view = span.f_as_strided(&self.shape, &self.strides, 0).or_backend()?;
        Ok((span, view))
    }
}

fn outside() -> Error {
    Error::invalid("its shape, strides and offset do not fit its data")
}
