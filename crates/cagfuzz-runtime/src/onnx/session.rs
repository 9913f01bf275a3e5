//! One loaded model, which any number of threads may run at once.
#![allow(unsafe_code, reason = "`ort` would need a copy of the weights for each thread")]

use std::ffi::CString;
use std::ptr::{NonNull, null, null_mut};
use std::sync::{Mutex, PoisonError};

use cagfuzz_core::{Error, Result};
use half::f16;
use ort::AsPointer;
use ort::logging::LogLevel;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::{DynValue, Tensor, TensorElementType, TensorRef};

use super::library::{self, backend};

/// The second input of DETR's exports, which says what is picture and what is padding.
const MASK: &str = "pixel_mask";

/// A model of images, with no other input but a mask.
pub struct Session {
    session: ort::session::Session,
    /// The names of the inputs, and then those of the outputs.
    names: Vec<CString>,
    element: Option<TensorElementType>,
    /// The sides of its mask, if it takes one. Open ones are below 0.
    mask: Option<Vec<i64>>,
    /// Only the CPU's provider is relied on to take several calls at once.
    turns: Option<Mutex<()>>,
}

/// One of a model's results.
#[derive(Debug, Default)]
pub struct Output {
    /// Its sides.
    pub shape: Vec<i64>,
    /// Its values, if it is a tensor of floats.
    pub values: Option<Vec<f32>>,
    /// Its values, if it is a tensor of 64-bit whole numbers.
    pub numbers: Option<Vec<i64>>,
}

impl Session {
    /// Loads an ONNX file's bytes, with its `side_files` by name. It runs on the calling thread, or on a `gpu`.
    pub fn open(
        model: &[u8],
        side_files: Vec<(String, Vec<u8>)>,
        gpu: Option<usize>,
    ) -> Result<Self> {
        library::require()?;
        let mut builder = ort::session::Session::builder().map_err(backend)?;
        builder = builder.with_intra_threads(1).map_err(backend)?;
        builder = builder.with_optimization_level(GraphOptimizationLevel::All).map_err(backend)?;
        builder = builder.with_log_level(LogLevel::Fatal).map_err(backend)?;
        for (name, bytes) in side_files {
            builder = builder
                .with_external_initializer_file_in_memory(name, bytes.into())
                .map_err(backend)?;
        }
        if let Some(gpu) = gpu {
            // TF32's rounding could exceed the margin that a finding needs.
            let cuda = ort::ep::CUDA::default().with_device_id(gpu as i32).with_tf32(false);
            builder = builder
                .with_execution_providers([cuda.build().error_on_failure()])
                .map_err(backend)?;
        }
        let session = builder.commit_from_memory(model).map_err(backend)?;
        let (input, mask) = match session.inputs() {
            [input] => (input, None),
            [input, mask] if mask.name() == MASK => {
                (input, mask.dtype().tensor_shape().map(|sides| sides.to_vec()))
            }
            all => {
                return Err(Error::invalid(format!(
                    "takes {} tensors, where only images are given",
                    all.len()
                )));
            }
        };
        let names =
            session.inputs().iter().chain(session.outputs()).map(|own| CString::new(own.name()));
        let names = names
            .collect::<Result<_, _>>()
            .map_err(|cause| Error::context("has a damaged name", cause))?;
        Ok(Self {
            names,
            element: input.dtype().tensor_type(),
            mask,
            turns: gpu.map(|_| Mutex::new(())),
            session,
        })
    }

    /// The name of each output.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.session.outputs().iter().map(|output| output.name())
    }

    /// Runs `values` of `shape`, which become the model's own type. Bytes are rounded.
    pub fn run(&self, shape: &[i64], values: &[f32]) -> Result<Vec<Output>> {
        fn converted<T>(values: &[f32], convert: impl Fn(f32) -> T) -> Vec<T> {
            values.iter().copied().map(convert).collect()
        }
        let all_picture = |stated: &Vec<i64>| {
            let own = [0, 2, 3].map(|axis| shape.get(axis).copied().unwrap_or(1));
            let sides = Vec::from_iter(
                stated.iter().zip(own).map(|(&stated, own)| if stated > 0 { stated } else { own }),
            );
            let ones = vec![1i64; sides.iter().product::<i64>() as usize];
            Tensor::from_array((sides, ones))
        };
        let mask = self.mask.as_ref().map(all_picture).transpose().map_err(backend)?;
        let (shape, mask) = (shape.to_vec(), mask.as_ref());
        let outputs = match self.element {
            Some(TensorElementType::Uint8) => {
                Tensor::from_array((shape, converted(values, |value| value.round() as u8)))
                    .and_then(|input| self.call(&input, mask))
            }
            Some(TensorElementType::Float16) => {
                Tensor::from_array((shape, converted(values, f16::from_f32)))
                    .and_then(|input| self.call(&input, mask))
            }
            Some(TensorElementType::Float64) => {
                Tensor::from_array((shape, converted(values, f64::from)))
                    .and_then(|input| self.call(&input, mask))
            }
            _ => TensorRef::from_array_view((shape, values))
                .and_then(|input| self.call(&*input, mask)),
        };
        Ok(outputs.map_err(backend)?.iter().map(read).collect())
    }

    fn call(
        &self,
        input: &impl AsPointer<Sys = ort::sys::OrtValue>,
        mask: Option<&Tensor<i64>>,
    ) -> ort::Result<Vec<DynValue>> {
        let _turn =
            self.turns.as_ref().map(|turns| turns.lock().unwrap_or_else(PoisonError::into_inner));
        let names = Vec::from_iter(self.names.iter().map(|name| name.as_ptr()));
        let inputs = Vec::from_iter([input.ptr()].into_iter().chain(mask.map(|mask| mask.ptr())));
        let mut outputs = vec![null_mut(); self.session.outputs().len()];
        // SAFETY: ONNX Runtime guarantees that threads may call `Run` on one session at once. The names and
        // the inputs outlive the call, there is a place for each output, and each is then given one owner.
        unsafe {
            let (session, run) = (self.session.ptr().cast_mut(), ort::api().Run);
            let status = run(
                session,
                null(),
                names.as_ptr(),
                inputs.as_ptr(),
                inputs.len(),
                names[names.len() - outputs.len()..].as_ptr(),
                outputs.len(),
                outputs.as_mut_ptr(),
            );
            ort::Error::result_from_status(status)?;
            Ok(outputs
                .into_iter()
                .filter_map(NonNull::new)
                .map(|output| DynValue::from_ptr(output, Some(self.session.inner())))
                .collect())
        }
    }
}

fn read(value: &DynValue) -> Output {
    let values = match value.dtype().tensor_type() {
        Some(TensorElementType::Float16) => value
            .try_extract_tensor::<f16>()
            .map(|(_, all)| all.iter().map(|own| own.to_f32()).collect()),
        Some(TensorElementType::Float64) => value
            .try_extract_tensor::<f64>()
            .map(|(_, all)| all.iter().map(|&own| own as f32).collect()),
        _ => value.try_extract_tensor::<f32>().map(|(_, all)| all.to_vec()),
    };
    Output {
        shape: value.dtype().tensor_shape().map(|shape| shape.to_vec()).unwrap_or_default(),
        values: values.ok(),
        numbers: value.try_extract_tensor::<i64>().ok().map(|(_, all)| all.to_vec()),
    }
}
