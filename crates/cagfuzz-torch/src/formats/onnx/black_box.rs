//! A file that the importer cannot read, run as it is by ONNX Runtime.

use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, Result};
use cagfuzz_runtime::onnx::files::side_files;
use cagfuzz_runtime::onnx::{Session, has_cuda, proto};
use tch::{Kind, TchError, Tensor};

use super::image_input;
use crate::backend::{OrBackend, tensor_to_vec};
use crate::import::Input;
use crate::{Loader, Network, limits};

pub(super) fn open(
    bytes: &[u8],
    folder: Option<&Path>,
    loader: &Loader,
    refusal: &Error,
) -> Result<Network> {
    let graph = proto::decode(bytes)?.graph.unwrap_or_default();
    let (_, sides, is_bytes) = image_input(&graph)?;
    let input = Input::of(&sides, is_bytes, loader.input_shape)?;
    limits::count(&input.sides)?;
    let side_files = side_files(&graph, folder)?;
    let fingerprint =
        side_files.iter().fold(Fingerprint::of(bytes), |so_far, (_, bytes)| so_far.and(bytes));
    let gpu = loader.device.gpu();
    let on_gpu = gpu.is_some() && has_cuda()?;
    let session = Session::open(bytes, side_files, gpu.filter(|_| on_gpu))?;

    let (image, mut warnings) = (input.image, Vec::from_iter(input.warning()));
    if gpu.is_some() && !on_gpu {
        warnings.push("This ONNX Runtime has no CUDA, so the model runs on the CPU. ORT_DYLIB_PATH chooses another.".into());
    }
    let forward = move |images: &Tensor| run(&session, &input, images);
    let mut network = loader.on_onnx(Arc::new(forward), image, fingerprint, refusal)?;
    network.takes_bytes = is_bytes;
    Ok(warnings.into_iter().fold(network, Network::with_warning))
}

/// The model gets as many images at a time as its input states, or else one: a quantised model may scale by its whole batch.
fn run(session: &Session, input: &Input, images: &Tensor) -> Result<Vec<(Vec<String>, Tensor)>> {
    let (count, batch) = (images.size()[0], input.sides[0]);
    let ordered = if input.is_channels_last() {
        images.f_permute([0, 2, 3, 1])
    } else {
        Ok(images.shallow_clone())
    };
    let values = tensor_to_vec(
        &ordered.and_then(|x| x.f_detach()?.f_mul_scalar(input.scale())).or_backend()?,
    )?;
    let mut outputs = Vec::from_iter(session.outputs().map(|_| Vec::new()));
    let length = batch as usize * input.image.values();
    for group in values.chunks(length) {
        let filled = Vec::from_iter(group.iter().cycle().take(length).copied());
        for (parts, output) in outputs.iter_mut().zip(session.run(&input.sides, &filled)?) {
            let tensor = match output.values {
                Some(values) => {
                    Tensor::f_from_slice(&values).and_then(|all| all.f_view(&output.shape[..]))
                }
                None => Tensor::f_zeros(&output.shape[..], (Kind::Int64, tch::Device::Cpu)),
            };
            let by_image = |all: Tensor| {
                if output.shape.first() == Some(&batch) { Ok(all) } else { all.f_unsqueeze(0) }
            };
            parts.push(tensor.and_then(by_image).or_backend()?);
        }
    }
    let joined = |(name, parts): (&str, Vec<Tensor>)| {
        Ok((
            vec![name.into()],
            Tensor::f_cat(&parts, 0)?.f_slice(0, 0, count, 1)?.f_to_device(images.device())?,
        ))
    };
    session.outputs().zip(outputs).map(joined).collect::<Result<_, TchError>>().or_backend()
}
