//! Tensors on the processor as slices, without a copy.
#![allow(unsafe_code, reason = "tch gives a tensor's memory only as a pointer")]

use tch::{Device, Kind, TchError, Tensor};

/// Lets `read` see the values of `tensor` in the order of its indices. It must not write to the tensor.
pub(crate) fn with_values<T>(
    tensor: &Tensor,
    read: impl FnOnce(&[f32]) -> T,
) -> Result<T, TchError> {
    if tensor.device() != Device::Cpu || tensor.f_kind()? != Kind::Float || tensor.numel() == 0 {
        return Err(TchError::Kind("expected some 32-bit floats on the processor".into()));
    }
    let packed = tensor.f_contiguous()?;
    // SAFETY: these floats lie end to end, and `packed` keeps them alive. Only the thread that made a
    // layer's output writes to it, and nothing writes to a plan's weights.
    Ok(read(unsafe { std::slice::from_raw_parts(packed.data_ptr().cast(), packed.numel()) }))
}

/// A new tensor of `size`, whose zeros `write` replaces.
pub(crate) fn filled(size: &[i64], write: impl FnOnce(&mut [f32])) -> Result<Tensor, TchError> {
    let tensor = Tensor::f_zeros(size, (Kind::Float, Device::Cpu))?;
    if tensor.numel() > 0 {
        // SAFETY: the floats are initialised and lie end to end, and no other handle to them exists yet.
        write(unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), tensor.numel()) });
    }
    Ok(tensor)
}
