//! Tensor plumbing shared with `cagfuzz-aeg`. It is not part of the public API.

mod adam;
mod checkpoints;
mod convert;
mod convolution;
mod parallel;
mod weights;

use cagfuzz_core::{Error, Result};
use tch::TchError;

pub use adam::Adam;
pub use checkpoints::{Checkpoints, Saved};
pub use convert::{
    all_finite, images_to_tensor, matrix_to_tensor, tensor_to_images, tensor_to_matrix,
    tensor_to_vec, uniform,
};
pub use convolution::{Placing, convolve};
pub use parallel::{even_chunk, map_chunks, time_in_networks, use_threads};
pub(crate) use weights::tensor_bytes;
pub use weights::{SharedTensors, WeightsFile};

use crate::Device;

/// The tch device behind a [`Device`].
pub fn raw_device(device: Device) -> tch::Device {
    device.0
}

/// Turns libtorch's errors into ours.
pub trait OrBackend<T> {
    /// Keeps the cause and drops the C++ trace.
    fn or_backend(self) -> Result<T>;
}

impl<T> OrBackend<T> for Result<T, TchError> {
    fn or_backend(self) -> Result<T> {
        self.map_err(|error| {
            let text = match error {
                TchError::Torch(text) => text,
                other => other.to_string(),
            };
            let cause = text.split("\nException raised from").next().unwrap_or_default();
            Error::Backend(format!("libtorch: {}", cause.trim()))
        })
    }
}

#[cfg(test)]
mod tests {
    use tch::Tensor;

    use super::*;

    #[test]
    fn errors_keep_the_cause_and_lose_the_trace() {
        let failed = Tensor::from_slice(&[1f32, 2.0, 3.0]).f_reshape([2, 2]).or_backend();
        assert_eq!(
            failed.unwrap_err().to_string(),
            "libtorch: shape '[2, 2]' is invalid for input of size 3"
        );
    }
}
