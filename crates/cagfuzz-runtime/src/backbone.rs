use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{
    Error, FeatureExtractor, ImageBatch, ImageShape, Matrix, Normalization, Result,
};
use cagfuzz_graph::taps::Tap;
use cagfuzz_graph::{Architecture, Slot, limits};
use rayon::prelude::*;
use safetensors::{Dtype, SafeTensors};

use crate::passes::{Pass, Passes, Runtime};
use crate::pixels::prepared;

/// A built-in architecture without its head: features for the gate, with no libtorch.
///
/// Images are resized to its input, and made grey or RGB to suit it.
#[derive(Debug)]
pub struct Backbone {
    pass: Arc<Pass>,
    input: ImageShape,
    normalization: Normalization,
    width: usize,
}

impl Backbone {
    /// Reads 32-bit `weights` from a safetensors file, under torchvision's, timm's or transformers' names.
    pub fn open(
        weights: impl AsRef<Path>,
        architecture: Architecture,
        input: ImageShape,
        normalization: Normalization,
    ) -> Result<Self> {
        Self::open_on(Runtime::Quickest, weights, architecture, input, normalization)
    }

    /// The same, on a runtime of your choice.
    pub fn open_on(
        runtime: Runtime,
        weights: impl AsRef<Path>,
        architecture: Architecture,
        input: ImageShape,
        normalization: Normalization,
    ) -> Result<Self> {
        normalization.check(input)?;
        let (path, blueprint) = (weights.as_ref(), architecture.backbone(input)?);
        let weights =
            read(path, architecture, &blueprint.slots).map_err(|cause| Error::file(path, cause))?;
        let taps = [Tap::new(&blueprint.graph, String::new(), blueprint.graph.output(), 1)];
        let passes = Passes::new(blueprint.graph, move |index| Ok(weights[index].clone()));
        let on = |runtime| passes.pass(runtime, &taps, false);
        let pass = on(runtime)?.map_or_else(|| on(Runtime::Onnx), |pass| Ok(Some(pass)))?;
        let pass =
            pass.ok_or_else(|| Error::Unsupported(format!("no runtime can run {architecture}")))?;
        Ok(Self { pass, input, normalization, width: taps[0].width })
    }
}

fn read(path: &Path, architecture: Architecture, slots: &[Slot]) -> Result<Vec<Vec<f32>>> {
    let unreadable = |cause| Error::context("cannot be read", cause);
    if path.metadata().map_err(unreadable)?.len() > limits::FILE_BYTES {
        return Err(Error::invalid(format!(
            "is over the limit of {} GiB for a model",
            limits::FILE_BYTES >> 30
        )));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let file = SafeTensors::deserialize(&bytes)
        .map_err(|cause| Error::context("is not a whole safetensors file", cause))?;
    let named =
        file.iter().filter_map(|(name, tensor)| Some((architecture.weight_name(name)?, tensor)));
    let mut tensors = HashMap::<_, _>::from_iter(named);
    let misfit = |cause: String| Error::invalid(format!("does not fit {architecture}: it {cause}"));
    let values = |Slot { name, shape, .. }: &Slot| {
        let fits = |own: &[usize]| own.iter().map(|&side| side as i64).eq(shape.iter().copied());
        let tensor =
            tensors.remove(name).filter(|own| own.dtype() == Dtype::F32 && fits(own.shape()));
        let tensor = tensor
            .ok_or_else(|| misfit(format!("has no 32-bit tensor `{name}` of shape {shape:?}")))?;
        Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    };
    let weights = slots.iter().map(values).collect::<Result<_>>()?;
    // A deeper network of the same family holds every tensor of a shallower one.
    let head = architecture.head(|name| tensors.contains_key(name)) + ".";
    match tensors.keys().filter(|name| !name.starts_with(&head)).min() {
        Some(extra) => Err(misfit(format!("also holds `{extra}`"))),
        None => Ok(weights),
    }
}

impl FeatureExtractor for Backbone {
    fn extract(&self, images: &ImageBatch) -> Result<Matrix> {
        let chunk = images.len().div_ceil(rayon::current_num_threads()).clamp(1, self.pass.batch());
        let features = |start: usize| {
            let images = images.slice(start..images.len().min(start + chunk));
            Ok(self.pass.run(&prepared(&images, self.input, &self.normalization))?.neurons)
        };
        let rows = (0..images.len()).into_par_iter().step_by(chunk).map(features);
        Matrix::new(self.width, rows.collect::<Result<Vec<_>>>()?.concat())
    }
}
